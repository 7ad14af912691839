// How each subscription stands. `why`, /admin, /connections and /metrics all read it here.
import { type Kysely, sql } from "kysely";
import type { EndReason } from "../store/delivery-states.ts";
import type { Tables } from "../store/migrations/index.ts";
import type { Store } from "../store/store.ts";

/** "throttled" is a receiver that has asked for a pause. */
export type SubscriptionState = "live" | "failing" | "throttled" | "stopped" | EndReason;

export type SubscriptionStanding = ReturnType<typeof subscriptionsOf>[number];

/** Every subscription, less its secrets. An end shows here also before the server has carried it out. */
export function standings(db: Kysely<Tables>, now: number) {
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
  // A backlog has yet to pass the access check, so these two are for the operator's eyes only.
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

/** For each event type that has had a webhook. */
export function webhookTotals(store: Store, now: number) {
  const total = (expression: string) => sql<number>`total(${sql.raw(expression)})`;
  return store
    .prepare((db) =>
      db
        .selectFrom(standings(db, now).as("standings"))
        .select(["name", total("overAt IS NULL").as("live"), total("waiting").as("waiting")])
        .select([total("state = 'failing'").as("failing"), total("state = 'throttled'").as("throttled")])
        .select(sql<number | null>`min(oldestOwed)`.as("oldestOwed"))
        .select(
          sql<number | null>`max(iif(state = 'lapsed' AND revokedAt IS NULL, overAt, NULL))`.as("lapsedAt"),
        )
        .groupBy("name"),
    )
    .all();
}

/** One connection's, oldest first. */
export function subscriptionsOf(store: Store, connectionId: string, now: number) {
  return store
    .prepare((db) =>
      standings(db, now).where("connectionId", "=", connectionId).orderBy("subscriptions.createdAt"),
    )
    .all();
}
