// What stands in the way of one event type, for one person.
import { type SqlBool, sql } from "kysely";
import { recordedNeeds } from "../../feed/access/check.ts";
import { mayCall } from "../../feed/caller.ts";
import { DAY } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import { heldEvents, rejectedRows } from "../events.ts";
import { type Finding, ok, problem } from "../finding.ts";
import { flowFindings } from "../flow.ts";
import { healthOf } from "../health.ts";
import { equal, select } from "../query.ts";
import type { Evidence } from "./evidence.ts";

/** Why the type does not exist for them, if it does not. */
export async function refusalOf(evidence: Evidence, kind: EventKind): Promise<Finding | undefined> {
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

/** How the type is doing. Held events and rejected rows have no verdicts, so the host says whether any is theirs. */
export function typeFindings(evidence: Evidence, kind: EventKind): Promise<Finding[]> {
  const { host, subject, now } = evidence;
  const findings = Array.from(flowFindings(healthOf(evidence, kind), now), async (finding) => {
    const { step, text } = finding;
    if (step !== "held" && step !== "row") return finding;
    const rows = (step === "held" ? heldScopes : rejectedScopes)(evidence, kind);
    const needs = rows.map(({ scope, addressee }) =>
      recordedNeeds(kind, { scope: JSON.parse(scope), addressee }),
    );
    const theirs = await host.ask((check) => check.keepHeld(subject, needs, (one) => one));
    return theirs?.length === 0 ? ok(step, `${text} None is in their scopes.`) : finding;
  });
  return Promise.all(findings);
}

function heldScopes({ store, subject }: Evidence, { name, to }: EventKind) {
  const isToThem = sql<SqlBool>`CAST(data ->> ${to} AS TEXT) = ${subject}`;
  return select(store, (db) =>
    db
      .selectFrom(heldEvents(db))
      .select(["scope", "addressee"])
      .distinct()
      .where(equal({ name, state: "held" }))
      .$if(to !== undefined, (query) => query.where(isToThem)),
  );
}

/** A whole row serves as its scope, since it has the scope's columns. */
function rejectedScopes({ store, now }: Evidence, { name }: EventKind) {
  const rows = select(store, (db) => rejectedRows(db, { event: name, since: now - DAY }));
  return rows.map(({ row }) => ({ scope: row, addressee: null }));
}
