// The trace of one item: seen and recorded (item.ts), then allowed, matched, sent and acknowledged (event-trace.ts).
// Only its latest change decides. What is wrong today is the cause only while the item is still waiting.
import type { LoggedEvent } from "../../feed/event.ts";
import type { EventKind } from "../../source/catalog.ts";
import { type Finding, hint, problemsIn, type Section } from "../finding.ts";
import { traceEvent } from "./event-trace.ts";
import { flowFindings, refusalOf } from "./event-type.ts";
import { findItem } from "./item.ts";
import { type Asked, causeIn, findingsIn, type Report, softened } from "./report.ts";

/** While one of these fails, a change can have been made that Wakeline knows nothing of. */
const INTAKE = ["disk", "server", "sweep"];

export async function traceItem(asked: Asked, kind: EventKind, key: string): Promise<Report> {
  const { evidence, usable, watches } = asked;
  const { findings, events, hasNewer } = await findItem(evidence, kind, key);
  const refusal = usable.length > 0 ? await refusalOf(evidence, kind, usable) : undefined;
  const type = {
    title: kind.name,
    findings: [...(refusal ? [refusal] : []), ...flowFindings(evidence, kind)],
  };

  const latest = hasNewer ? undefined : events[0];
  const trace = latest && (await traceEvent(evidence, kind, latest, watches));
  const own = [{ title: `Item ${key}`, findings }, ...(trace?.sections ?? [])];
  const earlier: Section[] = [];
  for (const event of events.filter((one) => one !== latest))
    earlier.push(await earlierSection(asked, kind, event));

  const [stop] = problemsIn(own);
  // Someone who is shut out altogether was refused for that, whatever the item needs.
  const isSettled = trace?.arrival || (stop && usable.length > 0 && !refusal);
  const mayBeUnknown = kind.detect ? kind.detect.mode === "diff" : !latest;
  return (first) => {
    const context = [first, type].map((one) => (isSettled ? softened(one, mayBeUnknown ? INTAKE : []) : one));
    const verdict = causeIn(context) ?? verdictOn(own, trace?.arrival);
    return { sections: [...context, ...own, ...earlier], verdict };
  };
}

/** Only how it ended. */
async function earlierSection(
  { evidence, watches }: Asked,
  kind: EventKind,
  event: LoggedEvent,
): Promise<Section> {
  const { title, sections, arrival } = await traceEvent(evidence, kind, event, watches);
  const outcome = arrival ?? findingsIn(sections).find(({ status }) => status !== "ok");
  return softened({ title: `Earlier: ${title}`, findings: outcome ? [outcome] : [] });
}

function verdictOn(sections: Section[], arrival: Finding | undefined): Finding {
  const [stop] = problemsIn(sections);
  if (stop)
    return {
      ...stop,
      text: `${arrival ? "One watch got it, and for another it was not" : "Not"} ${stop.step}. ${stop.text}`,
    };
  if (arrival) return { ...arrival, text: `It arrived. ${arrival.text}` };
  const waiting = findingsIn(sections).find(({ step, status }) => status === "hint" && step !== "matched");
  return hint(waiting?.step ?? "all", `Nothing is broken. ${waiting?.text ?? ""}`.trim(), waiting?.remedy);
}
