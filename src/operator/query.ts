// Reads the store without holding up the server, whose thread the admin pages share. A large table is read from its
// newest row backwards, a span of rowids at a time, and other work gets a turn between two spans. So any filter may be
// used, with or without an index, and a page costs the same wherever in the table it begins.
//
// Example: the one lost event among 300,000 attempts is found in 60 short queries, with deliveries going on between.
import { setImmediate as nextTurn } from "node:timers/promises";
import { type CompiledQuery, type Kysely, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import type { Tables } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";

export const PAGE_ROWS = 50;
const SPAN_ROWS = 5000;

/** Each list takes the parts that apply to it. */
export interface Filter {
  state?: string;
  subject?: string;
  event?: string;
  tool?: string;
  id?: string;
  /** Only rows after this time. */
  since?: number;
  /** Where a page begins: the `older` of the page before it. */
  before?: number;
}

/** One page of rows, newest first. `older` is undefined on the last. */
export interface Listing<Item> {
  items: Item[];
  older: number | undefined;
}

export type Db = Kysely<Tables>;
type Query<Schema, From extends keyof Schema, Row> = (db: Db) => SelectQueryBuilder<Schema, From, Row>;

/** Runs a query once. It may be kysely's or raw SQL. */
export function select<Row>(store: Store, query: (db: Db) => { compile(db: Db): CompiledQuery<Row> }): Row[] {
  return store.prepare((db) => ({ compile: () => query(db).compile(db) })).all();
}

/** The condition that each column has its value. An undefined value allows any. */
export function equal(values: Record<string, string | undefined>) {
  const given = Object.entries(values).filter(([, value]) => value !== undefined);
  return given.reduce(
    (all, [column, value]) => sql`${all} AND ${sql.ref(column)} = ${value}`,
    sql<SqlBool>`1`,
  );
}

/** Runs a query on each span of `table` below the rowid `before`. */
export async function* scan<Schema, From extends keyof Schema, Row>(
  store: Store,
  table: keyof Tables,
  query: Query<Schema, From, Row>,
  before = Number.MAX_SAFE_INTEGER,
): AsyncIterable<Row[]> {
  const newest = store.db
    .prepare<[number], number | null>(`SELECT max(rowid) FROM ${table} WHERE rowid < ?`)
    .pluck();
  const inSpan = store.prepare((db, p: Params<{ from: number; through: number }>) =>
    query(db).where(sql<SqlBool>`${sql.table(table)}.rowid BETWEEN ${p.from} AND ${p.through}`),
  );
  for (let through = newest.get(before); through; ) {
    const from = through - SPAN_ROWS + 1;
    yield inSpan.all({ from, through });
    await nextTurn();
    through = newest.get(from);
  }
}

export async function findPage<Schema, From extends keyof Schema, Row>(
  store: Store,
  table: keyof Tables,
  { before, rows: size = PAGE_ROWS }: Filter & { rows?: number },
  query: Query<Schema, From, Row>,
): Promise<Listing<Row>> {
  const rowid = sql<number>`${sql.table(table)}.rowid`;
  // One row more than a page tells whether another follows.
  const newestFirst = (db: Db) =>
    query(db)
      .select(rowid.as("place"))
      .orderBy(rowid, "desc")
      .limit(size + 1);
  const rows: (Row & { place: number })[] = [];
  for await (const found of scan(store, table, newestFirst, before))
    if (rows.push(...(found as typeof rows)) > size) break;
  const items = rows.slice(0, size);
  return { items, older: rows.length > size ? items.at(-1)?.place : undefined };
}
