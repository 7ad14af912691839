// The trace of one item: seen and recorded (item.ts), and then its fate at each watch. Only its latest change decides.
import type { LoggedEvent } from "../../feed/event.ts";
import type { EventKind } from "../../source/catalog.ts";
import {
  type Finding,
  findingsIn,
  hint,
  ok,
  problem,
  problemsIn,
  type Section,
  softened,
  when,
} from "../finding.ts";
import type { Evidence } from "./evidence.ts";
import { fateOf, hiddenFinding, verdictOn } from "./fate.ts";
import { findItem } from "./item.ts";
import { endInWords, titleOf, type WatchRecord } from "./watches.ts";

const PASSED = [
  ok("allowed", "They could see it when it was recorded."),
  ok("matched", "It asks for this event."),
  ok("sent", "It was posted to the receiver."),
];

export interface Trace {
  sections: Section[];
  verdict: Finding;
  /** Whether it has arrived or stopped for good. What is wrong today is then not the cause. */
  isSettled: boolean;
  /** Whether a change can have been made that Wakeline has yet to find. */
  mayBeUnknown: boolean;
}

export async function traceItem(
  evidence: Evidence,
  kind: EventKind,
  key: string,
  watches: WatchRecord[],
): Promise<Trace> {
  const { findings, events, hasNewer } = await findItem(evidence, kind, key);
  const latest = hasNewer ? undefined : events[0];
  const own = [
    { title: `Item ${key}`, findings },
    ...(latest ? eventSections(evidence, kind, latest, watches) : []),
  ];
  const earlier = events
    .filter((event) => event !== latest)
    .map((event) => {
      const title = `Earlier: ${event.id}, ${when(event.recordedAt, evidence.now)}`;
      return softened({
        title,
        findings: eventSections(evidence, kind, event, watches).flatMap((one) => one.findings.slice(-1)),
      });
    });

  const [stop] = problemsIn(own);
  const arrival = own
    .slice(1)
    .map((one) => one.findings.at(-1))
    .find((last) => last?.status === "ok");
  const waiting = findingsIn(own).find(({ step, status }) => status === "hint" && step !== "matched");
  let verdict = hint(
    waiting?.step ?? "all",
    `Nothing is broken. ${waiting?.text ?? ""}`.trim(),
    waiting?.remedy,
  );
  if (arrival) verdict = { ...arrival, text: `It arrived. ${arrival.text}` };
  if (stop)
    verdict = {
      ...stop,
      text: `${arrival ? "One watch got it, and for another it was not" : "Not"} ${stop.step}. ${stop.text}`,
    };
  const mayBeUnknown = kind.detect ? kind.detect.mode === "diff" : !latest;
  return { sections: [...own, ...earlier], verdict, isSettled: Boolean(stop ?? arrival), mayBeUnknown };
}

function eventSections(
  evidence: Evidence,
  kind: EventKind,
  event: LoggedEvent,
  watches: WatchRecord[],
): Section[] {
  const fates = watches
    .flatMap((record) => (record.watch ? { record, ...fateOf(evidence, record, record.watch, event) } : []))
    .filter(
      ({ fate, record }) => fate !== "unwatched" && (fate === "sent" || record.end?.reason !== "replaced"),
    );
  if (fates.length === 0) {
    const hidden = hiddenFinding(kind, event, verdictOn(evidence, event));
    return [{ title: event.id, findings: [hidden ?? unwatchedFinding(evidence, event, watches)] }];
  }
  const isWanted = fates.some(({ step }) => step !== "matched");
  return fates.map(({ record, fate, ...last }) => {
    const reached = PASSED.findIndex(({ step }) => step === last.step);
    // A filter spares the app its question, so a watch that does not match may have no verdict.
    const passed = last.step === "matched" ? [] : PASSED.slice(0, reached < 0 ? undefined : reached);
    const section = { title: titleOf(record), findings: [...passed, last] };
    const isAside = last.step === "matched" ? isWanted : fates.length > 1 && record.isLeftBehind;
    return isAside ? softened(section) : section;
  });
}

function unwatchedFinding(
  { subject, now }: Evidence,
  { recordedAt }: LoggedEvent,
  watches: WatchRecord[],
): Finding {
  if (subject === null && watches.length === 0)
    return hint("sent", "There is no webhook for it. A workspace key's polls and streams are not recorded.");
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
