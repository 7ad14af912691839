// Why a person did or did not get something. It answers from what was recorded as things happened: who could see
// each event, what each watch asks for, what it is owed, and how each attempt ended. The host is asked only what is
// true now, and when it does not answer, the records are still shown. Nothing is written.
//
// The summary (summary.ts) goes from the server to the person, to each event type, to each watch, and its verdict is
// the first problem on that way. The trace (trace.ts) follows one item, and its verdict is where that item stopped.
//
// What always holds: an event that the person never could see makes no fault in a summary, and no remedy is to
// give them more access.
//
// Example: Bob is in team 1, and the last hundred tickets are team 2's. His summary finds nothing broken, and says
// that the log holds nothing for him. Asked about one of those tickets, it says that he could not see it.

import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, problem, problemsIn, type Section } from "../finding.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { tryScopes } from "./event-type.ts";
import { Evidence } from "./evidence.ts";
import { accountFindings, personFindings } from "./person.ts";
import { causeIn, findingsIn } from "./report.ts";
import { diskFindings, serverFindings } from "./server.ts";
import { kindsOfInterest, summarize } from "./summary.ts";
import { traceItem } from "./trace.ts";
import { watchesOf } from "./watches.ts";

export interface Question {
  subject?: string;
  /** In place of a subject: one workspace key by its id, or all of them. */
  workspace?: string | true;
  event?: string;
  /** One item of that event. */
  key?: string;
  /** The config file that a command has read. */
  config?: string;
}

export interface Diagnosis {
  /** Null for workspace keys. */
  subject: string | null;
  sections: Section[];
  /** The cause, if there is one. */
  broken: Finding | null;
  /** That they have no webhook, which is a fault only if their client does not poll or stream. */
  suspect: Finding | null;
  /** The answer in one line. */
  verdict: Finding;
}

export async function why(core: Core, question: Question, isServing: boolean): Promise<Diagnosis> {
  const { subject = null, key } = question;
  const named = kindOf(core, question);
  const evidence = new Evidence(core, subject, connectionsOf(core, question));
  const { findings: personal, usable } = await personFindings(evidence);
  const watches = watchesOf(evidence, usable).filter(({ name }) => !named || name === named.name);
  const asked = { evidence, usable, watches };

  const kinds = usable.length === 0 ? [] : named ? [named] : await kindsOfInterest(asked);
  personal.push(...(await accountFindings(evidence, kinds)));
  const waiting = usable.flatMap(({ id }) => core.approvals.waiting(id));
  personal.push(...waitingWrites(waiting, core.settings.publicUrl, evidence.now));
  for (const kind of kinds) await tryScopes(evidence, kind);
  const report = await (named && key !== undefined ? traceItem(asked, named, key) : summarize(asked, kinds));

  const { sections, verdict } = report({
    title: subject === null ? "Workspace keys" : `Subject ${subject}`,
    findings: [
      ...serverFindings(core.settings.dataDir, isServing, question.config),
      ...hostFindings(evidence),
      ...personal,
    ],
  });
  const findings = findingsIn(sections);
  const loop = findings.find(({ step }) => step === "loop");
  return {
    subject,
    sections: sections.filter((section) => section.findings.length > 0),
    broken: problemsIn(sections)[0] ?? null,
    suspect: findings.find(({ step, status }) => step === "subscribed" && status === "hint") ?? null,
    verdict: withDrift((key === undefined && verdict.status !== "problem" && loop) || verdict, findings),
  };
}

/** On a full disk, a store that no server has open cannot even be read. Undefined if the disk has room. */
export function whyUnopened(dataDir: string, { subject }: Question): Diagnosis | undefined {
  const sections = [{ title: "The server", findings: diskFindings(dataDir) }];
  const [broken = null] = problemsIn(sections);
  const verdict = causeIn(sections);
  return verdict && { subject: subject ?? null, sections, broken, suspect: null, verdict };
}

function kindOf({ catalog: { events } }: Core, { event, key }: Question): EventKind | undefined {
  const names = `The events are: ${[...events.keys()].join(", ")}`;
  if (event === undefined && key !== undefined) throw new UsageError(`A key needs its event. ${names}`);
  if (event !== undefined && !events.has(event))
    throw new UsageError(`There is no event named "${event}". ${names}`);
  return event === undefined ? undefined : events.get(event);
}

function connectionsOf({ connections }: Core, { subject, workspace }: Question): Connection[] {
  if ((subject === undefined) === (workspace === undefined))
    throw new UsageError("Ask about either a subject or the workspace keys.");
  if (subject !== undefined) return connections.ofSubject(subject);
  const keys = connections
    .ofKind("key")
    .filter(({ id, role }) => role === "workspace" && (workspace === true || id === workspace));
  // What was given may be the key itself, so it is not repeated.
  if (workspace !== true && keys.length === 0)
    throw new UsageError('No workspace key has that id. "wakeline keys list" shows the ids.');
  return keys;
}

function hostFindings({ hostError }: Evidence): Finding[] {
  if (hostError === undefined) return [];
  const remedy = 'Deliveries wait, and nothing is lost. Run "wakeline check" to see which query fails.';
  return [problem("host", `The host cannot say who may see what: ${hostError}`, remedy)];
}

/** Under a config that the server does not run, any answer may be of the wrong rules. */
function withDrift(verdict: Finding, findings: Finding[]): Finding {
  const drift = findings.find(({ step }) => step === "config");
  if (!drift) return verdict;
  const status = verdict.status === "ok" ? "hint" : verdict.status;
  return {
    ...verdict,
    status,
    text: `${verdict.text} ${drift.text}`,
    remedy: verdict.remedy ?? drift.remedy,
  };
}
