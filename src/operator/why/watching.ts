import { type Caller, mayCall } from "../../feed/caller.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { EndReason } from "../../store/migrations/004-webhooks.ts";
import type { SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { counted, type Finding, hint, ok, problem, when } from "../finding.ts";
import { holdInWords } from "../floods.ts";
import type { Evidence } from "./evidence.ts";
import { remedyFor } from "./remedies.ts";

const AGAIN = "Have the client subscribe again.";

const ENDS: Record<EndReason, string> = {
  lapsed: "its lease ran out, because the client did not refresh it",
  unsubscribed: "the client unsubscribed",
  replaced: "the client replaced it",
  revoked: "its connection was ended",
  left: "the host said that they had left",
  tool_removed: "its connection lost the tool that reads the event",
  event_removed: "the event was taken out of the config",
  schema_changed: "the event's payload or filters changed",
};

/** Adds the links "tool" and "offered", and returns the connections to which the event is offered. */
export async function offerLinks(
  { core, inquiry }: Evidence,
  kind: EventKind,
  callers: Caller[],
  findings: Finding[],
): Promise<Caller[]> {
  const standings = await Promise.all(callers.map((caller) => core.feed.standing(inquiry, caller, kind)));
  const offered = callers.filter((_, index) => standings[index] === "good");
  if (!callers.some((caller) => mayCall(caller, kind.tool))) {
    const remedy = `Have them connect again and allow ${kind.tool}, or make a key that includes it.`;
    findings.push(
      problem("tool", `No connection in use may call ${kind.tool}, which this event needs.`, remedy),
    );
    return offered;
  }
  findings.push(
    ok("tool", `They may call ${kind.tool}.`),
    offered.length > 0
      ? ok("offered", "The event is offered to them.")
      : problem(
          "offered",
          `The "offeredIf" of ${kind.name} or of ${kind.tool} says no for them.`,
          "Give them what it asks for in the host app, or change it.",
        ),
  );
  return offered;
}

/** Adds the links "subscribed", "verified" and "lease", and returns the live subscriptions. */
export function subscriptionLinks(
  evidence: Evidence,
  { name }: EventKind,
  callers: Caller[],
  findings: Finding[],
): { subscription: SubscriptionRecord; caller: Caller }[] {
  const { now } = evidence;
  const callerOf = (record: { name: string; connectionId: string }): Caller | undefined =>
    callers.find(({ connectionId }) => record.name === name && record.connectionId === connectionId);
  const made = evidence.subscriptions.filter((record) => record.name === name);
  const failure = evidence.failedVerifications.findLast(callerOf);
  const live = made.filter((record) => record.endedAt === null && record.expiresAt > now && callerOf(record));
  const last = live.at(-1) ?? made.at(-1);

  if (!failure && (!last || last.endReason === "unsubscribed")) {
    const remedy = "If the client takes webhooks, have them ask their assistant to watch for this event.";
    findings.push(
      last
        ? problem("subscribed", `The client unsubscribed ${when(last.endedAt ?? now, now)}.`, remedy)
        : hint(
            "subscribed",
            "No webhook subscription was made. A poll or a stream needs none, and leaves no record.",
            remedy,
          ),
    );
    return [];
  }
  findings.push(ok("subscribed", "A client asked for a webhook."));

  if (failure) {
    const text = `${failure.origin} failed verification ${when(failure.at, now)}: ${failure.reason}.`;
    const isDecisive = live.length === 0 && failure.at >= (last?.createdAt ?? 0);
    findings.push((isDecisive ? problem : hint)("verified", text, `${remedyFor(failure.reason)} ${AGAIN}`));
    if (isDecisive) return [];
  } else findings.push(ok("verified", "Its receiver answered the challenge."));

  if (last && live.length === 0) {
    const text = `The subscription ended ${when(Math.min(last.endedAt ?? now, last.expiresAt), now)}: ${ENDS[endReasonOf(evidence, last)]}.`;
    findings.push(problem("lease", text, AGAIN));
    return [];
  }
  const endsAt = Math.min(...live.map(({ expiresAt }) => expiresAt));
  findings.push(
    ok(
      "lease",
      `${counted(live.length, "live subscription")}. The next lease to run out does so ${when(endsAt, now)}.`,
    ),
  );
  return live.map((subscription) => ({ subscription, caller: callerOf(subscription) as Caller }));
}

// The server may not have noticed the end yet.
function endReasonOf({ core, now }: Evidence, record: SubscriptionRecord): EndReason {
  if (record.endReason) return record.endReason;
  if (record.expiresAt <= now) return "lapsed";
  return core.findCaller(record.connectionId) ? "tool_removed" : "revoked";
}

/** Whether the type's events are being kept back from everybody. */
export function* floodLinks({ health, now }: Evidence, kind: EventKind): Iterable<Finding> {
  const { name, pausedAt, hold } = health.ofEvent(kind);
  const remedy = `"wakeline release ${name}" sends them, and "wakeline discard ${name}" drops them.`;
  if (pausedAt !== undefined)
    yield problem(
      "paused",
      `It was paused ${when(pausedAt, now)}. Its events are kept, and reach nobody.`,
      remedy,
    );
  if (hold)
    yield problem(
      "held",
      `${counted(hold.count, "event")} held, the first ${when(hold.since, now)}: ${holdInWords(hold)}.`,
      remedy,
    );
}

/** Whether changes in the host are being turned into events. */
export function* sweepLink({ health, now }: Evidence, kind: EventKind): Iterable<Finding> {
  const { mode, state, sweptAt, error, lastEventAt, lastMisfit } = health.ofEvent(kind);
  const worked = sweptAt === null ? "None has worked yet." : `The last good one was ${when(sweptAt, now)}.`;
  if (mode === "pushed") yield ok("sweep", "This event is pushed, so it needs no sweep.");
  else if (state === "ok") yield ok("sweep", `Sweeps work. ${worked}`);
  else if (state === "failing")
    yield problem(
      "sweep",
      `Sweeps fail: ${error}. ${worked}`,
      'Run "wakeline check", and mend the query or the way to the host.',
    );
  else if (state === "stalled")
    yield problem(
      "sweep",
      `No sweep has ended lately. ${worked}`,
      'If the server runs, the host hangs or the query is very slow: "wakeline check" times it.',
    );
  else
    yield problem(
      "sweep",
      "The first sweep has not ended.",
      "Wait for it. It records a baseline and sends nothing; the server's log shows its progress.",
    );

  if (lastMisfit && lastMisfit.foundAt >= (lastEventAt ?? 0)) {
    const text = `The latest row, found ${when(lastMisfit.foundAt, now)}, could not become an event: ${lastMisfit.reason}.`;
    yield problem("row", text, "Mend the query or the payload's types. /admin/misfits shows the row.");
  }
}
