// What the overview's verdict rests on.
import type { Core } from "../../core.ts";
import { DAY, MINUTE } from "../../runtime/clock.ts";
import { countRedeliverable } from "../deliveries.ts";
import { counted, type Finding, hint, problem, softened, when } from "../finding.ts";
import { flowFindings } from "../flow.ts";
import { type Backlog, type EventHealth, failedCalls, RECENT_CALLS } from "../health.ts";
import type { Filter } from "../query.ts";
import { SUBSCRIBE_AGAIN } from "../remedies.ts";
import { configDrift } from "../running-config.ts";
import { failedSubscribeFinding, failedSubscribes } from "../subscriptions.ts";
import { waitingWrites } from "../waiting-writes.ts";
import type { CheckResult } from "./live-check.ts";

/** A wait that is longer than this is more than the first retries. */
const LONG_WAIT_MS = 15 * MINUTE;

type List = "deliveries" | "subscriptions" | "events" | "rejected" | "calls" | "people";
export type ConcernParts = Pick<Core, "settings" | "store" | "approvals" | "accounts">;

/** One reason why not all is well, and the rows that it counts. A hint may heal by itself, or was the operator's wish. */
export type Concern = Finding & { rows?: { list: List; filter: Filter } };

/** What the overview has read for its other cards. */
interface Readings {
  check: CheckResult;
  events: EventHealth[];
  backlog: Backlog;
  lostToday: number;
}

/** Problems come first. None means that all is well. */
export async function findConcerns(parts: ConcernParts, readings: Readings, now: number): Promise<Concern[]> {
  const concerns = [
    ...ofCheck(readings.check),
    ...readings.events.flatMap((event) => [...ofEventType(event, now)]),
    ...ofLosses(readings.lostToday, await countRedeliverable(parts.store, {}, now), now),
    ...ofWebhooks(parts, readings.backlog, now),
    ...ofAgents(parts, now),
    ...configDrift(parts.settings.dataDir),
  ];
  // Event types that share a hook say the same of it.
  const distinct = [...new Map(concerns.map((one) => [one.text, one])).values()];
  return distinct.sort((a, b) => Number(b.status === "problem") - Number(a.status === "problem"));
}

function showing(list: List, filter: Filter, finding: Finding): Concern {
  return { ...finding, rows: { list, filter } };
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

function* ofEventType(health: EventHealth, now: number): Iterable<Concern> {
  const { name: event, sweep, webhooks } = health;
  for (const finding of flowFindings(health, now)) {
    const { step, status } = finding;
    if (step === "row") yield showing("rejected", { event, since: now - DAY }, finding);
    else if (step === "held") yield showing("events", { event, state: "held" }, softened(finding));
    else if (step === "paused" || sweep?.state === "starting") yield softened(finding);
    else if (status !== "ok") yield finding;
  }
  if (webhooks.live > 0 || webhooks.lapsedAt === null) return;
  const text = `No webhook for ${event} is left. A lease ran out ${when(webhooks.lapsedAt, now)}.`;
  yield showing("subscriptions", { event, state: "lapsed" }, hint("lease", text, SUBSCRIBE_AGAIN));
}

function* ofLosses(lostToday: number, redeliverable: number, now: number): Iterable<Concern> {
  if (redeliverable > 0) {
    const text = `${counted(redeliverable, "lost event")} can be redelivered.`;
    // An older loss is only a hint: it cannot be dismissed, and a verdict that stays red would hide the next fault.
    const finding = (lostToday > 0 ? problem : hint)("lost", text, "They are not tried again until you do.");
    yield showing("deliveries", { state: "lost" }, finding);
  } else if (lostToday > 0) {
    const text = `${counted(lostToday, "lost event")} in the last 24 hours.`;
    const why = "None can be redelivered, since the subscription has ended or the event has left the log.";
    yield showing("deliveries", { state: "lost", since: now - DAY }, hint("lost", text, why));
  }
}

function* ofWebhooks({ store }: ConcernParts, backlog: Backlog, now: number): Iterable<Concern> {
  const { failing, throttled, waiting, oldestAt } = backlog;
  const those = (state: string, text: string) => showing("subscriptions", { state }, hint(state, text));
  if (failing > 0) yield those("failing", `The last attempt failed for ${counted(failing, "subscription")}.`);
  if (throttled > 0)
    yield those("throttled", `The receiver has asked for a pause for ${counted(throttled, "subscription")}.`);
  if (waiting > 0 && oldestAt !== null && now - oldestAt > LONG_WAIT_MS)
    yield those("waiting", `An event from ${when(oldestAt, now)} is still waiting to be delivered.`);
  const [failed] = failedSubscribes(store, { since: now - DAY });
  if (failed)
    yield showing("subscriptions", { event: failed.name }, softened(failedSubscribeFinding(failed, now)));
}

function* ofAgents({ store, approvals, accounts, settings }: ConcernParts, now: number): Iterable<Concern> {
  for (const [tool, count] of failedCalls(store, now)) {
    const text = `${tool} failed in ${counted(count, "call")} of the last ${RECENT_CALLS.ms / MINUTE} minutes.`;
    yield showing("calls", { tool, state: "failed", since: now - RECENT_CALLS.ms }, hint("tool", text));
  }
  // A write that waits because its tool asks first is for its person to decide, and is not listed.
  for (const finding of waitingWrites(approvals.waiting(), settings.publicUrl, now))
    if (finding.step === "loop") yield showing("calls", { state: "waiting" }, finding);
  const dead = accounts.list().filter((one) => one.state === "refused" && one.suspendedAt === null);
  if (dead.length === 0) return;
  const text = `The token of ${counted(dead.length, "linked account")} no longer works.`;
  const remedy = "Their events wait until they link a new one.";
  yield showing("people", { state: "linked" }, hint("account", text, remedy));
}
