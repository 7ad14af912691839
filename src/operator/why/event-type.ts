import type { Connection } from "../../auth/connections.ts";
import { recordedNeeds } from "../../feed/access/check.ts";
import { mayCall } from "../../feed/caller.ts";
import { DAY } from "../../runtime/clock.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import { type Finding, ok, problem } from "../finding.ts";
import { flowFindings } from "../flow.ts";
import { NOBODY } from "../questions.ts";
import type { Evidence } from "./evidence.ts";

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
  await evidence.ask((check) => check.keepHeld(evidence.subject, names, (name) => [[name, NOBODY]]));
}

/** How a type is doing. Held events and invalid rows have no verdicts, so the scopes say whether any is theirs. */
export async function typeFindings(evidence: Evidence, kind: EventKind): Promise<Finding[]> {
  const { events, records, subject, now } = evidence;
  const { name, to = null } = kind;
  const rowsBehind: Record<string, () => { row: string; addressee?: string | null }[]> = {
    held: () => records.heldScopes.all({ name, to, subject }),
    row: () => records.invalidRows.all({ name, since: now - DAY }),
  };
  const findings = events
    .filter((one) => one.name === name)
    .flatMap((one) => [...flowFindings(one, now)])
    .map(async (finding) => {
      const rows = rowsBehind[finding.step]?.();
      const theirs =
        rows &&
        (await evidence.ask((check) =>
          check.keepHeld(subject, rows, ({ row, addressee = null }) =>
            recordedNeeds(kind, { scope: JSON.parse(row), addressee }),
          ),
        ));
      return theirs?.length === 0 ? ok(finding.step, `${finding.text} None is in their scopes.`) : finding;
    });
  return Promise.all(findings);
}
