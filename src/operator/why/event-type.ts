// Which event types a question is about, and what stands in the way of each.
import { mayCall } from "../../feed/caller.ts";
import { DAY } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import { scopesOf, tryScopes } from "../check/access.ts";
import { type Finding, hint, ok, problem, type Section, when } from "../finding.ts";
import { flowFindings } from "../flow.ts";
import { healthOf } from "../health.ts";
import type { Evidence } from "./evidence.ts";
import { refusedSubscribes, type WatchRecord } from "./watches.ts";

/** Only an event in the log has verdicts, so a row that is held, discarded or rejected is never named as the cause. */
const MAY_BE_THEIRS = "It is not known whether any was for them, so ask about an item by its key.";

/** The event types that they watch or have tried to; failing that, those that they could; failing that, all. */
export async function kindsOfInterest(evidence: Evidence, watches: WatchRecord[]): Promise<EventKind[]> {
  const all = evidence.usable.length > 0 ? [...evidence.catalog.events.values()] : [];
  const inUse = watches.filter(({ isLeftBehind }) => !isLeftBehind);
  const wanted = new Set([...inUse, ...refusedSubscribes(evidence)].map(({ name }) => name));
  const tried = all.filter(({ name }) => wanted.has(name));
  if (tried.length > 0 || inUse.length > 0) return tried;
  const offered = [];
  for (const kind of all) if (!(await refusalOf(evidence, kind))) offered.push(kind);
  return offered.length > 0 ? offered : all;
}

export async function typeSection(
  evidence: Evidence,
  kind: EventKind,
  watches: WatchRecord[],
): Promise<Section> {
  const { host, subject, usable } = evidence;
  // A broken scope query then shows, also where no event has had to ask it.
  await host.ask((check) => tryScopes(check, subject, scopesOf(kind)));
  const refusal = usable.length > 0 && (await refusalOf(evidence, kind));
  return { title: kind.name, findings: refusal ? [refusal] : [...flowOf(evidence, kind, watches)] };
}

/** Why the type does not exist for them, if it does not. */
async function refusalOf(evidence: Evidence, kind: EventKind): Promise<Finding | undefined> {
  const { catalog, host, subject, usable } = evidence;
  const { name, tool, to, confirmedBy } = kind;
  if (subject === null && (to || confirmedBy)) {
    const rule = to ? `goes only to the subject in ${to}` : "is allowed by the app for each person";
    const text = `This event ${rule}, and a workspace key is nobody.`;
    return problem("offered", text, "Watch it with a person's own key.");
  }
  if (!usable.some((connection) => mayCall(connection, tool))) {
    const remedy = `Have them connect again and allow ${tool}, or make a key that includes it.`;
    return problem("tool", `No connection in use may call ${tool}, which this event needs.`, remedy);
  }
  if ((await host.ask((check) => check.isOffered(subject, catalog.tools.get(tool), kind))) === false) {
    const remedy = "If the app does let them read these, that rule is wrong. Otherwise nothing is.";
    return problem("offered", `The "offeredIf" of ${name} or of ${tool} says no for them.`, remedy);
  }
}

function* flowOf(evidence: Evidence, kind: EventKind, watches: WatchRecord[]): Iterable<Finding> {
  const { pauses, subject, now } = evidence;
  for (const { step, status, text, remedy } of flowFindings(healthOf(evidence, kind), now))
    yield step === "held" || step === "row"
      ? hint(step, `${text} ${MAY_BE_THEIRS}`, remedy)
      : { step, status, text, remedy };

  const droppedAt = pauses.lastDiscard(kind.name)?.heldDroppedAt;
  if (!droppedAt) return;
  // A workspace key's polls leave no record, so it may have been watching too.
  const wasWatching = watches.some(({ name, startedAt }) => name === kind.name && startedAt <= droppedAt);
  if (!wasWatching && subject !== null) return;
  const text = `The operator discarded held events of ${kind.name} ${when(droppedAt, now)}. ${MAY_BE_THEIRS}`;
  yield now - droppedAt < DAY ? hint("discarded", text, "They are told of a gap.") : ok("discarded", text);
}
