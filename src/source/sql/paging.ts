import { sql } from "kysely";
import type { Result } from "./driver.ts";
import type { Fragment } from "./host.ts";
import type { Dialect } from "./parse.ts";
import { asStored, indexOfColumn, readable } from "./values.ts";

/** Small, since nothing is known yet of how wide the rows are. */
const FIRST_PAGE_ROWS = 250;
/** A host with a rollback journal cannot commit during a read, so each is short. */
const PAGE_ROWS = 2000;
const PAGE_BYTES = 8_000_000;
/** A page this slow has no index behind it and costs the same at any size, so fewer and larger ones are read. */
const SLOW_PAGE_MS = 100;
const LARGE_PAGE_ROWS = 32_000;
const NULL_KEY_ROWS = 100;

interface Scan {
  dialect: Dialect;
  /** Runs the query with these clauses after it. */
  select(clauses: Fragment): Promise<Result>;
  /** The columns to sort by, as they are named in results and as they are written in SQL. */
  order: readonly string[];
  columns: Fragment[];
  /** Where the first page starts, and what else holds for the rows of every page. */
  start: Fragment;
  filter: Fragment;
}

/**
 * Reads a query a page at a time, each page its own short read. A page starts at the last one's final values,
 * so a host that writes meanwhile cannot push a row between two pages.
 */
export async function* readInOrder({
  dialect,
  select,
  order,
  columns,
  start,
  filter,
}: Scan): AsyncIterable<Result> {
  const hasNull = sql.join(
    columns.map((column) => sql`${column} IS NULL`),
    sql` OR `,
  );
  const hasNoNull = sql.join(
    columns.map((column) => sql`${column} IS NOT NULL`),
    sql` AND `,
  );
  const where = sql`${start} AND ${filter}`;
  let [bound, limit, previous] = [where, FIRST_PAGE_ROWS, new Set<string>()];
  for (let isFirst = true; ; isFirst = false) {
    const began = performance.now();
    const page = await select(sql`WHERE ${bound} ORDER BY ${sql.join(columns)} LIMIT ${sql.lit(limit)}`);
    const wanted = performance.now() - began > SLOW_PAGE_MS ? Math.min(4 * limit, LARGE_PAGE_ROWS) : 0;
    const indexes = order.map((name) => indexOfColumn(page, name));
    const places = page.rows.map((row) => indexes.map((index) => row[index]));
    const names = places.map((place) => place.map(readable).join("\0"));
    const firstFresh = names.findIndex((name) => !previous.has(name));
    const fresh = firstFresh < 0 ? [] : page.rows.slice(firstFresh);
    yield { ...page, rows: fresh };
    if (page.rows.length < limit && isFirst) return;
    if (page.rows.length < limit) break;

    const last = places.findLast((place) => !place.includes(null));
    const stored = last && indexes.map((index, at) => asStored(last[at], page.columns[index]));
    bound = sql`${stored ? atLeast(dialect, columns, stored) : start} AND ${hasNoNull} AND ${filter}`;
    previous = new Set(names);
    // Rows that the database sorts as equal have to fit in one page.
    const least = 2 * (limit - fresh.length + 1);
    limit = Math.max(least, Math.min(Math.max(wanted, PAGE_ROWS), Math.ceil(PAGE_BYTES / bytesPerRow(page))));
  }
  // Rows with a NULL have no place in the order. A few are passed on, so that the operator hears of them.
  yield await select(sql`WHERE ${where} AND (${hasNull}) LIMIT ${sql.lit(NULL_KEY_ROWS)}`);
}

function atLeast(dialect: Dialect, [column, ...others]: Fragment[], [value, ...rest]: unknown[]): Fragment {
  if (others.length === 0) return sql`${column} >= ${value}`;
  if (dialect !== "mysql") return sql`(${sql.join([column, ...others])}) >= (${sql.join([value, ...rest])})`;
  // MySQL uses no index to compare rows.
  return sql`(${column} > ${value} OR (${column} = ${value} AND ${atLeast(dialect, others, rest)}))`;
}

function bytesPerRow({ rows }: Result): number {
  let bytes = 0;
  for (const row of rows) {
    for (const value of row)
      bytes += 16 + (typeof value === "string" || value instanceof Uint8Array ? value.length : 0);
  }
  return bytes / rows.length;
}
