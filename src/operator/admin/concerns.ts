import type { Core } from "../../core.ts";
import { DAY, MINUTE } from "../../runtime/clock.ts";
import { counted, type Finding, hint, problem, when } from "../finding.ts";
import { flowFindings } from "../flow.ts";
import { type EventHealth, type Health, RECENT_CALLS } from "../health.ts";
import { failureInWords, SUBSCRIBE_AGAIN } from "../remedies.ts";
import { configDrift } from "../running-config.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { countRedeliverable } from "./deliveries.ts";
import type { CheckResult } from "./live-check.ts";
import { type Filter, findFailedSubscribes } from "./records.ts";

/** A wait that is longer than this is more than the first retries. */
const LONG_WAIT_MS = 15 * MINUTE;

type List = "deliveries" | "subscriptions" | "events" | "misfits" | "calls" | "people";

/** One reason why not all is well, and the rows that it counts. A "hint" may heal, or was asked for. */
export type Concern = Finding & { rows?: { list: List; filter: Filter } };

/** Everything that the overview's verdict rests on, gravest first. None means that all is well. */
export async function findConcerns(
  core: Core,
  health: Health,
  { check, lost }: { check: CheckResult; lost: number },
): Promise<Concern[]> {
  const now = core.clock.now();
  const concerns = [
    ...ofCheck(check),
    ...health.events().flatMap((event) => [...ofEventType(event, now)]),
    ...ofLosses(lost, await countRedeliverable(core.store, {}, now), now),
    ...ofWebhooks(health, now),
    ...(await findFailedSubscribes(core, { since: now - DAY })).items.slice(0, 1).map(ofFailedSubscribe),
    ...ofAgents(core, health, now),
    ...configDrift(core.settings.dataDir),
  ];
  // Event types that share a hook say the same of it.
  return [...new Map(concerns.map((one) => [one.text, one])).values()].sort(
    (a, b) => Number(b.status === "problem") - Number(a.status === "problem"),
  );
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
  const { name: event, state, webhooks } = health;
  for (const finding of flowFindings(health, now)) {
    const { step, status, text } = finding;
    if (step === "row") yield showing("misfits", { event, since: now - DAY }, finding);
    else if (step === "held")
      yield showing("events", { event, state: "held" }, hint(step, text, "Release or discard them."));
    else if (step === "paused" || state === "starting") yield hint(step, text);
    else if (status !== "ok") yield finding;
  }
  if (webhooks.live > 0 || webhooks.lapsedAt === null) return;
  const text = `No webhook for ${event} is left. A lease ran out ${when(webhooks.lapsedAt, now)}.`;
  yield showing("subscriptions", { event, state: "lapsed" }, hint("lease", text, SUBSCRIBE_AGAIN));
}

function* ofLosses(lostToday: number, redeliverable: number, now: number): Iterable<Concern> {
  if (redeliverable > 0) {
    const text = `${counted(redeliverable, "lost event")} can be redelivered.`;
    // Nobody can dismiss a loss, and a verdict that stays red for a week hides the next fault.
    const finding = (lostToday > 0 ? problem : hint)("lost", text, "They are not tried again until you do.");
    yield showing("deliveries", { state: "lost" }, finding);
  } else if (lostToday > 0) {
    const text = `${counted(lostToday, "lost event")} in the last 24 hours.`;
    const why = "None can be redelivered, since the subscription has ended or the event has left the log.";
    yield showing("deliveries", { state: "lost", since: now - DAY }, hint("lost", text, why));
  }
}

function* ofWebhooks(health: Health, now: number): Iterable<Concern> {
  const { failing, throttled, waiting, oldestAt } = health.backlog();
  const those = (state: string, text: string): Concern =>
    showing("subscriptions", { state }, hint(state, text));
  if (failing > 0) yield those("failing", `The last attempt failed for ${counted(failing, "subscription")}.`);
  if (throttled > 0)
    yield those("throttled", `The receiver has asked for a pause for ${counted(throttled, "subscription")}.`);
  if (waiting > 0 && oldestAt !== null && now - oldestAt > LONG_WAIT_MS)
    yield those(
      "waiting",
      `An event that was recorded ${when(oldestAt, now)} is still waiting to be delivered.`,
    );
}

function ofFailedSubscribe({ name, origin, reason }: Record<"name" | "origin" | "reason", string>): Concern {
  const text = `A client could not subscribe to ${name} at ${origin}: ${failureInWords(reason)}.`;
  return showing("subscriptions", { event: name }, hint("verified", text));
}

function* ofAgents({ approvals, accounts, settings }: Core, health: Health, now: number): Iterable<Concern> {
  for (const [tool, count] of health.failedCalls()) {
    const text = `${tool} failed in ${counted(count, "call")} of the last ${RECENT_CALLS.ms / MINUTE} minutes.`;
    yield showing("calls", { tool, state: "failed", since: now - RECENT_CALLS.ms }, hint("tool", text));
  }
  // A write that asks first is its person's affair, and no concern.
  for (const finding of waitingWrites(approvals.waiting(), settings.publicUrl, now))
    if (finding.step === "loop") yield showing("calls", { state: "waiting" }, finding);
  const dead = accounts
    .list()
    .filter(({ state, suspendedAt }) => state === "refused" && suspendedAt === null);
  const text = `The token of ${counted(dead.length, "linked account")} no longer works.`;
  if (dead.length > 0)
    yield showing(
      "people",
      { state: "linked" },
      hint("account", text, "Their events wait until they link a new one."),
    );
}
