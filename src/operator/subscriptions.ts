// How each subscription stands. `why`, /admin, /connections and /metrics all read it here.
import { sql } from "kysely";
import type { EndReason } from "../store/delivery-states.ts";
import type { Store } from "../store/store.ts";
import { type Finding, problem, when } from "./finding.ts";
import { type Db, equal, type Filter, PAGE_ROWS, select } from "./query.ts";
import { failureInWords, receiverRemedy, SUBSCRIBE_AGAIN } from "./remedies.ts";

/** "throttled" is a receiver that has asked for a pause. */
export type SubscriptionState = "live" | "failing" | "throttled" | "stopped" | EndReason;

export type SubscriptionStanding = ReturnType<typeof subscriptionsOf>[number];
export type FailedSubscribe = ReturnType<typeof failedSubscribes>[number];

/** Every subscription, less its secrets. One whose lease or connection is over counts as ended, also before the server ends it. */
export function standings(db: Db, now: number) {
  const cutOffAt = sql`coalesce(connections.revokedAt, connections.suspendedAt)`;
  const state = sql<SubscriptionState>`CASE
    WHEN endReason = 'unsubscribed' AND EXISTS (SELECT 1 FROM watches WHERE id = subscriptions.id) THEN 'stopped'
    WHEN endReason IS NOT NULL THEN endReason
    WHEN ${cutOffAt} < expiresAt THEN iif(connections.revokedAt, 'revoked', 'left')
    WHEN expiresAt <= ${now} THEN 'lapsed'
    WHEN failedSince IS NOT NULL THEN 'failing'
    WHEN throttledUntil > ${now} THEN 'throttled'
    ELSE 'live' END`;
  const overAt = sql<number | null>`iif(coalesce(endedAt, ${cutOffAt}) IS NULL AND expiresAt > ${now},
    NULL, min(coalesce(endedAt, ${cutOffAt}, expiresAt), expiresAt))`;
  const backlog = sql`json_each(iif(endedAt IS NULL, backlog, '[]'))`;
  const outbox = sql`outbox WHERE subscriptionId = subscriptions.id`;
  // These two count events that have yet to pass the access check, so only the operator may be shown them.
  const waiting = sql<number>`(SELECT count(*) FROM ${outbox}) + (SELECT total(value ->> 'count') FROM ${backlog})`;
  const oldestOwed = sql<number | null>`(SELECT min(seq) FROM (
    SELECT min(seq) AS seq FROM ${outbox} AND kind = 'event' UNION ALL SELECT (value ->> 'after') + 1 FROM ${backlog}))`;
  return db
    .selectFrom("subscriptions")
    .leftJoin("connections", "connections.id", "connectionId")
    .select(["subscriptions.id", "subscriptions.subject", "subscriptions.createdAt", "connectionId", "url"])
    .select(["name", "arguments", "expiresAt", "startedAfter", "liveAfter", "backlog", "revokedAt"])
    .select(["lastDeliveryAt", "lastError", "throttledUntil"])
    .select([state.as("state"), overAt.as("overAt"), waiting.as("waiting"), oldestOwed.as("oldestOwed")]);
}

type Totals = Record<"live" | "waiting" | "failing" | "throttled", number> &
  Record<"oldestOwed" | "lapsedAt", number | null> & { name: string };

/** A row for each event type that has subscriptions. `lapsedAt` is when a live connection's lease last ran out. */
export function webhookTotals(store: Store, now: number): Totals[] {
  const totals = (db: Db) => sql<Totals>`
    SELECT name, total(overAt IS NULL) AS live, total(waiting) AS waiting, min(oldestOwed) AS oldestOwed,
      total(state = 'failing') AS failing, total(state = 'throttled') AS throttled,
      max(overAt) FILTER (WHERE state = 'lapsed' AND revokedAt IS NULL) AS lapsedAt
    FROM ${standings(db, now)} GROUP BY name`;
  return select(store, totals);
}

/** One connection's, oldest first. */
export function subscriptionsOf(store: Store, connectionId: string, now: number) {
  return select(store, (db) =>
    standings(db, now).where(equal({ connectionId })).orderBy("subscriptions.createdAt"),
  );
}

/** Each live connection's last try to subscribe to a type, where the receiver did not confirm it. Newest first. */
export function failedSubscribes(store: Store, { id, subject, event, since = 0 }: Filter) {
  return select(store, (db) =>
    db
      .selectFrom("failedVerifications")
      .innerJoin("connections", "connections.id", "connectionId")
      .select(["subject", "name", "origin", "reason", "at"])
      .where("revokedAt", "is", null)
      .where("at", ">", since)
      .where(equal({ id, subject, name: event }))
      .orderBy("at", "desc")
      .limit(PAGE_ROWS),
  );
}

export function failedSubscribeFinding({ name, origin, reason, at }: FailedSubscribe, now: number): Finding {
  const text = `A client could not subscribe to ${name} at ${origin}: ${failureInWords(reason)}, ${when(at, now)}.`;
  return problem("verified", text, `${receiverRemedy(reason)} ${SUBSCRIBE_AGAIN}`);
}
