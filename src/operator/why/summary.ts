// The summary: a section for each of their watches, and for each try to subscribe that failed.
import { setImmediate as nextTurn } from "node:timers/promises";
import { DAY } from "../../runtime/clock.ts";
import { type Finding, hint, problem, type Section, softened } from "../finding.ts";
import { SUBSCRIBE_AGAIN } from "../remedies.ts";
import { type FailedSubscribe, failedSubscribeFinding } from "../subscriptions.ts";
import { watchFindings } from "./count.ts";
import type { Evidence } from "./evidence.ts";
import { type End, endInWords, refusedSubscribes, titleOf, UNRECORDED, type WatchRecord } from "./watches.ts";

/** Given a type's name as `event`, it leaves out the tries to subscribe to others. */
export async function summarize(
  evidence: Evidence,
  watches: WatchRecord[],
  event?: string,
): Promise<Section[]> {
  const current = watches.filter(({ end }) => !end);
  const sections: Section[] = [];
  for (const record of watches) {
    const { end, name, isLeftBehind } = record;
    const mayBeMissed =
      ["lapsed", "stopped"].includes(end?.reason ?? "") && !current.some((one) => one.name === name);
    if (end && isLeftBehind && !mayBeMissed) continue;
    // On the admin page this runs on the server's thread, so other work gets a turn between two watches.
    await nextTurn();
    const findings = end ? [endFinding(evidence, end)] : watchFindings(evidence, record, current);
    if (!isLeftBehind) sections.push({ title: titleOf(record), findings });
    else sections.push({ title: `${titleOf(record)}, no longer in use`, findings: findings.map(softened) });
  }
  const findings = refusedSubscribes(evidence, event).map((one) => refusedFinding(evidence, one, watches));
  if (findings.length === 0 && !watches.some(({ webhook, isLeftBehind }) => webhook && !isLeftBehind))
    findings.push(noWebhook(evidence, current));
  return [...sections, { title: "Subscribing", findings }];
}

function endFinding({ settings, now }: Evidence, end: End): Finding {
  const text = endInWords(end, now);
  if (end.reason !== "stopped")
    return problem(end.reason === "unsubscribed" ? "subscribed" : "lease", text, SUBSCRIBE_AGAIN);
  return problem("stopped", text, `Only they can allow it again, at ${settings.publicUrl}/connections.`);
}

/** A failed try to subscribe is a fault, unless a later one worked, or it is old and they watch in another way. */
function refusedFinding({ now }: Evidence, failed: FailedSubscribe, watches: WatchRecord[]): Finding {
  const finding = failedSubscribeFinding(failed, now);
  const isPast = watches
    .filter(({ name }) => name === failed.name)
    .some(
      ({ webhook, startedAt, end }) => (webhook && startedAt > failed.at) || (!end && now - failed.at > DAY),
    );
  return isPast ? softened(finding) : finding;
}

function noWebhook({ subject }: Evidence, current: WatchRecord[]): Finding {
  if (current.length > 0)
    return hint("subscribed", "They have no webhook, so events reach them only while their client asks.");
  const asking = subject === null ? UNRECORDED : "No client has asked for events lately.";
  const remedy = "Have them ask their assistant to watch for something.";
  return hint("subscribed", `No webhook subscription was made. ${asking}`, remedy);
}
