// The summary: how each of their watches is doing, and what stands in the way of each event type.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Connection } from "../../auth/connections.ts";
import { DAY } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, findingsIn, hint, ok, problem, type Section, softened, when } from "../finding.ts";
import { remedyFor, SUBSCRIBE_AGAIN } from "../remedies.ts";
import { watchFindings } from "./count.ts";
import { refusalOf, typeFindings } from "./event-type.ts";
import type { Evidence } from "./evidence.ts";
import { type End, endInWords, titleOf, type WatchRecord } from "./watches.ts";

/** The hints that keep a verdict from being green, the weightiest first. */
const NOTABLE = ["loop", "scope", "withheld", "filter", "lease", "stopped"];

/** `usable` are the connections that could be receiving something. */
export async function summarize(
  evidence: Evidence,
  kinds: EventKind[],
  usable: Connection[],
  watches: WatchRecord[],
): Promise<Section[]> {
  const current = watches.filter(({ end }) => !end);
  const hasWebhook = watches.some(({ webhook, isLeftBehind }) => webhook && !isLeftBehind);
  const sections: Section[] = [];
  for (const record of watches) {
    const { end, name, isLeftBehind } = record;
    const mayBeMissed =
      ["lapsed", "stopped"].includes(end?.reason ?? "") && !current.some((one) => one.name === name);
    if (end && isLeftBehind && !mayBeMissed) continue;
    // The admin page counts on the server's thread.
    await nextTurn();
    const findings = end ? [endFinding(evidence, end)] : watchFindings(evidence, record, current);
    const title = titleOf(record);
    sections.push(
      isLeftBehind ? softened({ title: `${title}, no longer in use`, findings }) : { title, findings },
    );
  }
  for (const kind of kinds) {
    const refusal = await refusalOf(evidence, kind, usable);
    const own = watches.filter(({ name }) => name === kind.name);
    const subscribing = verificationFindings(evidence, kind, usable, own);
    if (!refusal && !hasWebhook && subscribing.length === 0) subscribing.push(noWebhook(evidence, own));
    const findings = [...subscribing, ...(refusal ? [refusal] : await typeFindings(evidence, kind))];
    // How a type is doing explains nothing to someone who no longer watches it.
    const isUnused = own.length > 0 && own.every(({ isLeftBehind }) => isLeftBehind);
    sections.push(
      isUnused ? softened({ title: kind.name, findings }, ["verified"]) : { title: kind.name, findings },
    );
  }
  return sections;
}

/** The events that they watch or have tried to; failing that, those that they could; failing that, all. */
export async function kindsOfInterest(
  evidence: Evidence,
  usable: Connection[],
  watches: WatchRecord[],
): Promise<EventKind[]> {
  const all = [...evidence.core.catalog.events.values()];
  const inUse = watches.filter(({ isLeftBehind }) => !isLeftBehind);
  const tried = all.filter(
    (kind) =>
      inUse.some(({ name }) => name === kind.name) ||
      verificationFindings(evidence, kind, usable, []).length > 0,
  );
  if (tried.length > 0 || inUse.length > 0) return tried;
  const offered = [];
  for (const kind of all) if (!(await refusalOf(evidence, kind, usable))) offered.push(kind);
  return offered.length > 0 ? offered : all;
}

function endFinding({ core, now }: Evidence, end: End): Finding {
  const text = endInWords(end, now);
  if (end.reason !== "stopped")
    return problem(end.reason === "unsubscribed" ? "subscribed" : "lease", text, SUBSCRIBE_AGAIN);
  return problem("stopped", text, `Only they can allow it again, at ${core.settings.publicUrl}/connections.`);
}

/** A subscribe request that was turned down is a fault unless a later one was not, or it is old and they watch anyway. */
function verificationFindings(
  { records, now }: Evidence,
  { name }: EventKind,
  usable: Connection[],
  own: WatchRecord[],
): Finding[] {
  return usable
    .flatMap(({ id }) => records.failedVerification.all({ id, name }))
    .map(({ origin, at, reason }) => {
      const isPast = own.some(
        ({ webhook, startedAt, end }) => (webhook && startedAt > at) || (!end && now - at > DAY),
      );
      const text = `${origin} failed verification ${when(at, now)}: ${reason}.`;
      return (isPast ? hint : problem)("verified", text, `${remedyFor(reason)} ${SUBSCRIBE_AGAIN}`);
    });
}

function noWebhook({ subject }: Evidence, own: WatchRecord[]): Finding {
  if (own.some(({ end }) => !end))
    return hint("subscribed", "They have no webhook, so events reach them only while their client asks.");
  const rest =
    subject === null
      ? "a workspace key's polls and streams are not recorded"
      : "no client has asked for this event lately";
  return hint(
    "subscribed",
    `No webhook subscription was made, and ${rest}.`,
    "Have them ask their assistant to watch for it.",
  );
}

/** The verdict where no record shows a fault. */
export function soundVerdict(sections: Section[], isWatching: boolean): Finding {
  const hints = findingsIn(sections).filter(({ status }) => status === "hint");
  const steps = isWatching ? NOTABLE : [...NOTABLE, "subscribed"];
  const [notable] = steps.flatMap((step) => hints.filter((one) => one.step === step));
  if (!notable) return ok("all", "Nothing is broken.");
  return notable.step === "loop"
    ? notable
    : { ...notable, text: `No fault is on record. See ${notable.step}: ${notable.text}` };
}
