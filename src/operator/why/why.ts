// Why a person did or did not get something, from what was recorded as it happened (fate.ts). The host is asked only
// what holds today for the person as a whole, and when it does not answer, the records are still shown.
//
// The summary counts what became of each watch's latest events, and names a cause only where a record shows a fault.
// The trace follows one item, and its verdict is where that stopped. Nothing is written, and no remedy widens access.
//
// Example: Bob is in team 1, and the last hundred tickets are team 2's. His summary counts a hundred that he may not
// see, and names no cause. Asked about one of those tickets, it says that he could not see it.
import type { Connection } from "../../auth/connections.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import { prepareFindDelivery } from "../deliveries.ts";
import { type Finding, findingsIn, type Section, softened } from "../finding.ts";
import { queuedThrough } from "../health.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { type Diagnosis, diagnosisOf, withoutCause } from "./diagnosis.ts";
import { kindsOfInterest, typeSection } from "./event-type.ts";
import { HostAnswers, type Parts } from "./evidence.ts";
import { prepareVerdictOn } from "./fate.ts";
import { examinePerson } from "./person.ts";
import { diskFindings, serverFindings } from "./server.ts";
import { summarize } from "./summary.ts";
import { traceItem } from "./trace.ts";
import { watchesOf } from "./watches.ts";

export type { Diagnosis };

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

export async function why(parts: Parts, question: Question, isServing: boolean): Promise<Diagnosis> {
  const { settings, store, approvals, clock } = parts;
  const { subject = null, event, key } = question;
  const named = kindOf(parts, question);
  const connections = connectionsOf(parts, question);
  const host = new HostAnswers(parts);
  const inquiry = { ...parts, subject, now: clock.now(), host, queuedThrough: queuedThrough(store) };
  const { findings, ...person } = await examinePerson(inquiry, connections);
  const records = { findDelivery: prepareFindDelivery(store), verdictOn: prepareVerdictOn(inquiry, person) };
  const evidence = { ...inquiry, ...person, ...records };
  const { usable, account, now } = evidence;
  const watches = watchesOf(evidence, connections, event);
  const kinds = named ? [named] : await kindsOfInterest(evidence, watches);
  const types: Section[] = [];
  for (const kind of kinds) types.push(await typeSection(evidence, kind, watches));
  const trace = named && key !== undefined && (await traceItem(evidence, named, key, watches));

  if (host.failed) findings.unshift(host.failed);
  // A login that fails is a fault only if one of their event types needs it.
  if (account) findings.push(kinds.some(({ confirmedBy }) => confirmedBy) ? account : softened(account));
  const waiting = usable.flatMap(({ id }) => approvals.waiting(id));
  findings.push(...waitingWrites(waiting, settings.publicUrl, now));
  const title = subject === null ? "Workspace keys" : `Subject ${subject}`;
  const server = serverFindings(settings.dataDir, isServing, question.config);
  const today = [...types, { title, findings: [...server, ...findings] }];

  if (trace) {
    const weigh = (one: Finding): Finding => (trace.isExplainedBy(one.step) ? one : softened(one));
    const weighed = today.map(({ title, findings }) => ({ title, findings: findings.map(weigh) }));
    return diagnosisOf(subject, weighed, trace.verdict, trace.sections);
  }
  const sections = [...(usable.length > 0 ? await summarize(evidence, watches, event) : []), ...today];
  const isWatching = watches.some(({ end }) => !end);
  return diagnosisOf(subject, sections, withoutCause(sections, isWatching));
}

/** On a full disk, a store that no server has open cannot even be read. Undefined if the disk has room. */
export function whyUnopened(dataDir: string, { subject }: Question): Diagnosis | undefined {
  const sections = [{ title: "The server", findings: diskFindings(dataDir) }];
  const [full] = findingsIn(sections, "problem");
  return full && diagnosisOf(subject ?? null, sections, full);
}

function kindOf({ catalog: { events } }: Parts, { event, key }: Question): EventKind | undefined {
  const names = `The events are: ${[...events.keys()].join(", ")}`;
  if (event === undefined && key !== undefined) throw new UsageError(`A key needs its event. ${names}`);
  if (event !== undefined && !events.has(event))
    throw new UsageError(`There is no event named "${event}". ${names}`);
  return event === undefined ? undefined : events.get(event);
}

function connectionsOf({ connections }: Parts, { subject, workspace }: Question): Connection[] {
  if (subject !== undefined) return connections.ofSubject(subject);
  const keys = connections
    .ofKind("key")
    .filter(({ id, role }) => role === "workspace" && (workspace === true || id === workspace));
  // What was given may be the key itself, so it is not repeated.
  if (workspace !== true && keys.length === 0)
    throw new UsageError('No workspace key has that id. "wakeline keys list" shows the ids.');
  return keys;
}
