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
import { scopesOf, tryScopes } from "../check/access.ts";
import { prepareFindDelivery } from "../deliveries.ts";
import { type Finding, findingsIn, problem, type Section, softened } from "../finding.ts";
import { queuedThrough } from "../health.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { refusalOf, typeFindings } from "./event-type.ts";
import { type Evidence, HostAnswers, type Parts } from "./evidence.ts";
import { examinePerson } from "./person.ts";
import { diskFindings, serverFindings } from "./server.ts";
import { kindsOfInterest, soundVerdict, summarize } from "./summary.ts";
import { type Trace, traceItem } from "./trace.ts";
import { watchesOf } from "./watches.ts";

/** Of several problems, the first in this list is named: what stops everything, then an event's steps from last to first. */
const CAUSES = [
  ...["disk", "server", "host", "member", "suspended", "connection", "token", "account", "paused"],
  ...["attempts", "discarded", "asked", "filter", "scope", "verified", "lease", "stopped", "subscribed"],
  ...["tool", "offered", "held", "row", "sweep", "hook"],
];
/** While one of these steps fails, the app can have a change that Wakeline has not found. */
const INTAKE = ["disk", "server", "sweep", "hook"];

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

export async function why(parts: Parts, question: Question, isServing: boolean): Promise<Diagnosis> {
  const { settings, store, access, approvals, clock } = parts;
  const { subject = null, key } = question;
  const named = kindOf(parts, question);
  const connections = connectionsOf(parts, question);
  const host = new HostAnswers(access.newCheck());
  const inquiry = { ...parts, subject, now: clock.now(), host, queuedThrough: queuedThrough(store) };
  const { findings, ...person } = await examinePerson(inquiry, connections);
  const evidence = { ...inquiry, ...person, findDelivery: prepareFindDelivery(store) };
  const { usable, account, now } = evidence;
  const isShutOut = usable.length === 0;
  const watches = watchesOf(evidence, connections, named?.name);
  const kinds = isShutOut ? [] : named ? [named] : await kindsOfInterest(evidence, watches);

  // A login that fails is a fault only if one of their event types needs it.
  if (account) findings.push(kinds.some(({ confirmedBy }) => confirmedBy) ? account : softened(account));
  const waiting = usable.flatMap(({ id }) => approvals.waiting(id));
  findings.push(...waitingWrites(waiting, settings.publicUrl, now));
  // A broken scope query then shows, also where no event has had to ask it.
  await host.ask((check) => tryScopes(check, subject, kinds.flatMap(scopesOf)));
  const server = serverFindings(settings.dataDir, isServing, question.config);
  // Called after the last question to the host, since it says whether all were answered.
  const context = (): Section => ({
    title: subject === null ? "Workspace keys" : `Subject ${subject}`,
    findings: [...server, ...hostFindings(host), ...findings],
  });

  if (!named || key === undefined) {
    const sections = [...(isShutOut ? [] : await summarize(evidence, kinds, watches)), context()];
    return diagnosisOf(subject, sections, soundVerdict(sections, watches));
  }
  const trace = await traceItem(evidence, named, key, watches);
  return diagnosisOf(
    subject,
    await besideTrace(evidence, named, trace, context),
    trace.verdict,
    trace.sections,
  );
}

/** How the server, the person and the type are doing today. Only what can explain the item stays a problem. */
async function besideTrace(evidence: Evidence, kind: EventKind, trace: Trace, context: () => Section) {
  const isConnected = evidence.usable.length > 0;
  const refusal = isConnected ? await refusalOf(evidence, kind) : undefined;
  // The trace itself says whether this item is held or rejected.
  const flow = (await typeFindings(evidence, kind)).filter(({ step }) => step !== "held" && step !== "row");
  const today = [context(), { title: kind.name, findings: refusal ? [refusal, ...flow] : flow }];
  const { status } = trace.verdict;
  // Any fault can explain an item that waits. For someone who is shut out, that also explains one that stopped.
  if (status === "hint" || (status === "problem" && (!isConnected || refusal))) return today;
  const weigh = (one: Finding) => (trace.mayBeUnknown && INTAKE.includes(one.step) ? one : softened(one));
  return today.map(({ title, findings }) => ({ title, findings: findings.map(weigh) }));
}

/** The verdict names the first cause in `sections`, or else is `otherwise`. An item's `trace` follows them. */
function diagnosisOf(subject: string | null, sections: Section[], otherwise: Finding, trace: Section[] = []) {
  const rankOf = ({ step }: Finding): number => CAUSES.indexOf(step);
  const [cause] = findingsIn(sections, "problem").sort((a, b) => rankOf(a) - rankOf(b));
  const hints = findingsIn(sections, "hint");
  const verdict = cause ? { ...cause, text: `Cause: ${cause.step}. ${cause.text}` } : otherwise;
  const drift = hints.find(({ step }) => step === "config");
  return {
    subject,
    sections: [...sections, ...trace].filter(({ findings }) => findings.length > 0),
    broken: cause ?? findingsIn(trace, "problem")[0] ?? null,
    suspect: hints.find(({ step }) => step === "subscribed") ?? null,
    verdict: drift ? withDrift(verdict, drift) : verdict,
  };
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

function hostFindings({ error }: HostAnswers): Finding[] {
  if (error === undefined) return [];
  const remedy = 'Deliveries wait, and nothing is lost. Run "wakeline check" to see which query fails.';
  return [problem("host", `The host cannot say who may see what: ${error}`, remedy)];
}

/** `why` has read a config that the server does not run, so its verdict may follow the wrong rules. */
function withDrift({ step, status, text, remedy }: Finding, drift: Finding): Finding {
  const doubted = status === "ok" ? "hint" : status;
  return { step, status: doubted, text: `${text} ${drift.text}`, remedy: remedy ?? drift.remedy };
}
