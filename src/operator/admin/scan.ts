// Searches the store's large tables without holding up the server, whose thread the admin pages share. A table is
// read from its newest row backwards, a span of rowids at a time, and other work gets a turn between two spans. So
// any filter may be used, with or without an index, and a page costs the same wherever in the table it begins.
//
// Example: the one lost event among 300,000 attempts is found in 60 short queries, with deliveries going on between.
import { setImmediate as nextTurn } from "node:timers/promises";
import { type Kysely, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";

export const PAGE_ROWS = 50;
const SPAN_ROWS = 5000;

/** One page of rows, newest first. `older` is the `before` of the next page, if there is one. */
export interface Listing<Item> {
  items: Item[];
  older: number | undefined;
}

export type ScanQuery<Db, From extends keyof Db, Row> = (
  db: Kysely<Tables>,
) => SelectQueryBuilder<Db, From, Row>;

/** Runs a query on each span of `table` below the rowid `before`. */
export async function* scan<Db, From extends keyof Db, Row>(
  store: Store,
  table: keyof Tables,
  query: ScanQuery<Db, From, Row>,
  before = Number.MAX_SAFE_INTEGER,
): AsyncIterable<Row[]> {
  const rowid = rowidOf(table);
  const newest = store.prepare((db, p: Params<{ before: number }>) => ({
    compile: () =>
      sql<{
        id: number | null;
      }>`SELECT max(rowid) AS id FROM ${sql.table(table)} WHERE rowid < ${p.before}`.compile(db),
  }));
  const inSpan = store.prepare((db, p: Params<{ from: number; through: number }>) =>
    query(db).where(sql<SqlBool>`${rowid} BETWEEN ${p.from} AND ${p.through}`),
  );
  for (let through = newest.get({ before })?.id; through; ) {
    const from = through - SPAN_ROWS + 1;
    yield inSpan.all({ from, through });
    await nextTurn();
    through = newest.get({ before: from })?.id;
  }
}

export async function findPage<Db, From extends keyof Db, Row, Item>(
  store: Store,
  table: keyof Tables,
  before: number | undefined,
  query: ScanQuery<Db, From, Row>,
  toItem: (row: Row) => Item,
): Promise<Listing<Item>> {
  const rowid = rowidOf(table);
  // One row more than a page tells whether another follows.
  const newestFirst = (db: Kysely<Tables>) =>
    query(db)
      .select(rowid.as("place"))
      .orderBy(rowid, "desc")
      .limit(PAGE_ROWS + 1);
  const rows: (Row & { place: number })[] = [];
  for await (const found of scan(store, table, newestFirst, before))
    if (rows.push(...(found as typeof rows)) > PAGE_ROWS) break;
  return {
    items: rows.slice(0, PAGE_ROWS).map(toItem),
    older: rows.length > PAGE_ROWS ? rows[PAGE_ROWS - 1]?.place : undefined,
  };
}

/** A condition that a filter which was left empty does not impose. */
export function equalsIfGiven(column: string, value: string | undefined) {
  return value === undefined ? sql<SqlBool>`1` : sql<SqlBool>`${sql.ref(column)} = ${value}`;
}

function rowidOf(table: keyof Tables) {
  return sql<number>`${sql.table(table)}.rowid`;
}
