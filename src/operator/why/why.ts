// Why a person did or did not get something. It answers from what was recorded as things happened: who could see
// each event, what each watch asks for, what it is owed, and how each attempt ended. The host is asked only what is
// true now, and when it does not answer, the records are still shown. Nothing is written.
//
// The summary goes from the server to the person, to each event type, to each watch, and its verdict is the first
// problem on that way. The trace follows one item, and its verdict is where that item stopped.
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
import { type Finding, hint, ok, problem, problemsIn, type Section } from "../finding.ts";
import { flowFindings, heldFindings, refusalOf, rowFindings, tryScopes } from "./event-type.ts";
import { Evidence } from "./evidence.ts";
import { findItem } from "./item.ts";
import { accountFindings, personFindings } from "./person.ts";
import { serverFindings } from "./server.ts";
import { watchFindings } from "./summary.ts";
import { softened, traceEvent } from "./trace.ts";
import {
  endFinding,
  isLeftBehind,
  titleOf,
  verificationFindings,
  type WatchRecord,
  watchesOf,
} from "./watches.ts";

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

/** Whom the question is about, and what they have. */
interface Asked {
  evidence: Evidence;
  usable: Connection[];
  watches: WatchRecord[];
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
  const general: Section[] = [];
  for (const kind of kinds) {
    await tryScopes(evidence, kind);
    general.push(...(key === undefined ? await summaryOf(asked, kind) : [await obstaclesOf(asked, kind)]));
  }
  const unconfigured = watches.filter(({ name }) => !core.catalog.events.has(name));
  if (usable.length > 0) general.push(...endSections(asked, unconfigured));
  const item = named && key !== undefined ? await traceOf(asked, named, key) : undefined;

  const first = {
    title: subject === null ? "Workspace keys" : `Subject ${subject}`,
    findings: [
      ...serverFindings(core.settings.dataDir, isServing, question.config),
      ...hostFindings(evidence),
      ...personal,
    ],
  };
  // What is wrong today is not why an item stopped, unless it is still waiting.
  const isSettled = item && usable.length > 0 && (item.arrival || problemsIn(item.sections).length > 0);
  const context = [first, ...general].filter(({ findings }) => findings.length > 0);
  const sections = [...(isSettled ? context.map(soften) : context), ...(item?.sections ?? [])];
  const all = sections.flatMap(({ findings }) => findings);
  const broken = problemsIn(sections)[0] ?? null;
  const suspect = all.find(({ step, status }) => step === "subscribed" && status === "hint") ?? null;
  const answer = broken && { ...broken, text: `Cause: ${broken.step}. ${broken.text}` };
  const verdict = withDrift(answer ?? (item ? itemVerdict(item) : soundVerdict(all, watches)), all);
  return { subject, sections, broken, suspect, verdict };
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

/** The events that they watch or have tried to; failing that, those that they could; failing that, all. */
async function kindsOfInterest({ evidence, usable, watches }: Asked): Promise<EventKind[]> {
  const all = [...evidence.core.catalog.events.values()];
  const relevant = watches.filter((watch) => !watch.end || endFinding(evidence, watch, watches));
  const tried = all.filter(
    (kind) =>
      relevant.some(({ name }) => name === kind.name) ||
      verificationFindings(evidence, kind, usable, watches).length > 0,
  );
  if (tried.length > 0 || relevant.length > 0) return tried;
  const offered = [];
  for (const kind of all) if (!(await refusalOf(evidence, kind, usable))) offered.push(kind);
  return offered.length > 0 ? offered : all;
}

async function summaryOf(asked: Asked, kind: EventKind): Promise<Section[]> {
  const { evidence, usable, watches } = asked;
  const own = watches.filter(({ name }) => name === kind.name);
  const current = own.filter(({ end }) => !end);
  const ended = endSections(asked, own);
  const refusal = await refusalOf(evidence, kind, usable);
  const findings = refusal ? [refusal] : verificationFindings(evidence, kind, usable, own);
  if (findings.length + ended.length === 0 && !watches.some(({ subscription, end }) => subscription && !end))
    findings.push(noWebhook(evidence, current));
  const flow = refusal ? [] : [...flowFindings(evidence, kind), ...(await heldFindings(evidence, kind))];
  // Where their own watch has ended, that is the cause, however the type is doing.
  findings.push(...(current.length === 0 && ended.length > 0 ? flow.map(softened) : flow));
  const sections = [{ title: kind.name, findings }, ...ended];

  if (!refusal && current.length > 0) {
    const past = await evidence.pastOf(kind);
    const from = Math.min(...current.map(({ startedAt }) => startedAt));
    findings.push(...(await rowFindings(evidence, kind, past, from)));
    for (const watch of current) {
      const section = {
        title: titleOf(watch),
        findings: await watchFindings(evidence, past, watch, current),
      };
      sections.push(
        isLeftBehind(watch, watches)
          ? soften({ ...section, title: `${section.title}, no longer in use` })
          : section,
      );
    }
  }
  const isHistory =
    own.length > 0 &&
    current.every((watch) => isLeftBehind(watch, watches)) &&
    problemsIn(ended).length === 0;
  return isHistory
    ? sections.map((section) => ({
        ...section,
        findings: section.findings.map((one) => (one.step === "verified" ? one : softened(one))),
      }))
    : sections;
}

function noWebhook({ subject }: Evidence, current: WatchRecord[]): Finding {
  if (subject === null)
    return hint(
      "subscribed",
      "No webhook subscription was made. A workspace key's polls and streams are not recorded.",
    );
  if (current.length > 0)
    return hint("subscribed", "They have no webhook, so events reach them only while their client asks.");
  const text = "No webhook subscription was made, and no client has asked for this event lately.";
  return hint("subscribed", text, "Have them ask their assistant to watch for it.");
}

function endSections({ evidence, watches }: Asked, among: WatchRecord[]): Section[] {
  return among.flatMap((watch) => {
    const finding = endFinding(evidence, watch, watches);
    return finding ? { title: titleOf(watch), findings: [finding] } : [];
  });
}

/** What would keep any item of a type from them. */
async function obstaclesOf({ evidence, usable }: Asked, kind: EventKind): Promise<Section> {
  const refusal = await refusalOf(evidence, kind, usable);
  return { title: kind.name, findings: refusal ? [refusal] : flowFindings(evidence, kind) };
}

/** Only an item's latest change decides. Its earlier events are shown, with no fault. */
async function traceOf({ evidence, usable, watches }: Asked, kind: EventKind, key: string) {
  const { findings, events, hasNewer } = await findItem(evidence, kind, key);
  const sections: Section[] = [{ title: `Item ${key}`, findings }];
  const earlier: Section[] = [];
  let arrival: Finding | undefined;
  for (const [i, event] of usable.length > 0 ? events.entries() : []) {
    const trace = await traceEvent(evidence, kind, event, watches);
    if (i > 0 || hasNewer) {
      const steps = trace.sections.flatMap((section) => section.findings);
      const outcome = trace.arrival ?? steps.find(({ status }) => status !== "ok") ?? steps.at(-1);
      earlier.push({
        title: `Earlier: ${trace.sections[0]?.title}`,
        findings: outcome ? [softened(outcome)] : [],
      });
    } else {
      sections.push(...trace.sections);
      arrival = trace.arrival;
    }
  }
  const waiting = sections
    .flatMap((section) => section.findings)
    .find(({ step, status }) => status === "hint" && step !== "matched");
  return { sections: [...sections, ...earlier], arrival, waiting };
}

function soften({ title, findings }: Section): Section {
  return { title, findings: findings.map(softened) };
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

function itemVerdict({ arrival, waiting }: { arrival?: Finding; waiting?: Finding }): Finding {
  if (arrival) return { ...arrival, text: `It arrived. ${arrival.text}` };
  return hint(waiting?.step ?? "all", `Nothing is broken. ${waiting?.text ?? ""}`.trim(), waiting?.remedy);
}

function soundVerdict(findings: Finding[], watches: WatchRecord[]): Finding {
  const current = watches.filter(({ end }) => !end);
  const hints = findings.filter(({ status }) => status === "hint");
  const unwatched = hints.find(({ step }) => step === "subscribed");
  if (unwatched && current.length === 0)
    return { ...unwatched, text: `Nothing is broken. ${unwatched.text}` };
  const lost = hints.find(({ step }) => step === "scope");
  if (lost) return { ...lost, text: `Nothing is broken. ${lost.text}` };
  if (hints.filter(({ step }) => step === "recorded").length === current.length)
    return ok(
      "recorded",
      "Nothing is broken. Nothing that they may see has happened since they began to watch.",
    );
  return ok("all", "Nothing is broken.");
}
