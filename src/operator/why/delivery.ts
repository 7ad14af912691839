import type { Caller } from "../../feed/caller.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { Refusal } from "../../feed/refusal.ts";
import { matches, type Watch } from "../../feed/watch.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { SubscriptionRecord } from "../../webhooks/subscriptions/subscription.ts";
import { clipped, counted, type Finding, hint, needsInWords, ok, problem, when } from "../finding.ts";
import { type Attempt, PAGE_ROWS } from "../listings.ts";
import type { Evidence } from "./evidence.ts";
import { remedyFor } from "./remedies.ts";

const SHOWN_ATTEMPTS = 5;
const GRANT = "If they should see it, give them access in the host app, or mend the scope's query.";

/**
 * From the log to one subscription's receiver. An event that is withheld at its first check leaves no record, so
 * the recent ones are put to the feed again.
 */
export async function* deliveryLinks(
  evidence: Evidence,
  subscription: SubscriptionRecord,
  caller: Caller,
  recent: LoggedEvent[],
): AsyncIterable<Finding> {
  const { core, inquiry, now, listings, health } = evidence;
  const { id, name, liveAfter, createdAt } = subscription;
  const watch = await core.feed
    .watchOf(inquiry, caller, { name, arguments: JSON.parse(subscription.arguments) }, { starting: false })
    .catch(orRefusal);
  if (watch instanceof Refusal)
    return yield problem(
      "filter",
      `Its arguments do not fit the config: ${watch.message}.`,
      "Restart the server, and have the client subscribe again.",
    );

  const attempts = listings.attempts(undefined, id).items.filter(({ at }) => at >= createdAt);
  const queue = evidence.queueOf(subscription);
  // Where deliveries are stuck, a quiet spell in the log is not the cause.
  const quiet = queue.count > 0 || subscription.lastError !== null ? hint : problem;
  const since = recent.filter(({ seq }) => seq > liveAfter);
  const matching = since.filter((event) => matches(watch, caller.subject, event));
  const admitted = await core.feed.preview(inquiry, caller, watch, matching);
  const [latest] = admitted;

  if (since.length === 0) {
    const remedy = watch.kind.detect
      ? 'Make the change in the host app. If you did, the query does not return it: "wakeline check" shows its rows.'
      : "The app must push it, through /ingest or emit().";
    const text = `The log holds no such event from after the subscription began, ${when(createdAt, now)}.`;
    yield (attempts.length > 0 ? hint : quiet)("recorded", text, remedy);
  } else {
    yield filterLink(subscription, since, matching, quiet);
    if (matching.length > 0) yield scopeLink(watch, matching, admitted);
  }

  if (
    latest &&
    queue.count === 0 &&
    latest.seq <= health.queuedThrough() &&
    !wasTried(latest, attempts, subscription)
  ) {
    const wasDiscarded = latest.seq <= (core.pauses.lastDiscard(name)?.throughSeq ?? 0);
    const text = `They may see ${latest.id} now, but could not when it was recorded, ${when(latest.recordedAt, now)}.`;
    if (wasDiscarded)
      yield problem(
        "discarded",
        `${latest.id} was discarded before it was sent.`,
        "The next event will be sent.",
      );
    else
      yield problem(
        "scope",
        text,
        "Access gained later brings a webhook no history. The next event will be sent.",
      );
  }
  yield* attemptLinks(attempts, now);
  if (queue.dueAt !== null) {
    const dueAt = Math.max(queue.dueAt, subscription.throttledUntil ?? 0);
    let next = dueAt > now ? `The next retry is ${when(dueAt, now)}.` : "The next attempt is due now.";
    if (core.pauses.isPaused(name)) next = "None is sent while the event is paused.";
    yield hint("retry", `${counted(queue.count, "message")} waiting. ${next}`);
  }
}

/** What a client that polls or streams with no filter would be given. */
export async function pollingLinks(
  { core, inquiry }: Evidence,
  { name }: EventKind,
  caller: Caller,
  recent: LoggedEvent[],
): Promise<Finding[]> {
  if (recent.length === 0) return [hint("recorded", "The log holds no such event.")];
  const watch = await core.feed.watchOf(inquiry, caller, { name }, { starting: false });
  const matching = recent.filter((event) => matches(watch, caller.subject, event));
  return matching.length > 0
    ? [scopeLink(watch, matching, await core.feed.preview(inquiry, caller, watch, matching))]
    : [];
}

/** Yes also where the attempts at hand do not reach back far enough to say no. */
function wasTried(
  { seq, recordedAt }: LoggedEvent,
  attempts: Attempt[],
  { lastDeliveryAt }: SubscriptionRecord,
): boolean {
  const oldest = attempts.at(-1);
  if (!oldest) return (lastDeliveryAt ?? 0) >= recordedAt;
  return (
    attempts.some((attempt) => attempt.seq >= seq) ||
    (attempts.length === PAGE_ROWS && oldest.at >= recordedAt)
  );
}

function filterLink(
  subscription: SubscriptionRecord,
  since: LoggedEvent[],
  matching: LoggedEvent[],
  quiet: typeof problem,
): Finding {
  const [latest] = since as [LoggedEvent];
  if (subscription.arguments === "{}" && matching[0] === latest) return ok("filter", "It has none.");
  const text = `Its arguments, ${clipped(subscription.arguments)}, match ${matching.length} of the last ${counted(since.length, "event")}.`;
  if (matching[0] === latest) return ok("filter", text);
  const addressee = latest.addressee === null ? "" : `, is addressed to ${latest.addressee} and`;
  const missed = `${text} The latest${addressee} does not match: ${clipped(JSON.stringify(latest.data))}`;
  return matching.length > 0
    ? hint("filter", missed)
    : quiet("filter", missed, "Have the client subscribe with other arguments, or with none.");
}

function scopeLink({ kind }: Watch, matching: LoggedEvent[], admitted: LoggedEvent[]): Finding {
  const [latest] = matching as [LoggedEvent];
  const text = `They may see ${admitted.length} of ${counted(matching.length, "matching event")}.`;
  if (admitted[0] === latest) return ok("scope", text);
  const withheld = `${text} The latest is withheld: it needs ${needsInWords(kind, latest).join(" and ")}, and also the scope that its row is in now.`;
  return (admitted.length > 0 ? hint : problem)("scope", withheld, GRANT);
}

function* attemptLinks(attempts: Attempt[], now: number): Iterable<Finding> {
  const [last] = attempts;
  if (!last) return;
  const answerOf = ({ status, error, outcome }: Attempt): string =>
    status ? `HTTP ${status}` : (error ?? outcome);
  const earlier = attempts.slice(1, SHOWN_ATTEMPTS).map(answerOf).join(", ");
  const text = `The last attempt, ${when(last.at, now)}: ${answerOf(last)}.${earlier && ` Before it: ${earlier}.`}`;
  const resend = "/admin/deliveries can send it again.";
  const remedies: Record<Attempt["outcome"], string | undefined> = {
    delivered: undefined,
    failed: remedyFor(last.error),
    throttled:
      "The receiver asked for a pause. Nothing is lost, and no retry is used up. If it goes on, look at its rate limit.",
    gave_up: `${remedyFor(last.error)} No retries are left; ${resend}`,
    declined: `After a 410 or 413 an event is not tried again; ${resend}`,
    refused: `Access was lost before it could be sent. ${GRANT}`,
    expired:
      "The event passed retentionDays before it could be sent, or the app's API left its check unanswered for an hour.",
  };
  const remedy = remedies[last.outcome];
  yield remedy
    ? problem("attempts", text, remedy)
    : ok("attempts", `${text} The receiver took it, so the rest is on the client's side.`);
}

function orRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  throw error;
}
