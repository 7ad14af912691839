// What the overview's verdict rests on. A hint there may heal by itself, or was the operator's own wish.
import type { Core } from "../../core.ts";
import { DAY, MINUTE } from "../../runtime/clock.ts";
import { countRedeliverable } from "../deliveries.ts";
import { counted, hint, problem, softened, when } from "../finding.ts";
import { type Concern, flowFindings } from "../flow.ts";
import { type Health, RECENT_CALLS } from "../health.ts";
import { SUBSCRIBE_AGAIN } from "../remedies.ts";
import { configDrift } from "../running-config.ts";
import { failedSubscribeFinding, failedSubscribes } from "../subscriptions.ts";
import { waitingWrites } from "../waiting-writes.ts";
import type { CheckResult } from "./live-check.ts";

/** A wait that is longer than this is more than the first retries. */
const LONG_WAIT_MS = 15 * MINUTE;

export type ConcernParts = Pick<Core, "settings" | "store" | "approvals" | "accounts">;

/** What the overview has read for its other cards. */
type Readings = Health & { check: CheckResult; lostToday: number; now: number };

/** Problems come first. None means that all is well. */
export async function findConcerns(parts: ConcernParts, readings: Readings): Promise<Concern[]> {
  const { check, events, now } = readings;
  const concerns = [
    ...ofCheck(check),
    ...events.flatMap((event) => [...typeConcerns(event, now)]),
    ...ofLosses(readings, await countRedeliverable(parts.store, {}, now)),
    ...ofWebhooks(parts, readings),
    ...ofAgents(parts, readings),
    ...configDrift(parts.settings.dataDir),
  ];
  // Event types that share a hook say the same of it.
  const distinct = [...new Map(concerns.map((one) => [one.text, one])).values()];
  return distinct.sort((a, b) => Number(b.status === "problem") - Number(a.status === "problem"));
}

// A host that is down fails everything in the same words, which are said once.
function* ofCheck({ sections, isRunning }: CheckResult): Iterable<Concern> {
  const problems = sections.flatMap(({ title, findings }) =>
    findings.filter(({ status }) => status === "problem").map((finding) => ({ ...finding, title })),
  );
  for (const first of problems) {
    const alike = problems.filter(({ text }) => text === first.text);
    const what = first.title === "Access" ? `Access query ${first.step}` : first.title;
    const others = alike.length > 1 ? ` (and ${alike.length - 1} more)` : "";
    if (first === alike[0]) yield { ...first, text: `${what}${others}: ${first.text}` };
  }
  if (isRunning) yield hint("check", "The check is still waiting for the app.", "Reload in a moment.");
}

export function* typeConcerns(health: Health["events"][number], now: number): Iterable<Concern> {
  const { name: event, live, lapsedAt } = health;
  for (const finding of flowFindings(health, now))
    if (finding.status !== "ok")
      yield finding.label === "paused" || finding.label === "starting" ? softened(finding) : finding;
  if (live > 0 || lapsedAt === null) return;
  const text = `No webhook for ${event} is left. A lease ran out ${when(lapsedAt, now)}.`;
  yield { ...hint("lease", text, SUBSCRIBE_AGAIN), rows: ["subscriptions", { event, state: "lapsed" }] };
}

function* ofLosses({ lostToday, now }: Readings, redeliverable: number): Iterable<Concern> {
  if (redeliverable > 0) {
    const text = `${counted(redeliverable, "lost event")} can be redelivered.`;
    // An older loss is only a hint: it cannot be dismissed, and a verdict that stays red would hide the next fault.
    const finding = (lostToday > 0 ? problem : hint)("lost", text, "They are not tried again until you do.");
    yield { ...finding, rows: ["deliveries", { state: "lost" }] };
  } else if (lostToday > 0) {
    const text = `${counted(lostToday, "lost event")} in the last 24 hours.`;
    const why = "None can be redelivered, since the subscription has ended or the event has left the log.";
    yield { ...hint("lost", text, why), rows: ["deliveries", { state: "lost", since: now - DAY }] };
  }
}

function* ofWebhooks({ store }: ConcernParts, readings: Readings): Iterable<Concern> {
  const { failing, throttled, waiting, oldestWaitingAt, now } = readings;
  const those = (state: string, text: string): Concern => ({
    ...hint(state, text),
    rows: ["subscriptions", { state }],
  });
  if (failing > 0) yield those("failing", `The last attempt failed for ${counted(failing, "subscription")}.`);
  if (throttled > 0)
    yield those("throttled", `The receiver has asked for a pause for ${counted(throttled, "subscription")}.`);
  if (waiting > 0 && oldestWaitingAt !== null && now - oldestWaitingAt > LONG_WAIT_MS)
    yield those("waiting", `An event from ${when(oldestWaitingAt, now)} is still waiting to be delivered.`);
  const [failed] = failedSubscribes(store, { since: now - DAY });
  if (failed)
    yield {
      ...softened(failedSubscribeFinding(failed, now)),
      rows: ["subscriptions", { event: failed.name }],
    };
}

function* ofAgents(
  { approvals, accounts, settings }: ConcernParts,
  { failedCalls, now }: Readings,
): Iterable<Concern> {
  for (const [tool, count] of failedCalls) {
    const text = `${tool} failed in ${counted(count, "call")} of the last ${RECENT_CALLS.ms / MINUTE} minutes.`;
    yield { ...hint("tool", text), rows: ["calls", { tool, state: "failed", since: now - RECENT_CALLS.ms }] };
  }
  // A write that waits because its tool asks first is for its person to decide, and is not listed.
  for (const finding of waitingWrites(approvals.waiting(), settings.publicUrl, now))
    if (finding.step === "loop") yield { ...finding, rows: ["calls", { state: "waiting" }] };
  const dead = accounts.list().filter((one) => one.state === "refused" && one.suspendedAt === null);
  if (dead.length === 0) return;
  const text = `The token of ${counted(dead.length, "linked account")} no longer works.`;
  const remedy = "Their events wait until they link a new one.";
  yield { ...hint("account", text, remedy), rows: ["people", { state: "linked" }] };
}
