// The delivery log has a row for each attempt, and an operator asks about deliveries: one event, to one subscription.
// One attempt stands for each delivery: its first that succeeded, or else its latest. That row alone has a `state`, so
// counting states counts events, and a filter by state lists just the rows that were counted.
//
// Example: an event fails twice, is given up, and is then redelivered. Of its four rows the last is "delivered". The
// others have no state, and are marked as settled. Before the redelivery, the third was "lost".
import { type InferResult, type SqlBool, sql } from "kysely";
import { HOUR } from "../runtime/clock.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { eventHasId, itemOf } from "./events.ts";
import { type Db, equal, type Filter, findPage, scan, select } from "./query.ts";
import { standings } from "./subscriptions.ts";

export const HOURS = 24;

/** "refused" means that the access check failed. "cancelled" is a retry whose subscription ended, or that was discarded. */
export type DeliveryState = "delivered" | "retrying" | "lost" | "refused" | "cancelled";

export type Hour = { startsAt: number } & Record<DeliveryState, number>;

const otherAttempts = sql`SELECT 1 FROM attempts AS other INDEXED BY attemptsByEvent
  WHERE other.seq = attempts.seq AND other.subscriptionId = attempts.subscriptionId`;
const wasEverDelivered = sql<SqlBool>`EXISTS (${otherAttempts} AND other.outcome = 'delivered')`;

const state = sql<DeliveryState | null>`CASE
  WHEN attempts.kind != 'event' THEN NULL
  WHEN attempts.outcome = 'delivered'
    THEN iif(EXISTS (${otherAttempts} AND other.id < attempts.id AND other.outcome = 'delivered'), NULL, 'delivered')
  WHEN EXISTS (${otherAttempts} AND other.id > attempts.id) OR ${wasEverDelivered} THEN NULL
  WHEN EXISTS (SELECT 1 FROM outbox WHERE subscriptionId = attempts.subscriptionId AND kind = 'event' AND seq = attempts.seq)
    OR EXISTS (SELECT 1 FROM subscriptions AS own, json_each(own.backlog) WHERE own.id = attempts.subscriptionId
      AND own.endedAt IS NULL AND attempts.seq BETWEEN (value ->> 'after') + 1 AND value ->> 'through') THEN 'retrying'
  WHEN attempts.outcome = 'refused' OR attempts.outcome = 'throttled' AND EXISTS (SELECT 1 FROM subscriptions AS own
    JOIN withheld USING (connectionId) WHERE own.id = attempts.subscriptionId AND seq = attempts.seq) THEN 'refused'
  WHEN attempts.outcome IN ('failed', 'throttled') THEN 'cancelled'
  ELSE 'lost' END`;

const isLive = (db: Db, now: number) =>
  sql<SqlBool>`EXISTS (SELECT 1 FROM ${standings(db, now)} AS own WHERE own.id = attempts.subscriptionId AND overAt IS NULL)`;

/** `filter.id` is that of an event, a test, an item or a subscription. */
function matching(db: Db, filter: Filter) {
  const { id, since = 0 } = filter;
  let query = db
    .selectFrom("attempts")
    // Events come first, so that a search for an id looks up only the subscriptions of what it finds.
    .leftJoin("events", "events.seq", "attempts.seq")
    .leftJoin("subscriptions", "subscriptions.id", "attempts.subscriptionId")
    .where("attempts.at", ">", since)
    .where(equal({ "subscriptions.subject": filter.subject, "subscriptions.name": filter.event }));
  if (id)
    query = query.where(
      sql<SqlBool>`(${id} IN (attempts.subscriptionId, attempts.testId) OR ${eventHasId(id)})`,
    );
  if (filter.state === undefined) return query;
  // Nearly every row is a success. With the outcome as a literal, SQLite finds the others by their partial index.
  return query
    .where("attempts.outcome", filter.state === "delivered" ? "=" : "!=", sql.lit("delivered"))
    .where(sql<SqlBool>`${state} = ${filter.state}`);
}

/** The attempts that stand for deliveries. */
function deliveries(db: Db) {
  return db.selectFrom("attempts").selectAll().select(state.$notNull().as("state"));
}

export type Delivery = InferResult<ReturnType<typeof deliveries>>[number];
export type FindDelivery = ReturnType<typeof prepareFindDelivery>;

/** The statement that finds one event's delivery to one subscription. */
export function prepareFindDelivery(store: Store) {
  return store.prepare((db, p: Params<{ id: string; seq: number }>) =>
    deliveries(db).where(sql<SqlBool>`subscriptionId = ${p.id} AND seq = ${p.seq} AND state IS NOT NULL`),
  );
}

/** A subscription's latest delivery that is being retried, and its latest that was lost, each with how many there are. */
export function undelivered(store: Store, id: string) {
  return select(store, (db) =>
    deliveries(db)
      .select([db.fn.countAll<number>().as("count"), db.fn.max("id").as("id")])
      .where(
        sql<SqlBool>`subscriptionId = ${id} AND outcome != 'delivered' AND state IN ('retrying', 'lost')`,
      )
      .groupBy("state")
      .orderBy("state", "desc"),
  );
}

/** A callback's path is a secret, so only its origin is given. */
export async function findAttempts(store: Store, filter: Filter, now: number) {
  const { items, older } = await findPage(store, "attempts", filter, (db) =>
    matching(db, filter)
      .selectAll("attempts")
      .select(["subscriptions.subject", "subscriptions.name", "subscriptions.url"])
      .select(["events.id as eventId", "events.rowKey", "events.data", state.as("state")])
      .select(sql<number>`attempts.kind = 'event' AND ${wasEverDelivered}`.as("isSettled"))
      .select(isLive(db, now).$castTo<number>().as("isLive")),
  );
  const attempts = items.map(({ url, rowKey, data, ...attempt }) => ({
    ...attempt,
    origin: url && new URL(url).origin,
    item: data === null ? undefined : itemOf(rowKey, JSON.parse(data)),
  }));
  return { items: attempts, older };
}

/** The lost deliveries that can still be made: their event is in the log, and their subscription is live. */
export function findRedeliverable(store: Store, filter: Filter, now: number) {
  return scan(store, "attempts", (db) =>
    matching(db, { ...filter, state: "lost" })
      .select(["attempts.subscriptionId", "attempts.seq"])
      .whereRef("events.name", "=", "subscriptions.name")
      .where(isLive(db, now)),
  );
}

export async function countRedeliverable(store: Store, filter: Filter, now: number): Promise<number> {
  let count = 0;
  for await (const found of findRedeliverable(store, filter, now)) count += found.length;
  return count;
}

/** The deliveries of the 24 hours that end `now`, oldest hour first. */
export async function lastDay(store: Store, now: number): Promise<Hour[]> {
  const since = now - HOURS * HOUR;
  const hours = Array.from({ length: HOURS }, (_, index) => ({
    startsAt: since + index * HOUR,
    ...{ delivered: 0, retrying: 0, lost: 0, refused: 0, cancelled: 0 },
  }));
  const hourIndex = sql<number>`min(CAST((at - ${since}) / ${HOUR} AS INTEGER), ${HOURS - 1})`;
  const tallies = scan(store, "attempts", (db) =>
    db
      .selectFrom("attempts")
      .select([hourIndex.as("index"), state.as("state"), db.fn.countAll<number>().as("count")])
      .where("at", ">", since)
      .groupBy(["index", "state"]),
  );
  for await (const found of tallies) {
    // Attempts are in the order of time, so the spans below an empty one are older still.
    if (found.length === 0) break;
    for (const { index, state, count } of found) if (state) (hours[index] as Hour)[state] += count;
  }
  return hours;
}
