// LIMIT bounds the rows that a read returns, not those that it passes over, and a SQLite host with a rollback journal
// cannot commit meanwhile. So where a column comes from an index, the table behind it is read a slice at a time.
import { sql } from "kysely";
import type { Column } from "../drivers/driver.ts";
import type { Fragment, Host } from "../host.ts";

/** Slices are larger where a read holds up no commit, and they only have to keep a statement short. */
const SLICE_ROWS = { blocking: 10_000, free: 50_000 };
/** Row ids are whole and distinct, so up to this many slices of them are cut without counting. */
const DENSE_SLICES = 16;
/** How a plan shows that an index finds the rows between two values. */
const RANGE_SEARCH = /^SEARCH .*>\? AND .+<\?\)/;

/** The values from `from` on that are below `below`. A bound that is left out is open. */
export interface Slice {
  from?: unknown;
  below?: unknown;
}

/** The value at which the first slice of a range ends, going up or down. Undefined if the range is one slice. */
export type FindEdge = (range: Slice, direction: "ASC" | "DESC") => Promise<unknown>;

export async function* slicesUp(findEdge: FindEdge, { from, below: end }: Slice): AsyncIterable<Slice> {
  do {
    const below = await findEdge({ from, below: end }, "ASC");
    yield { from, below: below ?? end };
    from = below;
  } while (from !== undefined);
}

export async function* slicesDown(findEdge: FindEdge, below: unknown): AsyncIterable<Slice> {
  do {
    const from = await findEdge({ below }, "DESC");
    yield { from, below };
    below = from;
  } while (below !== undefined);
}

/** `ranged` is the query, held between two values of the column. Where no index serves that, it is one slice. */
export async function edgesOf(host: Host, { origin }: Column, ranged: Fragment): Promise<FindEdge> {
  const noEdge: FindEdge = async () => undefined;
  if (!origin) return noEdge;
  const [table, column] = [sql.id(origin.table), sql.id(origin.column)];
  const rowsOf = async (query: Fragment) => (await host.run(host.compile(query), "sweep")).rows;
  const searchOf = async (query: Fragment): Promise<string | undefined> =>
    (await rowsOf(sql`EXPLAIN QUERY PLAN ${query}`))
      .map((step) => String(step.at(-1)))
      .find((step) => RANGE_SEARCH.test(step));
  const ownSearch = await searchOf(
    sql`SELECT ${column} FROM ${table} WHERE ${inSlice(column, { from: 0, below: 0 })}`,
  );
  if (!ownSearch || !(await searchOf(ranged))) return noEdge;
  const isRowId = ownSearch.includes("USING INTEGER PRIMARY KEY");

  return async ({ from, below }, direction) => {
    const rows = host.driver.blocksCommits?.() === false ? SLICE_ROWS.free : SLICE_ROWS.blocking;
    const hasIds = isRowId && typeof from === "bigint" && typeof below === "bigint";
    if (hasIds && below - from <= DENSE_SLICES * rows)
      return below - from > rows ? from + BigInt(rows) : undefined;
    // The edge is past `from`, so that many equal values cannot hold the reading up.
    const start = from === undefined ? sql`${column} IS NOT NULL` : sql`${column} > ${from}`;
    const where = below === undefined ? start : sql`${start} AND ${column} < ${below}`;
    const rest = sql`ORDER BY ${column} ${sql.raw(direction)} LIMIT 1 OFFSET ${sql.lit(rows)}`;
    return (await rowsOf(sql`SELECT ${column} FROM ${table} WHERE ${where} ${rest}`))[0]?.[0];
  };
}

/** The condition that a column's value is in a slice. */
export function inSlice(column: Fragment, { from, below }: Slice): Fragment {
  const start = from === undefined ? sql`${column} IS NOT NULL` : sql`${column} >= ${from}`;
  return below === undefined ? start : sql`${start} AND ${column} < ${below}`;
}
