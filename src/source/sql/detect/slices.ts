import { sql } from "kysely";
import type { Column } from "../drivers/driver.ts";
import type { Fragment, Host } from "../host.ts";

/** Where a read holds up no commit, a slice only keeps a statement short. */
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

export interface Slicer {
  up(range: Slice): AsyncIterable<Slice>;
  down(below: unknown): AsyncIterable<Slice>;
}

/** For a query that is read in one piece. */
const UNSLICED: Slicer = {
  async *up(range) {
    yield range;
  },
  async *down(below) {
    yield { below };
  },
};

/**
 * LIMIT bounds the rows that a read returns, not those that it passes over, and a host with a rollback journal
 * cannot commit meanwhile. So where a column comes from an index, the table behind it is read a slice at a time.
 * `ranged` is the query, held between two values of that column.
 */
export async function slicerOf(host: Host, { origin }: Column, ranged: Fragment): Promise<Slicer> {
  if (!origin) return UNSLICED;
  const [table, column] = [sql.id(origin.table), sql.id(origin.column)];
  const rowsOf = async (query: Fragment) => (await host.run(host.compile(query), "sweep")).rows;
  const ownRange = sql`SELECT ${column} FROM ${table} WHERE ${column} >= ${0} AND ${column} < ${0}`;
  const searchOf = async (query: Fragment): Promise<string | undefined> =>
    (await rowsOf(sql`EXPLAIN QUERY PLAN ${query}`))
      .map((step) => String(step.at(-1)))
      .find((step) => RANGE_SEARCH.test(step));
  const ownSearch = await searchOf(ownRange);
  if (!ownSearch || !(await searchOf(ranged))) return UNSLICED;
  const isRowId = ownSearch.includes("USING INTEGER PRIMARY KEY");

  // The value at which a slice ends. It is past `from`, so that many equal values cannot hold the reading up.
  async function edge({ from, below }: Slice, direction: Fragment): Promise<unknown> {
    const rows = host.driver.blocksCommits?.() === false ? SLICE_ROWS.free : SLICE_ROWS.blocking;
    if (
      isRowId &&
      typeof from === "bigint" &&
      typeof below === "bigint" &&
      below - from <= DENSE_SLICES * rows
    )
      return below - from > rows ? from + BigInt(rows) : undefined;
    const start = from === undefined ? sql`${column} IS NOT NULL` : sql`${column} > ${from}`;
    const where = below === undefined ? start : sql`${start} AND ${column} < ${below}`;
    const rest = sql`ORDER BY ${column} ${direction} LIMIT 1 OFFSET ${sql.lit(rows)}`;
    return (await rowsOf(sql`SELECT ${column} FROM ${table} WHERE ${where} ${rest}`))[0]?.[0];
  }
  return {
    async *up({ from, below: end }) {
      do {
        const below = await edge({ from, below: end }, sql`ASC`);
        yield { from, below: below ?? end };
        from = below;
      } while (from !== undefined);
    },
    async *down(below) {
      do {
        const from = await edge({ below }, sql`DESC`);
        yield { from, below };
        below = from;
      } while (below !== undefined);
    },
  };
}

/** The condition that a column's value is in a slice. */
export function inSlice(column: Fragment, { from, below }: Slice): Fragment {
  const start = from === undefined ? sql`${column} IS NOT NULL` : sql`${column} >= ${from}`;
  return below === undefined ? start : sql`${start} AND ${column} < ${below}`;
}
