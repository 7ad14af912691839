import { sql } from "kysely";
import type { Position } from "../../table.ts";
import type { Column, Result } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import type { Dialect } from "../parse.ts";
import { allOf, type Relation, ref } from "../relation.ts";
import { asStored, bytesIn, indexOfColumn, requireColumns } from "../values.ts";
import { type Span, toPosition, valuesAt } from "./positions.ts";
import type { FindEdge } from "./slices.ts";

/** For a reading that knows nothing yet of how wide the rows are. */
export const FIRST_PAGE_ROWS = 250;
/** A host with a rollback journal cannot commit during a read, so each is short. */
const PAGE_ROWS = 2000;
const PAGE_BYTES = 8_000_000;
/** A page this slow has no index behind it and costs the same at any size, so fewer and larger ones are read. */
const SLOW_PAGE_MS = 100;
export const LARGE_PAGE_ROWS = 32_000;

type Operator = ">" | ">=" | "<" | "<=";

/** A query's rows in the order of some of its columns. Rows with a NULL in one of those have no place in it. */
export class Order {
  readonly #refs: Fragment[];

  constructor(
    private readonly relation: Relation,
    readonly columns: Column[],
    private readonly findEdge: FindEdge | undefined,
  ) {
    this.#refs = columns.map((column) => (column.isEnum ? sql`CAST(${ref(column)} AS CHAR)` : ref(column)));
  }

  /** The condition that a row is on one side of a position. */
  is(operator: Operator, position: Position): Fragment {
    return compare(this.relation.host.dialect, this.#refs, operator, valuesAt(position));
  }

  /** The condition that a row is in a span, and has a value in each of the `placed` columns. */
  where({ from, below }: Span, placed = this.#refs): Fragment {
    return allOf([
      ...(from ? [this.is(">=", from)] : []),
      ...(below ? [this.is("<", below)] : []),
      ...placed.map((column) => sql`${column} IS NOT NULL`),
    ]);
  }

  /** A span in parts, each of which takes only a short read. */
  async *slices({ from, below }: Span): AsyncIterable<Span> {
    do {
      const edge = await this.findEdge?.({ from, below }, "ASC");
      yield { from, below: edge ?? below };
      from = edge;
    } while (from);
  }

  /** A span's rows, each followed by the `extra` values. */
  async *read(span: Span, extra: Fragment[] = [], firstLimit = FIRST_PAGE_ROWS): AsyncIterable<Result> {
    for await (const slice of this.slices(span)) yield* this.#pages(slice, extra, firstLimit);
  }

  /** The last row's position, or that of the last one up to `through`. With `rows`, it goes up to so many rows back. */
  async last(through?: Position, rows = 1): Promise<Position | undefined> {
    const descending = sql.join(this.#refs.map((column) => sql`${column} DESC`));
    let below: Position | undefined;
    do {
      const from = await this.findEdge?.({ below: below ?? through }, "DESC");
      // The first slice ends at `through`, which is wanted too.
      const end = through && !below ? [this.is("<=", through)] : [];
      const where = allOf([this.where({ from, below }), ...end]);
      const result = await this.#select(sql`${where} ORDER BY ${descending}`, rows);
      if (result.rows.length > 0) return this.positionOf(result, result.rows.length - 1);
      below = from;
    } while (below);
    return undefined;
  }

  /** The rows that have a NULL in one of the columns, with at most `limit` in each result. */
  async *unplaced(limit: number): AsyncIterable<Result> {
    const [inFirst, ...inOthers] = this.#refs.map((column) => sql`${column} IS NULL`);
    yield this.#select(inFirst as Fragment, limit);
    if (inOthers.length === 0) return;
    const hasNull = sql.join(inOthers, sql` OR `);
    for await (const slice of this.slices({}))
      yield this.#select(sql`${this.where(slice, this.#refs.slice(0, 1))} AND (${hasNull})`, limit);
  }

  positionOf(result: Result, index: number): Position {
    const row = result.rows[index] ?? [];
    return toPosition(
      this.columns.map((column) => asStored(row[indexOfColumn(result, column.name)], column)),
    );
  }

  /**
   * Reads rows in order, each page its own short read. A page leaves the rows at its last position to the next,
   * which starts there, so a host that writes meanwhile cannot push a row between two pages.
   */
  async *#pages({ from, below }: Span, extra: Fragment[], limit: number): AsyncIterable<Result> {
    const sorting = sql`ORDER BY ${sql.join(this.#refs)}`;
    const starts = new Set([from]);
    for (;;) {
      const page = await this.#select(sql`${this.where({ from, below })} ${sorting}`, limit, extra);
      if (page.rows.length < limit) return yield page;

      const next = this.positionOf(page, limit - 1);
      let end = limit - 1;
      while (end > 0 && this.positionOf(page, end - 1) === next) end--;
      // Rows that the database sorts as equal have to fit in one page.
      if (end === 0 || starts.has(next)) {
        limit *= 2;
        continue;
      }
      yield { ...page, rows: page.rows.slice(0, end) };
      starts.add(next);
      from = next;
      const wanted = page.ms > SLOW_PAGE_MS ? Math.min(4 * limit, LARGE_PAGE_ROWS) : PAGE_ROWS;
      limit = Math.max(2, Math.min(wanted, Math.ceil((PAGE_BYTES * limit) / bytesIn(page))));
    }
  }

  /** The query's columns, and after them the `extra` values. `where` may end in an ORDER BY. */
  async #select(where: Fragment, limit: number, extra: Fragment[] = []): Promise<Result> {
    const named = extra.map((value, index) => sql`${value} AS ${sql.id(`wakeline_${index}`)}`);
    const columns = sql.join([sql`q.*`, ...named]);
    const result = await this.relation.sweep(columns, sql`WHERE ${where} LIMIT ${sql.lit(limit)}`);
    requireColumns(result, this.relation.names.required);
    return result;
  }
}

/** Compares columns with values as ORDER BY would, and so that an index can serve. There may be fewer values. */
function compare(dialect: Dialect, all: Fragment[], operator: Operator, values: unknown[]): Fragment {
  const [column, ...others] = all.slice(0, values.length);
  const [value, ...rest] = values;
  const [is, strictly, loosely] = [operator, operator.charAt(0), `${operator.charAt(0)}=`].map(sql.raw);
  if (others.length === 0) return sql`${column} ${is} ${value}`;
  const asRows = sql`(${sql.join([column, ...others])}) ${is} (${sql.join(values)})`;
  if (dialect === "sqlite") return asRows;
  // PostgreSQL needs the first column by itself where the others are in another table. MySQL uses no index for rows.
  if (dialect === "postgres") return sql`(${column} ${loosely} ${value} AND ${asRows})`;
  return sql`(${column} ${strictly} ${value} OR (${column} = ${value} AND ${compare(dialect, others, operator, rest)}))`;
}
