// The trace of one item: seen and recorded (item.ts), and then its fate at each watch. Only its latest change decides.
import type { LoggedEvent } from "../../feed/event.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, findingsIn, hint, ok, problem, type Section, softened, when } from "../finding.ts";
import type { Evidence } from "./evidence.ts";
import { fateOf, hiddenFate } from "./fate.ts";
import { findItem } from "./item.ts";
import { endInWords, titleOf, UNRECORDED, type WatchRecord } from "./watches.ts";

const PASSED = [
  ok("allowed", "They could see it when it was recorded."),
  ok("matched", "It asks for this event."),
  ok("sent", "It was posted to the receiver."),
];

/** While one of these steps fails, the app can have a change that Wakeline has not found. */
const FINDING_CHANGES = ["disk", "server", "sweep", "hook"];
/** While one of these fails, the person gets no event of the type at all. */
const SHUTTING_OUT = ["member", "suspended", "connection", "token", "tool", "offered"];

/** The verdict is ok if the item arrived, a problem if it stopped, and a hint while it waits. */
export async function traceItem(evidence: Evidence, kind: EventKind, key: string, watches: WatchRecord[]) {
  const { findings, latest, earlier } = await findItem(evidence, kind, key);
  const atWatches = latest ? eventSections(evidence, kind, latest, watches) : [];
  const own = [{ title: `Item ${key}`, findings }, ...atWatches];
  const history = earlier.map((event) => ({
    title: `Earlier: ${event.id}, ${when(event.recordedAt, evidence.now)}`,
    findings: lastSteps(eventSections(evidence, kind, event, watches)).map(softened),
  }));
  const arrival = lastSteps(atWatches).find(({ status }) => status === "ok");
  const verdict = verdictOf(own, arrival);
  const mayHaveUnfoundChange = kind.detect ? kind.detect.mode === "diff" : !latest;
  /** Whether a fault of today's can be the cause. Any can for an item that waits. */
  const isExplainedBy = (step: string): boolean =>
    verdict.status === "hint" ||
    (verdict.status === "problem" && SHUTTING_OUT.includes(step)) ||
    (mayHaveUnfoundChange && FINDING_CHANGES.includes(step));
  return { sections: [...own, ...history], verdict, isExplainedBy };
}

function lastSteps(sections: Section[]): Finding[] {
  return sections.flatMap(({ findings }) => findings.slice(-1));
}

function verdictOf(sections: Section[], arrival: Finding | undefined): Finding {
  const [stop] = findingsIn(sections, "problem");
  const not = arrival ? "One watch got it, and for another it was not" : "Not";
  if (stop) return { ...stop, text: `${not} ${stop.step}. ${stop.text}` };
  if (arrival) return { ...arrival, text: `It arrived. ${arrival.text}` };
  const waiting = findingsIn(sections, "hint").find(({ step }) => step !== "matched");
  return hint(waiting?.step ?? "all", `Nothing is broken. ${waiting?.text ?? ""}`.trim(), waiting?.remedy);
}

function eventSections(evidence: Evidence, kind: EventKind, event: LoggedEvent, watches: WatchRecord[]) {
  const fates = watches
    .flatMap((record) => (record.watch ? { record, ...fateOf(evidence, record, record.watch, event) } : []))
    .filter(({ fate }) => fate !== "unwatched")
    .filter(({ fate, record }) => fate === "sent" || record.end?.reason !== "replaced");
  if (fates.length === 0) {
    const { step, status, text, remedy } =
      hiddenFate(kind, event, evidence.verdictOn(event)) ?? unwatchedFinding(evidence, event, watches);
    return [{ title: event.id, findings: [{ step, status, text, remedy }] }];
  }
  const isWanted = fates.some(({ step }) => step !== "matched");
  return fates.map(({ record, fate, ...last }) => {
    const reached = PASSED.findIndex(({ step }) => step === last.step);
    // The app is not asked about an event that no filter wants, so "allowed" cannot be claimed for one.
    const passed = last.step === "matched" ? [] : PASSED.slice(0, reached < 0 ? undefined : reached);
    // A watch's miss is no fault if another watch wanted the event, or has taken this one's place.
    const isAside = last.step === "matched" ? isWanted : fates.length > 1 && record.isLeftBehind;
    return { title: titleOf(record), findings: [...passed, isAside ? softened(last) : last] };
  });
}

function unwatchedFinding({ subject, now }: Evidence, { recordedAt }: LoggedEvent, watches: WatchRecord[]) {
  if (subject === null && watches.length === 0) return hint("sent", `It has no webhook. ${UNRECORDED}`);
  const [last] = watches
    .flatMap(({ end }) => (end && end.at < recordedAt ? end : []))
    .sort((a, b) => b.at - a.at);
  const next = watches.find(({ startedAt }) => startedAt >= recordedAt);
  const words = [
    "They had no watch on this event when it was recorded.",
    last && `There was one before. ${endInWords(last, now)}`,
    next && `The next began ${when(next.startedAt, now)}.`,
  ];
  return problem("matched", words.filter(Boolean).join(" "), "A watch gets the events from its start on.");
}
