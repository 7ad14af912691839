// LIMIT bounds the rows that a read returns, not those that it passes over, and a SQLite host with a rollback journal
// cannot commit meanwhile. So where a column comes from an index, the table behind it is read a slice at a time.
import { sql } from "kysely";
import type { Position } from "../../table.ts";
import type { Column } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import { type Relation, ref } from "../relation.ts";
import { type Span, toPosition, valuesAt } from "./positions.ts";

/** Slices are larger where a read holds up no commit, and they only have to keep a statement short. */
const SLICE_ROWS = { blocking: 10_000, free: 50_000 };
/** Row ids are whole and distinct, so up to this many slices of them are cut without counting. */
const DENSE_SLICES = 16;
/** How a plan shows that an index finds the rows between two values. */
const RANGE_SEARCH = /^SEARCH .*>\? AND .+<\?\)/;

/** Where the first slice of a span ends, going up or down. Undefined if the span is one slice. */
export type FindEdge = (span: Span, direction: "ASC" | "DESC") => Promise<Position | undefined>;

/** Undefined where no index serves the query between two values of this column, so that it is one slice. */
export async function edgesOf(relation: Relation, first: Column): Promise<FindEdge | undefined> {
  const { host } = relation;
  if (!first.origin) return undefined;
  const [table, column] = [sql.id(first.origin.table), sql.id(first.origin.column)];
  const rowsOf = async (query: Fragment) => (await host.runner("sweep")(query)).rows;
  const searchOf = async (query: Fragment): Promise<string | undefined> =>
    (await rowsOf(sql`EXPLAIN QUERY PLAN ${query}`))
      .map((step) => String(step.at(-1)))
      .find((step) => RANGE_SEARCH.test(step));
  const between = (value: Fragment): Fragment => sql`WHERE ${value} >= ${0} AND ${value} < ${0}`;
  const ownSearch = await searchOf(sql`SELECT ${column} FROM ${table} ${between(column)}`);
  const ranged = relation.wrapped(sql`${between(ref(first))} ORDER BY ${ref(first)}`, {});
  if (!ownSearch || !(await searchOf(ranged))) return undefined;
  const isRowId = ownSearch.includes("USING INTEGER PRIMARY KEY");

  return async (span, direction) => {
    const [from, below] = [span.from, span.below].map((position) => position && valuesAt(position)[0]);
    const rows = host.driver.blocksCommits?.() === false ? SLICE_ROWS.free : SLICE_ROWS.blocking;
    const hasIds = isRowId && typeof from === "bigint" && typeof below === "bigint";
    if (hasIds && below - from <= DENSE_SLICES * rows)
      return below - from > rows ? toPosition([from + BigInt(rows)]) : undefined;
    // The edge is past `from`, so that many equal values cannot hold the reading up.
    const start = from === undefined ? sql`${column} IS NOT NULL` : sql`${column} > ${from}`;
    const where = below === undefined ? start : sql`${start} AND ${column} < ${below}`;
    const rest = sql`ORDER BY ${column} ${sql.raw(direction)} LIMIT 1 OFFSET ${sql.lit(rows)}`;
    const [edge] = await rowsOf(sql`SELECT ${column} FROM ${table} WHERE ${where} ${rest}`);
    return edge && toPosition(edge);
  };
}
