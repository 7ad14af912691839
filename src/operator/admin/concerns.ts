import type { Core } from "../../core.ts";
import { DAY, MINUTE } from "../../runtime/clock.ts";
import { counted, when } from "../finding.ts";
import { holdInWords } from "../floods.ts";
import { type EventHealth, type Health, RECENT_CALLS } from "../health.ts";
import { configDrift } from "../running-config.ts";
import { waitingWrites } from "../waiting-writes.ts";
import { countRedeliverable } from "./deliveries.ts";
import type { CheckResult } from "./live-check.ts";
import { type Filter, findFailedSubscribes } from "./records.ts";

/** A wait that is longer than this is more than the first retries. */
const LONG_WAIT_MS = 15 * MINUTE;

/** One reason why not all is well. A "problem" loses or stops events. A "hint" may heal, or was asked for. */
export interface Concern {
  status: "problem" | "hint";
  text: string;
  remedy?: string;
  /** The rows that it counts. */
  rows?: { list: "deliveries" | "subscriptions" | "events" | "misfits" | "calls" | "people"; filter: Filter };
}

/** Everything that the overview's verdict rests on, gravest first. None means that all is well. */
export async function findConcerns(
  core: Core,
  health: Health,
  { check, lost }: { check: CheckResult; lost: number },
): Promise<Concern[]> {
  const now = core.clock.now();
  const since = now - DAY;
  const concerns = [
    ...ofCheck(check),
    ...health.events().flatMap((event) => [...ofEventType(event, now)]),
    ...ofLosses(lost, await countRedeliverable(core.store, { since }, now), since),
    ...ofBacklog(health, now),
    ...ofFailedSubscribes((await findFailedSubscribes(core, { since })).items),
    ...ofCalls(health, now),
    ...ofLoops(core, now),
    ...ofAccounts(core),
    ...configDrift(core.settings.dataDir).map(
      ({ text, remedy }): Concern => ({ status: "hint", text, remedy }),
    ),
  ];
  return concerns.sort((a, b) => Number(b.status === "problem") - Number(a.status === "problem"));
}

// A host that is down fails everything in the same words, which are said once.
function* ofCheck({ sections, isRunning }: CheckResult): Iterable<Concern> {
  const problems = sections.flatMap(({ title, findings }) =>
    findings
      .filter(({ status }) => status === "problem")
      .map(({ step, text, remedy }) => ({
        what: title === "Access" ? `Access query ${step}` : title,
        text,
        remedy,
      })),
  );
  for (const text of new Set(problems.map((problem) => problem.text))) {
    const alike = problems.filter((problem) => problem.text === text);
    const others = alike.length > 1 ? ` (and ${alike.length - 1} more)` : "";
    yield { status: "problem", text: `${alike[0]?.what}${others}: ${text}`, remedy: alike[0]?.remedy };
  }
  if (isRunning)
    yield { status: "hint", text: "The check is still waiting for the app.", remedy: "Reload in a moment." };
}

function* ofEventType(event: EventHealth, now: number): Iterable<Concern> {
  const { name, state, error, sweptAt, lastEventAt, invalidRows, lastInvalidRow, pausedAt, hold } = event;
  const last = sweptAt === null ? "It has never worked." : `It last worked ${when(sweptAt, now)}.`;
  if (state === "failing")
    yield { status: "problem", text: `Looking for ${name} fails: ${error}`, remedy: last };
  if (state === "stalled")
    yield {
      status: "problem",
      text: `Looking for ${name} has stalled.`,
      remedy: `${last} The app's database may hang, or this server's disk may be full.`,
    };
  if (state === "starting") yield { status: "hint", text: `The first look for ${name} has not finished.` };
  if (invalidRows > 0 && lastInvalidRow)
    yield {
      // Once a later row has become an event, the type as a whole works.
      status: lastInvalidRow.foundAt >= (lastEventAt ?? 0) ? "problem" : "hint",
      text: `${counted(invalidRows, "row")} could not become ${name}, and went to nobody: ${lastInvalidRow.reason}`,
      rows: { list: "misfits", filter: { event: name, since: now - DAY } },
    };
  if (pausedAt !== undefined)
    yield {
      status: "hint",
      text: `${name} was paused ${when(pausedAt, now)}.`,
      remedy: "Its events reach nobody until it is released.",
    };
  if (hold)
    yield {
      status: "hint",
      text: `${name} has ${counted(hold.count, "event")} held, the first ${when(hold.since, now)}: ${holdInWords(hold)}.`,
      remedy: "Release or discard them.",
      rows: { list: "events", filter: { event: name, state: "held" } },
    };
}

function* ofLosses(lost: number, redeliverable: number, since: number): Iterable<Concern> {
  if (lost > 0)
    yield {
      status: redeliverable > 0 ? "problem" : "hint",
      text: `${counted(lost, "lost event")} in the last 24 hours.`,
      remedy:
        redeliverable > 0
          ? "They are not tried again until you redeliver them."
          : "None can be redelivered, since the subscription has ended or the event has left the log.",
      rows: { list: "deliveries", filter: { state: "lost", since } },
    };
}

function* ofBacklog(health: Health, now: number): Iterable<Concern> {
  const { failingSubscriptions, waiting, oldestAt } = health.backlog();
  if (failingSubscriptions > 0)
    yield {
      status: "hint",
      text: `The last attempt failed for ${counted(failingSubscriptions, "subscription")}.`,
      rows: { list: "subscriptions", filter: { state: "failing" } },
    };
  if (waiting > 0 && oldestAt !== null && now - oldestAt > LONG_WAIT_MS)
    yield {
      status: "hint",
      text: `An event that was recorded ${when(oldestAt, now)} is still waiting to be delivered.`,
      rows: { list: "subscriptions", filter: { state: "waiting" } },
    };
}

function* ofFailedSubscribes([refused]: {
  name: string;
  origin: string;
  reason: string;
}[]): Iterable<Concern> {
  if (refused)
    yield {
      status: "hint",
      text: `A client could not subscribe to ${refused.name} at ${refused.origin}: ${failureInWords(refused.reason)}.`,
      rows: { list: "subscriptions", filter: { event: refused.name } },
    };
}

function* ofCalls(health: Health, now: number): Iterable<Concern> {
  for (const [tool, count] of health.failedCalls())
    yield {
      status: "hint",
      text: `${tool} failed in ${counted(count, "call")} of the last ${RECENT_CALLS.ms / MINUTE} minutes.`,
      rows: { list: "calls", filter: { tool, state: "failed", since: now - RECENT_CALLS.ms } },
    };
}

/** A write that asks first is its person's affair, and no concern. */
function ofLoops({ approvals, settings }: Core, now: number): Concern[] {
  const stopped = approvals.waiting().filter(({ why }) => why === "turns");
  const rows = { list: "calls", filter: { state: "waiting" } } as const;
  return waitingWrites(stopped, settings.publicUrl, now).map(({ text, remedy }) => ({
    status: "hint",
    text,
    remedy,
    rows,
  }));
}

function* ofAccounts({ accounts }: Core): Iterable<Concern> {
  const dead = accounts
    .list()
    .filter(({ state, suspendedAt }) => state === "refused" && suspendedAt === null);
  if (dead.length > 0)
    yield {
      status: "hint",
      text: `The token of ${counted(dead.length, "linked account")} no longer works.`,
      remedy: "Their events wait until they link a new one.",
      rows: { list: "people", filter: { state: "linked" } },
    };
}

const FAILURES = new Map([
  ["connection_refused", "no connection could be made"],
  ["timeout", "no answer in time"],
  ["tls_error", "bad certificate, or TLS failed"],
  ["http_4xx", "the receiver answered 4xx"],
  ["http_5xx", "the receiver answered 5xx"],
]);

/** Why a request to a receiver failed. */
export function failureInWords(reason: string): string {
  return FAILURES.get(reason) ?? reason.replaceAll("_", " ");
}
