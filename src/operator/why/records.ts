import { sql } from "kysely";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { deliveriesOf } from "../admin/deliveries.ts";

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
    failedVerification: store.prepare((db, p: Params<Owned & Named>) =>
      db
        .selectFrom("failedVerifications")
        .selectAll()
        .where("connectionId", "=", p.id)
        .where("name", "=", p.name),
    ),

    /** Newest first, and without their payloads. */
    newestEvents: store.prepare((db, p: Params<Named & { after: number; limit: number }>) =>
      db
        .selectFrom("events")
        .select(["seq", "id", "name", "recordedAt", "scope", "rowKey", "keyedBy", "addressee", "actor"])
        .where("name", "=", p.name)
        .where("seq", ">", p.after)
        .orderBy("seq", "desc")
        .limit(p.limit),
    ),
    /** By its row's key, by its own id, or by a field of its payload. */
    eventsOfItem: store.prepare((db, p: Params<Item & Owned & { path: string | null; limit: number }>) =>
      db
        .selectFrom("events")
        .select("seq")
        .where("name", "=", p.name)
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
    /** The scopes of a type's held events. Where `to` names a column, only of those that go to `subject`. */
    heldScopes: store.prepare((db, p: Params<Named & { to: string | null; subject: string | null }>) =>
      db
        .selectFrom("heldEvents")
        .innerJoin("heldBatches", "heldBatches.id", "batchId")
        .select([
          sql<string>`event -> 'scope'`.as("row"),
          sql<string | null>`event ->> 'addressee'`.as("addressee"),
        ])
        .distinct()
        .where("name", "=", p.name)
        .where("state", "=", "held")
        .where(sql<boolean>`(${p.to} IS NULL OR CAST(event -> 'data' ->> ${p.to} AS TEXT) = ${p.subject})`),
    ),
    invalidRows: store.prepare((db, p: Params<Named & { since: number }>) =>
      db
        .selectFrom("misfits")
        .selectAll()
        .where("name", "=", p.name)
        .where("foundAt", ">", p.since)
        .orderBy("foundAt", "desc"),
    ),
    delivery: store.prepare((db, p: Params<Owned & { seq: number }>) =>
      deliveriesOf(db, p.id).where("seq", "=", p.seq),
    ),
    /** The latest delivery that is being retried and the latest that was lost, each with how many there are. */
    undelivered: store.prepare((db, p: Params<Owned>) =>
      deliveriesOf(db, p.id)
        .select([db.fn.countAll<number>().as("count"), db.fn.max("id").as("id")])
        .where("outcome", "!=", "delivered")
        .where(sql<boolean>`state IN ('retrying', 'lost')`)
        .groupBy("state")
        .orderBy("state", "desc"),
    ),
    retry: store.prepare((db, p: Params<Owned & { seq: number }>) =>
      db
        .selectFrom("outbox")
        .select("dueAt")
        .where(sql<boolean>`(subscriptionId, kind, seq) = (${p.id}, 'event', ${p.seq})`),
    ),
  };
}
