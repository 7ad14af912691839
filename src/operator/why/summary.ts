// The summary: how each of their watches is doing, and what stands in the way of each event type.
import { setImmediate as nextTurn } from "node:timers/promises";
import { DAY } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, findingsIn, hint, ok, problem, type Section, softened } from "../finding.ts";
import { SUBSCRIBE_AGAIN } from "../remedies.ts";
import { failedSubscribeFinding, failedSubscribes } from "../subscriptions.ts";
import { watchFindings } from "./count.ts";
import { refusalOf, typeFindings } from "./event-type.ts";
import type { Evidence } from "./evidence.ts";
import { type End, endInWords, titleOf, UNRECORDED, type WatchRecord } from "./watches.ts";

/** The hints that keep a verdict from being green, the weightiest first. */
const NOTABLE = ["loop", "scope", "withheld", "filter", "lease", "stopped"];

export async function summarize(evidence: Evidence, kinds: EventKind[], watches: WatchRecord[]) {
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
  const hasWebhook = watches.some(({ webhook, isLeftBehind }) => webhook && !isLeftBehind);
  for (const kind of kinds) {
    const refusal = await refusalOf(evidence, kind);
    const own = watches.filter(({ name }) => name === kind.name);
    const findings = verificationFindings(evidence, kind, own);
    if (!refusal && !hasWebhook && findings.length === 0) findings.push(noWebhook(evidence, own));
    const state = refusal ? [refusal] : await typeFindings(evidence, kind);
    // How a type is doing explains nothing to someone who no longer watches it.
    const isUnused = own.length > 0 && own.every(({ isLeftBehind }) => isLeftBehind);
    sections.push({ title: kind.name, findings: [...findings, ...(isUnused ? state.map(softened) : state)] });
  }
  return sections;
}

/** The event types that they watch or have tried to; failing that, those that they could; failing that, all. */
export async function kindsOfInterest(evidence: Evidence, watches: WatchRecord[]): Promise<EventKind[]> {
  const all = [...evidence.catalog.events.values()];
  const inUse = watches.filter(({ isLeftBehind }) => !isLeftBehind);
  const wanted = new Set([...inUse, ...refusedSubscribes(evidence)].map(({ name }) => name));
  const tried = all.filter(({ name }) => wanted.has(name));
  if (tried.length > 0 || inUse.length > 0) return tried;
  const offered = [];
  for (const kind of all) if (!(await refusalOf(evidence, kind))) offered.push(kind);
  return offered.length > 0 ? offered : all;
}

function endFinding({ settings, now }: Evidence, end: End): Finding {
  const text = endInWords(end, now);
  if (end.reason !== "stopped")
    return problem(end.reason === "unsubscribed" ? "subscribed" : "lease", text, SUBSCRIBE_AGAIN);
  return problem("stopped", text, `Only they can allow it again, at ${settings.publicUrl}/connections.`);
}

function refusedSubscribes({ store, usable }: Evidence, event?: string) {
  return usable.flatMap(({ id }) => failedSubscribes(store, { id, event }));
}

/** A failed try to subscribe is a fault, unless a later one worked, or it is old and they watch in another way. */
function verificationFindings(evidence: Evidence, { name }: EventKind, own: WatchRecord[]): Finding[] {
  const { now } = evidence;
  return refusedSubscribes(evidence, name).map((failed) => {
    const finding = failedSubscribeFinding(failed, now);
    const isPast = own.some(
      ({ webhook, startedAt, end }) => (webhook && startedAt > failed.at) || (!end && now - failed.at > DAY),
    );
    return isPast ? softened(finding) : finding;
  });
}

function noWebhook({ subject }: Evidence, own: WatchRecord[]): Finding {
  if (own.some(({ end }) => !end))
    return hint("subscribed", "They have no webhook, so events reach them only while their client asks.");
  const asking = subject === null ? UNRECORDED : "No client has asked for this event lately.";
  const remedy = "Have them ask their assistant to watch for it.";
  return hint("subscribed", `No webhook subscription was made. ${asking}`, remedy);
}

/** The verdict where no record shows a fault. */
export function soundVerdict(sections: Section[], watches: WatchRecord[]): Finding {
  const hints = findingsIn(sections, "hint");
  const steps = watches.some(({ end }) => !end) ? NOTABLE : [...NOTABLE, "subscribed"];
  const [notable] = steps.flatMap((step) => hints.filter((one) => one.step === step));
  if (!notable) return ok("all", "Nothing is broken.");
  if (notable.step === "loop") return notable;
  return { ...notable, text: `No fault is on record. See ${notable.step}: ${notable.text}` };
}
