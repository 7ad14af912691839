// Why a person did or did not get something, from what was recorded as it happened (fate.ts). The host is asked only
// what holds today for the person as a whole, and when it does not answer, the records are still shown.
//
// The summary counts what became of each watch's latest events, and names a cause only where a record shows a fault.
// The trace follows one item, and its verdict is where that stopped. Nothing is written, and no remedy widens access.
//
// Example: Bob is in team 1, and the last hundred tickets are team 2's. His summary counts a hundred that he may not
// see, and names no cause. Asked about one of those tickets, it says that he could not see it.

import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, findingsIn, problem, problemsIn, type Section, softened } from "../finding.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { refusalOf, tryScopes, typeFindings } from "./event-type.ts";
import { Evidence } from "./evidence.ts";
import { accountFindings, personFindings } from "./person.ts";
import { diskFindings, serverFindings } from "./server.ts";
import { kindsOfInterest, soundVerdict, summarize } from "./summary.ts";
import { traceItem } from "./trace.ts";
import { watchesOf } from "./watches.ts";

/** What stops everything is the cause before all else. After that, the latest step of an event's way comes first. */
const CAUSES = [
  ...["disk", "server", "host", "member", "suspended", "connection", "token", "account", "paused"],
  ...["attempts", "discarded", "asked", "filter", "scope", "verified", "lease", "stopped", "subscribed"],
  ...["tool", "offered", "held", "row", "sweep", "hook"],
];
/** While one of these fails, a change can have been made that Wakeline knows nothing of. */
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

export async function why(core: Core, question: Question, isServing: boolean): Promise<Diagnosis> {
  const { subject = null, key } = question;
  const named = kindOf(core, question);
  const connections = connectionsOf(core, question);
  const evidence = new Evidence(core, subject);
  const { findings: personal, usable } = await personFindings(evidence, connections);
  // A suspended connection's watches say nothing of the person who now uses another.
  const theirs = connections.filter(
    (one) => usable.length === 0 || usable.includes(one) || one.revokedAt !== null,
  );
  const watches = watchesOf(evidence, theirs, named?.name);
  const kinds = usable.length === 0 ? [] : named ? [named] : await kindsOfInterest(evidence, usable, watches);
  personal.push(...(await accountFindings(evidence, kinds)));
  const waiting = usable.flatMap(({ id }) => core.approvals.waiting(id));
  personal.push(...waitingWrites(waiting, core.settings.publicUrl, evidence.now));
  for (const kind of kinds) await tryScopes(evidence, kind);
  // Made last, since it says whether the host has answered.
  const context = (): Section => ({
    title: subject === null ? "Workspace keys" : `Subject ${subject}`,
    findings: [
      ...serverFindings(core.settings.dataDir, isServing, question.config),
      ...hostFindings(evidence),
      ...personal,
    ],
  });

  if (!named || key === undefined) {
    const sections = [
      ...(usable.length > 0 ? await summarize(evidence, kinds, usable, watches) : []),
      context(),
    ];
    return diagnosisOf(
      subject,
      sections,
      sections,
      soundVerdict(
        sections,
        watches.some(({ end }) => !end),
      ),
    );
  }
  const trace = await traceItem(evidence, named, key, watches);
  const refusal = usable.length > 0 ? await refusalOf(evidence, named, usable) : undefined;
  const flow = (await typeFindings(evidence, named)).filter(({ step }) =>
    ["sweep", "hook", "paused"].includes(step),
  );
  // Someone who is shut out altogether was refused for that, whatever the item needs.
  const isSettled = trace.verdict.status === "ok" || (trace.isSettled && usable.length > 0 && !refusal);
  const today = [context(), { title: named.name, findings: refusal ? [refusal, ...flow] : flow }].map(
    (section) => (isSettled ? softened(section, trace.mayBeUnknown ? INTAKE : []) : section),
  );
  return diagnosisOf(subject, [...today, ...trace.sections], today, trace.verdict);
}

/** The verdict is the cause that is among the `suspects`, or else `otherwise`. */
function diagnosisOf(
  subject: string | null,
  sections: Section[],
  suspects: Section[],
  otherwise: Finding,
): Diagnosis {
  const [cause] = problemsIn(suspects).sort((a, b) => CAUSES.indexOf(a.step) - CAUSES.indexOf(b.step));
  const findings = findingsIn(sections);
  return {
    subject,
    sections: sections.filter((section) => section.findings.length > 0),
    broken: cause ?? problemsIn(sections)[0] ?? null,
    suspect: findings.find(({ step, status }) => step === "subscribed" && status === "hint") ?? null,
    verdict: withDrift(
      cause ? { ...cause, text: `Cause: ${cause.step}. ${cause.text}` } : otherwise,
      findings,
    ),
  };
}

/** On a full disk, a store that no server has open cannot even be read. Undefined if the disk has room. */
export function whyUnopened(dataDir: string, { subject }: Question): Diagnosis | undefined {
  const sections = [{ title: "The server", findings: diskFindings(dataDir) }];
  const [full] = problemsIn(sections);
  return full && diagnosisOf(subject ?? null, sections, sections, full);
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
