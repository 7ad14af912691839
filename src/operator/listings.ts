import { type Selectable, type SelectQueryBuilder, sql } from "kysely";
import type { Core } from "../core.ts";
import { routingColumns } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import { keyColumns } from "../source/detection.ts";
import type { Tables } from "../store/migrations/index.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { clipped, needsInWords } from "./finding.ts";

export const PAGE_ROWS = 50;

/** Rows, newest first. `older` is the `before` of the next page, if there is one. */
export interface Listing<Item> {
  items: Item[];
  older: number | undefined;
}

/** A page is found by its place in the table, so the last costs no more than the first. */
type Place = { before: number };

export type Attempt = Selectable<Tables["attempts"]>;

/** Narrows a query to one page of `table`, with one row more to tell whether another follows. */
function pageOf(table: keyof Tables, { before }: Params<Place>) {
  const rowid = sql<number>`${sql.table(table)}.rowid`;
  return <Db, From extends keyof Db, Result>(query: SelectQueryBuilder<Db, From, Result>) =>
    query
      .select(rowid.as("place"))
      .where(rowid, "<", before)
      .orderBy(rowid, "desc")
      .limit(PAGE_ROWS + 1);
}

// Columns are named one by one wherever a table holds a secret.
function statements(store: Store) {
  const attempts = (isNarrowed: boolean) =>
    store.prepare((db, p: Params<Place & { subscriptionId?: string }>) =>
      db
        .selectFrom("attempts")
        .leftJoin("subscriptions", "subscriptions.id", "attempts.subscriptionId")
        .leftJoin("events", "events.seq", "attempts.seq")
        .selectAll("attempts")
        .select(["subscriptions.subject", "subscriptions.name", "subscriptions.url", "events.id as eventId"])
        .$if(isNarrowed, (query) => query.where("subscriptionId", "=", p.subscriptionId.$castTo<string>()))
        .$call(pageOf("attempts", p)),
    );
  return {
    attempts: attempts(false),
    attemptsOf: attempts(true),
    events: store.prepare((db, p: Params<Place>) =>
      db
        .selectFrom("events")
        .select(["id", "name", "recordedAt", "scope", "addressee", "data"])
        .$call(pageOf("events", p)),
    ),
    connections: store.prepare((db, p: Params<Place>) =>
      db
        .selectFrom("connections")
        .select(["id", "kind", "role", "subject", "label", "tools", "lastUsedAt", "revokedAt"])
        .$call(pageOf("connections", p)),
    ),
    subscriptions: store.prepare((db, p: Params<Place>) =>
      db
        .selectFrom("subscriptions")
        .select(["id", "subject", "name", "arguments", "url", "expiresAt", "endReason"])
        .select(["lastDeliveryAt", "lastError", "throttledUntil"])
        .$call(pageOf("subscriptions", p)),
    ),
    misfits: store.prepare((db, p: Params<Place>) =>
      db.selectFrom("misfits").selectAll().$call(pageOf("misfits", p)),
    ),
    toolCalls: store.prepare((db, p: Params<Place>) =>
      db.selectFrom("toolCalls").selectAll().$call(pageOf("toolCalls", p)),
    ),
  };
}

/** The store's records as an operator may see them. A callback's path is a secret, so only its origin is given. */
export class Listings {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly core: Core) {
    this.#sql = statements(core.store);
  }

  events(before?: number) {
    return listing(this.#sql.events.all(place(before)), ({ scope, addressee, data, ...event }) => {
      const kind = this.core.catalog.events.get(event.name);
      const needs = kind ? needsInWords(kind, { scope: JSON.parse(scope), addressee }) : [];
      return { ...event, needs, data: clipped(data, 400) };
    });
  }

  connections(before?: number) {
    return listing(this.#sql.connections.all(place(before)), (connection) => connection);
  }

  subscriptions(before?: number) {
    return listing(this.#sql.subscriptions.all(place(before)), ({ url, ...rest }) => ({
      ...rest,
      origin: new URL(url).origin,
    }));
  }

  attempts(before?: number, subscriptionId?: string) {
    const rows = this.#sql[subscriptionId ? "attemptsOf" : "attempts"].all({
      ...place(before),
      subscriptionId,
    });
    return listing(rows, ({ url, ...rest }) => ({ ...rest, origin: url && new URL(url).origin }));
  }

  misfits(before?: number) {
    return listing(this.#sql.misfits.all(place(before)), (misfit) => ({
      ...misfit,
      row: this.#declaredPart(misfit.name, JSON.parse(misfit.row)),
    }));
  }

  toolCalls(before?: number) {
    return listing(this.#sql.toolCalls.all(place(before)), (call) => call);
  }

  // A query may return more than its event declares, such as a password hash.
  #declaredPart(name: string, row: Row): [column: string, json: string][] {
    const kind = this.core.catalog.events.get(name);
    if (!kind) return [];
    const key = kind.detect && kind.detect.mode !== "custom" ? keyColumns(kind.detect) : [];
    const declared = new Set([...key, ...Object.keys(kind.fields), ...routingColumns(kind)]);
    return Object.entries(row)
      .filter(([column]) => declared.has(column))
      .map(([column, value]) => [column, clipped(JSON.stringify(value), 100)]);
  }
}

function place(before = Number.MAX_SAFE_INTEGER): Place {
  return { before };
}

function listing<Stored extends { place: number }, Item>(
  rows: Stored[],
  show: (row: Stored) => Item,
): Listing<Item> {
  return {
    items: rows.slice(0, PAGE_ROWS).map(show),
    older: rows.length > PAGE_ROWS ? rows[PAGE_ROWS - 1]?.place : undefined,
  };
}
