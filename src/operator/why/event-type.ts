import type { Connection } from "../../auth/connections.ts";
import { needsOfScope, recordedNeeds } from "../../feed/access/check.ts";
import { mayCall } from "../../feed/caller.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import { counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import { holdInWords } from "../floods.ts";
import { Health } from "../health.ts";
import { NOBODY } from "../questions.ts";
import type { Evidence, Past } from "./evidence.ts";
import { MEND_ROW, releaseOrDiscard } from "./remedies.ts";

const INVALID_ROWS = 200;

/** Why an event type does not exist for them, if it does not. */
export async function refusalOf(
  evidence: Evidence,
  kind: EventKind,
  usable: Connection[],
): Promise<Finding | undefined> {
  const { core, subject } = evidence;
  const personal = kind.to
    ? `By its "to", this event goes only to the subject in ${kind.to}`
    : kind.confirmedBy && "The app says for each person who may see this event";
  if (personal && subject === null)
    return problem(
      "offered",
      `${personal}, and a workspace key is nobody.`,
      "Watch it with a person's own key.",
    );
  if (!usable.some((connection) => mayCall(connection, kind.tool)))
    return problem(
      "tool",
      `No connection in use may call ${kind.tool}, which this event needs.`,
      `Have them connect again and allow ${kind.tool}, or make a key that includes it.`,
    );
  const isOffered = await evidence.ask((check) =>
    check.isOffered(subject, core.catalog.tools.get(kind.tool), kind),
  );
  if (isOffered !== false) return undefined;
  return problem(
    "offered",
    `The "offeredIf" of ${kind.name} or of ${kind.tool} says no for them.`,
    "If the app does let them read these, that rule is wrong. Otherwise there is nothing to mend.",
  );
}

/** Runs the scope queries, so that one that is broken shows also where no event has had to ask it. */
export async function tryScopes(evidence: Evidence, { scope, addressee }: EventKind): Promise<void> {
  const names = [...scopeEntries(scope).map(([name]) => name), ...(addressee ? [addressee.scope] : [])];
  await evidence.keepHeld(names, (name) => [[name, NOBODY]]);
}

/** Whether changes in the host are being turned into events, and those let through. */
export function flowFindings({ core, now }: Evidence, kind: EventKind): Finding[] {
  const pausedAt = core.pauses.pausedAt(kind.name);
  const sweep = kind.detect ? [sweepFinding(new Health(core).ofEvent(kind), now)] : [];
  if (pausedAt === undefined) return sweep;
  const text = `It was paused ${when(pausedAt, now)}. Its events are kept, and reach nobody.`;
  return [...sweep, problem("paused", text, releaseOrDiscard(kind.name))];
}

function sweepFinding({ state, sweptAt, error }: ReturnType<Health["ofEvent"]>, now: number): Finding {
  const worked = sweptAt === null ? "None has worked yet." : `The last good one was ${when(sweptAt, now)}.`;
  if (state === "failing")
    return problem(
      "sweep",
      `Sweeps fail: ${error}. ${worked}`,
      'Run "wakeline check", and mend the query or the way to the host.',
    );
  if (state === "stalled")
    return problem(
      "sweep",
      `No sweep has ended lately. ${worked}`,
      'The host hangs, or the query is very slow: "wakeline check" times it.',
    );
  if (state === "starting")
    return problem(
      "sweep",
      "The first sweep has not ended.",
      "Wait for it. It notes the rows that exist and sends nothing; the server's log shows its progress.",
    );
  return ok("sweep", `Sweeps work. ${worked}`);
}

/** A held flood, if any of it is in their scopes. */
export async function heldFindings(evidence: Evidence, kind: EventKind): Promise<Finding[]> {
  const { name } = kind;
  const hold = evidence.core.holds.list().find((one) => one.name === name);
  if (!hold) return [];
  const groups = evidence.records.heldByScope
    .all({ name, to: kind.to ?? null })
    .filter(({ to }) => !kind.to || to === evidence.subject);
  const theirs = await evidence.keepHeld(groups, ({ scope, addressee }) =>
    recordedNeeds(kind, { scope: JSON.parse(scope), addressee }),
  );
  const count = (theirs ?? groups).reduce((sum, group) => sum + group.count, 0);
  if (count === 0) return [ok("held", `${counted(hold.count, "event")} held, and none of them theirs.`)];
  const share = count < hold.count ? `, ${count.toLocaleString("en")} of them theirs` : "";
  const text = `${counted(hold.count, "event")} held${share}, the first ${when(hold.since, evidence.now)}: ${holdInWords(hold)}.`;
  return [problem("held", text, releaseOrDiscard(name))];
}

/** The last row in their scopes that did not become an event. Once a later one has, it is only a hint. */
export async function rowFindings(
  evidence: Evidence,
  kind: EventKind,
  { theirs }: Past,
  from: number,
): Promise<Finding[]> {
  const recent = [];
  for (const row of evidence.records.invalidRows.iterate(kind))
    if (row.foundAt < from || recent.push(row) === INVALID_ROWS) break;
  const [last] =
    (await evidence.keepHeld(recent, ({ row }) => needsOfScope(kind.scope, JSON.parse(row)))) ?? [];
  if (!last) return [];
  const text = `A row of theirs, found ${when(last.foundAt, evidence.now)}, could not become an event: ${last.reason}.`;
  return [(last.foundAt >= (theirs[0]?.recordedAt ?? 0) ? problem : hint)("row", text, MEND_ROW)];
}
