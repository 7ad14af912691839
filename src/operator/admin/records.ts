// The store's records as an operator may see them. Columns are named one by one wherever a table holds a secret.
import { type SqlBool, sql } from "kysely";
import type { Core } from "../../core.ts";
import type { NewEvent } from "../../feed/event.ts";
import { type EventKind, routingColumns } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns } from "../../source/detection.ts";
import { clipped, needsInWords } from "../finding.ts";
import { standings } from "../subscriptions.ts";
import { eventHasId, itemOf } from "./items.ts";
import { equalsIfGiven, findPage } from "./scan.ts";

/** Each list takes the parts that apply to it. */
export interface Filter {
  state?: string;
  subject?: string;
  event?: string;
  tool?: string;
  id?: string;
  /** Only rows after this time. */
  since?: number;
}

const ALL = sql<SqlBool>`1`;

export function findEvents({ store, catalog }: Core, { event, id }: Filter, before?: number) {
  return findPage(
    store,
    "events",
    before,
    (db) =>
      db
        .selectFrom("events")
        .select(["id", "name", "recordedAt", "scope", "addressee", "rowKey", "data"])
        .where(equalsIfGiven("name", event))
        .where(id ? eventHasId(id) : ALL),
    ({ id, name, recordedAt, scope, data, ...rest }) => ({
      ...{ id, name, recordedAt },
      ...describe(catalog.events.get(name), { ...rest, scope: JSON.parse(scope), data: JSON.parse(data) }),
    }),
  );
}

/** Events of a burst, which are not in the log until they are released. */
export function findHeldEvents({ store, catalog }: Core, { event, id }: Filter, before?: number) {
  const asEvent = sql`SELECT NULL AS id, event ->> 'rowKey' AS rowKey, event -> 'data' AS data`;
  return findPage(
    store,
    "heldEvents",
    before,
    (db) =>
      db
        .selectFrom("heldEvents")
        .innerJoin("heldBatches", "heldBatches.id", "batchId")
        .select(["name", "since", "event"])
        .where("state", "=", "held")
        .where(equalsIfGiven("name", event))
        .where(
          id ? sql<SqlBool>`EXISTS (SELECT 1 FROM (${asEvent}) AS events WHERE ${eventHasId(id)})` : ALL,
        ),
    ({ name, since, event }) => ({
      ...{ id: null, name, recordedAt: since },
      ...describe(catalog.events.get(name), JSON.parse(event)),
    }),
  );
}

function describe(
  kind: EventKind | undefined,
  event: Pick<NewEvent, "scope" | "addressee" | "rowKey" | "data">,
) {
  return {
    item: itemOf(event.rowKey, event.data),
    needs: kind ? needsInWords(kind, event) : [],
    data: clipped(JSON.stringify(event.data), 400),
  };
}

export function findConnections({ store }: Core, { state, subject, id }: Filter, before?: number) {
  const stateOf = sql<"active" | "suspended" | "ended">`CASE
    WHEN revokedAt IS NOT NULL THEN 'ended' WHEN suspendedAt IS NOT NULL THEN 'suspended' ELSE 'active' END`;
  return findPage(
    store,
    "connections",
    before,
    (db) =>
      db
        .selectFrom("connections")
        .select(["id", "kind", "role", "subject", "label", "tools", "acts", "asks", stateOf.as("state")])
        .select(["lastUsedAt", "revokedAt", "suspendedAt"])
        .where(equalsIfGiven("state", state))
        .where(equalsIfGiven("subject", subject))
        .where(equalsIfGiven("id", id)),
    ({ tools, acts, asks, ...connection }) => ({
      ...connection,
      tools: JSON.parse(tools ?? "null") as string[] | null,
      acts: JSON.parse(acts) as string[] | "all",
      asks: JSON.parse(asks) as string[] | "all",
    }),
  );
}

/** A callback's path is a secret, so only its origin is given. */
export function findSubscriptions({ store, clock }: Core, filter: Filter, before?: number) {
  const { state, subject, event, id } = filter;
  const groups = new Map([
    ["live", sql<SqlBool>`overAt IS NULL`],
    ["waiting", sql<SqlBool>`waiting > 0`],
    ["ended", sql<SqlBool>`overAt IS NOT NULL`],
  ]);
  return findPage(
    store,
    "subscriptions",
    before,
    (db) =>
      standings(db, clock.now())
        .where(groups.get(state ?? "") ?? equalsIfGiven("state", state))
        .where(equalsIfGiven("subscriptions.subject", subject))
        .where(equalsIfGiven("name", event))
        .where(id ? sql<SqlBool>`${id} IN (subscriptions.id, connectionId)` : ALL),
    ({ url, ...subscription }) => ({ ...subscription, origin: new URL(url).origin }),
  );
}

/** Each connection's last try to subscribe to an event, where the receiver did not confirm it. */
export function findFailedSubscribes({ store }: Core, { subject, event, since = 0 }: Filter) {
  return findPage(
    store,
    "failedVerifications",
    undefined,
    (db) =>
      db
        .selectFrom("failedVerifications")
        .innerJoin("connections", "connections.id", "connectionId")
        .select(["subject", "name", "origin", "reason", "at"])
        .where("revokedAt", "is", null)
        .where("at", ">", since)
        .where(equalsIfGiven("subject", subject))
        .where(equalsIfGiven("name", event)),
    (failure) => failure,
  );
}

export function findInvalidRows({ store, catalog }: Core, { event, since = 0 }: Filter, before?: number) {
  return findPage(
    store,
    "misfits",
    before,
    (db) =>
      db.selectFrom("misfits").selectAll().where(equalsIfGiven("name", event)).where("foundAt", ">", since),
    (invalid) => ({
      ...invalid,
      row: declaredPart(catalog.events.get(invalid.name), JSON.parse(invalid.row)),
    }),
  );
}

// A query may return more than its event declares, such as a password hash.
function declaredPart(kind: EventKind | undefined, row: Row): [column: string, json: string][] {
  if (!kind) return [];
  const key = kind.detect && kind.detect.mode !== "custom" ? keyColumns(kind.detect) : [];
  const declared = new Set([...key, ...Object.keys(kind.fields), ...routingColumns(kind)]);
  return Object.entries(row)
    .filter(([column]) => declared.has(column))
    .map(([column, value]) => [column, clipped(JSON.stringify(value), 100)]);
}

/** `state` is an outcome, or "writes" for every call that may have changed something. */
export function findToolCalls({ store }: Core, filter: Filter, before?: number) {
  const { state, subject, tool, id, since = 0 } = filter;
  return findPage(
    store,
    "toolCalls",
    before,
    (db) =>
      db
        .selectFrom("toolCalls")
        .selectAll()
        .where(state === "writes" ? sql<SqlBool>`writes` : equalsIfGiven("outcome", state))
        .where(equalsIfGiven("subject", subject))
        .where(equalsIfGiven("tool", tool))
        .where(equalsIfGiven("connectionId", id))
        .where(sql<SqlBool>`+calledAt > ${since}`),
    (call) => call,
  );
}
