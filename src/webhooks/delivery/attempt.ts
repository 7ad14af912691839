import { createHmac } from "node:crypto";
import { CLIENT_PROFILES } from "../../feed/client-profiles.ts";
import { type LoggedEvent, toOccurrence } from "../../feed/event.ts";
import { HOUR, MINUTE, SECOND } from "../../runtime/clock.ts";
import { retryAfterMs } from "../../runtime/retry-after.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Failure, Outcome } from "../../store/delivery-states.ts";
import type { ReceiverAnswer } from "../http/exchange.ts";
import type { Pending } from "../subscriptions/outbox.ts";
import type { Status, SubscriptionRecord } from "../subscriptions/subscription.ts";

/** A retry comes up to this share later than the schedule says, so that those of one outage do not come together. */
export const RETRY_SPREAD = 0.1;
/** The longest pause that a receiver can ask for. */
const MAX_RETRY_AFTER_MS = HOUR;
/** After a 429 that names no time, the pause doubles from a second up to this. */
const MAX_BACKOFF_MS = 5 * MINUTE;

/** One thing to send. It is a row of the outbox if `isStored`, and otherwise an event out of the backlog. */
export interface Message extends Pick<Pending, "kind" | "seq" | "messageId" | "body" | "attempts"> {
  isStored: boolean;
}

/** A message that has passed the access check. */
export interface DeliveryAttempt {
  message: Message;
  webhookId: string;
  /** A JSON object, still without its cursor. */
  json: string;
  cursor?: string;
  recordedAt?: number;
}

export interface Verdict {
  outcome: Outcome;
  /** For "failed", until this message is tried again. For "throttled", until any is. */
  waitMs?: number;
}

/** How one attempt ended. */
export interface AttemptResult extends Verdict {
  subscriptionId: string;
  message: Message;
  at: number;
  status: number | null;
  error: Failure | null;
  /** From the event's recording to now. */
  ageMs?: number;
}

/** What tells a subscription's messages apart. It has at most one of each kind that is not an event. */
export function messageKeyOf({ kind, seq }: Pick<Message, "kind" | "seq">): string | number {
  return kind === "event" ? seq : kind;
}

export function firstMessage({ client, messageKey }: SubscriptionRecord, event: LoggedEvent): Message {
  // Unguessable, and yet the same after a crash, with nothing stored. The time tells apart two events that had one
  // `seq`, before and after a restore.
  const messageId = CLIENT_PROFILES[client].randomWebhookIds
    ? `msg_${createHmac("sha256", messageKey).update(`${event.seq} ${event.recordedAt}`).digest("hex").slice(0, 32)}`
    : null;
  return { kind: "event", seq: event.seq, messageId, body: null, attempts: 0, isStored: false };
}

// By object, not by `seq`: the access check may give one reader the same event with other values.
const serialised = new WeakMap<LoggedEvent, string>();

/** An event's body, which is made once for all the subscriptions that get it. */
export function jsonOf(kind: EventKind, event: LoggedEvent): string {
  const json = serialised.get(event) ?? JSON.stringify(toOccurrence(kind, event));
  serialised.set(event, json);
  return json;
}

export function bodyOf({ json, cursor }: DeliveryAttempt): string {
  return cursor ? `${json.slice(0, -1)},"cursor":"${cursor}"}` : json;
}

/** What an answer means. `retrySeconds` is the schedule's next wait, if it has one left. */
export function verdictOn(
  { status, failure, retryAfter }: ReceiverAnswer,
  { retrySeconds, throttledInARow, now }: { retrySeconds?: number; throttledInARow: number; now: number },
): Verdict {
  if (!failure) return { outcome: "delivered" };
  if (status === 410 || status === 413) return { outcome: "declined" };
  const askedMs = status === 429 || status === 503 ? retryAfterMs(retryAfter, now) : undefined;
  if (askedMs !== undefined)
    return { outcome: "throttled", waitMs: Math.min(Math.max(askedMs, SECOND), MAX_RETRY_AFTER_MS) };
  if (status === 429)
    return { outcome: "throttled", waitMs: spread(Math.min(SECOND * 2 ** throttledInARow, MAX_BACKOFF_MS)) };
  if (retrySeconds === undefined) return { outcome: "gave_up" };
  return { outcome: "failed", waitMs: spread(retrySeconds * SECOND) };
}

/** A subscription's status once these results are written. */
export function statusAfter(before: Status, results: AttemptResult[]): Status {
  let { lastDeliveryAt, lastError, failedSince, missedAt, throttledAt, throttledUntil } = before;
  for (const { message, outcome, at, error, waitMs = 0 } of results) {
    // A pause that seems to be still to come is from before the clock was set back.
    if (at < (throttledAt ?? at)) [throttledAt, throttledUntil] = [null, null];
    if (outcome === "delivered" && message.kind === "event") lastDeliveryAt = at;
    if (outcome === "delivered") [lastError, failedSince] = [null, null];
    else if (outcome === "throttled") [throttledAt, throttledUntil] = [at, Math.ceil(at + waitMs)];
    else if (error) [lastError, failedSince] = [error, failedSince ?? at];
    if ((outcome === "gave_up" || outcome === "expired") && message.kind !== "test") missedAt = at;
  }
  return { lastDeliveryAt, lastError, failedSince, missedAt, throttledAt, throttledUntil };
}

function spread(ms: number): number {
  return ms * (1 + Math.random() * RETRY_SPREAD);
}
