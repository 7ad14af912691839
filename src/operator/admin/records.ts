// The admin pages' lists. Columns are named one by one wherever a table holds a secret.
import { type SqlBool, sql } from "kysely";
import { type Catalog, type EventKind, routingColumns } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { Store } from "../../store/store.ts";
import { eventHasId, heldEvents, keyColumnsOf, rejectedRows } from "../events.ts";
import { equal, type Filter, findPage, type Listing } from "../query.ts";
import { standings } from "../subscriptions.ts";

const ANY = sql<SqlBool>`1`;

/** `scope` and `data` are JSON. */
type ListedEvent = { recordedAt: number } & Record<"name" | "scope" | "data", string> &
  Record<"id" | "rowKey" | "addressee", string | null>;

/** The log, or with the state "held", the events of bursts that have yet to be released. */
export function findEvents(store: Store, filter: Filter): Promise<Listing<ListedEvent>> {
  const { state, event: name, id } = filter;
  if (state === "held")
    return findPage(store, "heldEvents", filter, (db) =>
      db
        .selectFrom(heldEvents(db))
        .selectAll()
        .where(equal({ state, name }))
        .where(id ? eventHasId(id, "heldEvents") : ANY),
    );
  return findPage(store, "events", filter, (db) =>
    db
      .selectFrom("events")
      .selectAll()
      .where(equal({ name }))
      .where(id ? eventHasId(id) : ANY),
  );
}

export function findConnections(store: Store, filter: Filter) {
  const { state, subject, id } = filter;
  const stateOf = sql<"active" | "suspended" | "ended">`CASE
    WHEN revokedAt IS NOT NULL THEN 'ended' WHEN suspendedAt IS NOT NULL THEN 'suspended' ELSE 'active' END`;
  return findPage(store, "connections", filter, (db) =>
    db
      .selectFrom("connections")
      .select(["id", "kind", "role", "subject", "label", "tools", "acts", "asks", stateOf.as("state")])
      .select(["lastUsedAt", "revokedAt", "suspendedAt"])
      .where(equal({ state, subject, id })),
  );
}

/** A callback's path is a secret, so only its origin is given. */
export async function findSubscriptions(store: Store, filter: Filter, now: number) {
  const { state, subject, event, id } = filter;
  const groups = new Map([
    ["live", sql<SqlBool>`overAt IS NULL`],
    ["waiting", sql<SqlBool>`waiting > 0`],
    ["ended", sql<SqlBool>`overAt IS NOT NULL`],
  ]);
  const { items, older } = await findPage(store, "subscriptions", filter, (db) =>
    standings(db, now)
      .where(groups.get(state ?? "") ?? equal({ state }))
      .where(equal({ "subscriptions.subject": subject, name: event }))
      .where(id ? sql<SqlBool>`${id} IN (subscriptions.id, connectionId)` : ANY),
  );
  return { items: items.map(({ url, ...rest }) => ({ ...rest, origin: new URL(url).origin })), older };
}

export async function findRejectedRows(store: Store, { events }: Catalog, filter: Filter) {
  const { items, older } = await findPage(store, "rejectedRows", filter, (db) => rejectedRows(db, filter));
  const safe = items.map((one) => ({ ...one, row: declaredPart(events.get(one.name), JSON.parse(one.row)) }));
  return { items: safe, older };
}

// A query may return more than its event declares, such as a password hash.
function declaredPart(kind: EventKind | undefined, row: Row): [column: string, value: unknown][] {
  if (!kind) return [];
  const declared = new Set([...keyColumnsOf(kind), ...Object.keys(kind.fields), ...routingColumns(kind)]);
  return Object.entries(row).filter(([column]) => declared.has(column));
}

/** `filter.state` is an outcome, or "writes" for every call that may have changed something. */
export function findToolCalls(store: Store, filter: Filter) {
  const { state, subject, tool, id, since = 0 } = filter;
  return findPage(store, "toolCalls", filter, (db) =>
    db
      .selectFrom("toolCalls")
      .selectAll()
      .where(state === "writes" ? sql<SqlBool>`writes` : equal({ outcome: state }))
      .where(equal({ subject, tool, connectionId: id }))
      .where(sql<SqlBool>`+calledAt > ${since}`),
  );
}
