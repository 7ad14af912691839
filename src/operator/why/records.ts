import { type Selectable, sql } from "kysely";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";

export type Attempt = Selectable<Tables["attempts"]>;

type Named = { name: string };
type Item = Named & { rowKey: string };
type Owned = { id: string };

/** The queries that only `why` makes. All of them read. */
export function prepareRecords(store: Store) {
  const heldKey = sql<string>`event ->> 'rowKey'`;
  return {
    issuedToken: store.prepare((db, p: Params<Owned>) =>
      db
        .selectFrom("oauthTokens")
        .select("kind")
        .where("connectionId", "=", p.id)
        .where("kind", "!=", "AuthorizationCode")
        .limit(1),
    ),
    subscriptions: store.prepare((db, p: Params<Owned>) =>
      db.selectFrom("subscriptions").selectAll().where("connectionId", "=", p.id),
    ),
    failedVerification: store.prepare((db, p: Params<Owned & Named>) =>
      db
        .selectFrom("failedVerifications")
        .selectAll()
        .where("connectionId", "=", p.id)
        .where("name", "=", p.name),
    ),
    queuedThrough: store.prepare((db) => db.selectFrom("fanOut").select("throughSeq")),

    /** Newest first, and without their payloads. */
    newestEvents: store.prepare((db, p: Params<Named & { through: number; limit: number }>) =>
      db
        .selectFrom("events")
        .select(["seq", "id", "name", "recordedAt", "scope", "rowKey", "keyedBy", "addressee", "actor"])
        .where("name", "=", p.name)
        .where("seq", "<=", p.through)
        .orderBy("seq", "desc")
        .limit(p.limit),
    ),
    /** By its row's key, by its own id, or by a field of its payload. */
    eventsOfItem: store.prepare(
      (db, p: Params<Item & Owned & { path: string | null; through: number; limit: number }>) =>
        db
          .selectFrom("events")
          .select("seq")
          .where("name", "=", p.name)
          .where("seq", "<=", p.through)
          .where(
            sql<boolean>`(rowKey = ${p.rowKey} OR id = ${p.id}
              OR (rowKey IS NULL AND CAST(data ->> ${p.path} AS TEXT) = ${p.id})
              OR seq IN (SELECT seq FROM foldedRows WHERE name = ${p.name} AND rowKey = ${p.rowKey}))`,
          )
          .orderBy("seq", "desc")
          .limit(p.limit),
    ),
    openFold: store.prepare((db, p: Params<Item>) =>
      db
        .selectFrom("foldedRows")
        .innerJoin("folds", (join) =>
          join
            .onRef("folds.name", "=", "foldedRows.name")
            .onRef("folds.groupKey", "=", "foldedRows.groupKey"),
        )
        .select("endsAt")
        .where("seq", "=", 0)
        .where("folds.name", "=", p.name)
        .where("rowKey", "=", p.rowKey),
    ),
    resting: store.prepare((db, p: Params<Item>) =>
      db
        .selectFrom("restingRows")
        .innerJoin("checkpoints", "checkpoints.id", "typeId")
        .select("since")
        .where("name", "=", p.name)
        .where(sql<boolean>`(key = ${p.rowKey} OR instr(key, rtrim(${p.rowKey}, ']') || ',') = 1)`),
    ),
    heldItem: store.prepare((db, p: Params<Item & Owned & { path: string | null }>) =>
      db
        .selectFrom("heldEvents")
        .innerJoin("heldBatches", "heldBatches.id", "batchId")
        .select(["state", "since"])
        .where("name", "=", p.name)
        .where(
          sql<boolean>`(${heldKey} = ${p.rowKey}
            OR (${heldKey} IS NULL AND CAST(event -> 'data' ->> ${p.path} AS TEXT) = ${p.id}))`,
        )
        .orderBy("heldEvents.id", "desc")
        .limit(1),
    ),
    /** How many held events need each scope, and go to each subject. `to` is the type's column for that. */
    heldByScope: store.prepare((db, p: Params<Named & { to: string | null }>) =>
      db
        .selectFrom("heldEvents")
        .innerJoin("heldBatches", "heldBatches.id", "batchId")
        .select([
          sql<string>`event -> 'scope'`.as("scope"),
          sql<string | null>`event ->> 'addressee'`.as("addressee"),
          sql<string | null>`CAST(event -> 'data' ->> ${p.to} AS TEXT)`.as("to"),
          db.fn.countAll<number>().as("count"),
        ])
        .where("name", "=", p.name)
        .where("state", "=", "held")
        .groupBy(sql`1, 2, 3`),
    ),
    invalidRows: store.prepare((db, p: Params<Named>) =>
      db.selectFrom("misfits").selectAll().where("name", "=", p.name).orderBy("foundAt", "desc"),
    ),

    /** Requests that were really made, newest first. */
    lastPosts: store.prepare((db, p: Params<Owned & { from: number; limit: number }>) =>
      db
        .selectFrom("attempts")
        .selectAll()
        .where("subscriptionId", "=", p.id)
        .where("at", ">=", p.from)
        .where("outcome", "not in", ["refused", "expired"])
        .orderBy("id", "desc")
        .limit(p.limit),
    ),
    /** The last attempt of each event that was never delivered and is no longer owed, newest first. */
    givenUp: store.prepare((db, p: Params<Owned & { from: number }>) => ({
      compile: () =>
        sql<Attempt>`SELECT *, max(id) FROM attempts
          WHERE subscriptionId = ${p.id} AND kind = 'event' AND at >= ${p.from}
            AND seq IN (SELECT seq FROM attempts WHERE subscriptionId = ${p.id} AND outcome IN ('gave_up', 'declined', 'expired'))
            AND seq NOT IN (SELECT seq FROM outbox WHERE subscriptionId = ${p.id})
          GROUP BY seq HAVING total(outcome = 'delivered') = 0 AND outcome <> 'refused' ORDER BY id DESC`.compile(
          db,
        ),
    })),
    lastDelivered: store.prepare((db, p: Params<Owned>) =>
      db
        .selectFrom("attempts")
        .selectAll()
        .where("subscriptionId", "=", p.id)
        .where("kind", "=", "event")
        .where("outcome", "=", "delivered")
        .orderBy("id", "desc")
        .limit(1),
    ),
    /** Newest first. */
    attemptsAt: store.prepare((db, p: Params<Owned & { seq: number }>) =>
      db
        .selectFrom("attempts")
        .selectAll()
        .where("subscriptionId", "=", p.id)
        .where("kind", "=", "event")
        .where("seq", "=", p.seq)
        .orderBy("id", "desc"),
    ),
    oldestAttempt: store.prepare((db) =>
      db.selectFrom("attempts").select(["id", "at"]).orderBy("id").limit(1),
    ),
    retries: store.prepare((db, p: Params<Owned>) =>
      db
        .selectFrom("outbox")
        .select(["seq", "attempts", "dueAt"])
        .where("subscriptionId", "=", p.id)
        .where("kind", "=", "event")
        .orderBy("dueAt"),
    ),
  };
}
