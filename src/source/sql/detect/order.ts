import { sql } from "kysely";
import type { Position } from "../../table.ts";
import type { Column, Result } from "../drivers/driver.ts";
import type { Fragment, Host, Runner } from "../host.ts";
import { FIRST_PAGE_ROWS, readInOrder } from "../paging.ts";
import { type Relation, ref } from "../relation.ts";
import { asStored, indexOfColumn, requireColumns } from "../values.ts";
import { allOf, compare, toPosition, valuesAt } from "./positions.ts";
import { edgesOf, type FindEdge, inSlice, slicesDown, slicesUp } from "./slices.ts";

/** The rows from `from` on that are before `below`. */
export interface Span {
  from?: Position;
  below?: Position;
}

/** An event's query, and how its statements are run. */
export interface Query {
  host: Host;
  relation: Relation;
  run: Runner;
}

/** A query's rows in the order of some of its columns. Rows with a NULL in one of those have no place in it. */
export class Order {
  readonly #refs: [Fragment, ...Fragment[]];

  static async of(query: Query, columns: Column[]): Promise<Order> {
    const first = ref(columns[0] as Column);
    const ranged = sql`WHERE ${inSlice(first, { from: 0, below: 0 })} ORDER BY ${first}`;
    const findEdge = await edgesOf(query.host, columns[0] as Column, query.relation.wrapped(ranged, {}));
    return new Order(query, columns, findEdge);
  }

  private constructor(
    private readonly query: Query,
    readonly columns: Column[],
    private readonly findEdge: FindEdge,
  ) {
    const refs = columns.map((column) => (column.isEnum ? sql`CAST(${ref(column)} AS CHAR)` : ref(column)));
    this.#refs = refs as [Fragment, ...Fragment[]];
  }

  /** The condition that a row is on one side of a position. */
  is(operator: ">" | ">=" | "<" | "<=", position: Position): Fragment {
    return compare(this.query.host.dialect, this.#refs, operator, valuesAt(position));
  }

  where({ from, below }: Span): Fragment {
    return allOf([
      from === undefined ? undefined : this.is(">=", from),
      below === undefined ? undefined : this.is("<", below),
      ...this.#refs.map((column) => sql`${column} IS NOT NULL`),
    ]);
  }

  /** A span in parts, each of which takes only a short read. */
  async *slices({ from, below }: Span): AsyncIterable<Span> {
    const [start, end] = [from, below].map((position) => position && valuesAt(position)[0]);
    for await (const slice of slicesUp(this.findEdge, { from: start, below: end })) {
      const edge = slice.below === end ? below : toPosition([slice.below]);
      yield { from, below: edge };
      from = edge;
    }
  }

  /** A span's rows, each followed by the `extra` values. */
  async *read(span: Span, extra: Fragment[] = [], firstLimit = FIRST_PAGE_ROWS): AsyncIterable<Result> {
    for await (const { from, below } of this.slices(span)) {
      const select = (start: Position | undefined, limit: number) =>
        this.select(
          extra,
          sql`WHERE ${this.where({ from: start, below })} ORDER BY ${sql.join(this.#refs)} LIMIT ${sql.lit(limit)}`,
        );
      yield* readInOrder({ select, positionOf: this.positionOf, from, firstLimit });
    }
  }

  /** The last row's position, or that of the last one up to `through`. With `rows`, it goes up to so many rows back. */
  async last(through?: Position, rows = 1): Promise<Position | undefined> {
    const descending = sql.join(this.#refs.map((column) => sql`${column} DESC`));
    for await (const slice of slicesDown(this.findEdge, through && valuesAt(through)[0])) {
      // The first slice ends at the value of `through`, which is wanted too.
      const end = through === undefined ? undefined : this.is("<=", through);
      const part = inSlice(this.#refs[0], end ? { from: slice.from } : slice);
      const result = await this.select(
        [],
        sql`WHERE ${allOf([part, end, this.where({})])} ORDER BY ${descending} LIMIT ${sql.lit(rows)}`,
      );
      if (result.rows.length > 0) return this.positionOf(result, result.rows.length - 1);
      through = undefined;
    }
    return undefined;
  }

  /** The rows that have a NULL in one of the columns, with at most `limit` in each result. */
  async *unplaced(limit: number): AsyncIterable<Result> {
    const [first, ...others] = this.#refs;
    const select = (where: Fragment) => this.select([], sql`WHERE ${where} LIMIT ${sql.lit(limit)}`);
    yield select(sql`${first} IS NULL`);
    if (others.length === 0) return;
    const hasNull = sql.join(
      others.map((column) => sql`${column} IS NULL`),
      sql` OR `,
    );
    for await (const slice of slicesUp(this.findEdge, {}))
      yield select(sql`${inSlice(first, slice)} AND (${hasNull})`);
  }

  readonly positionOf = (result: Result, index: number): Position =>
    toPosition(
      this.columns.map((column) =>
        asStored(result.rows[index]?.[indexOfColumn(result, column.name)], column),
      ),
    );

  /** The query's columns, and after them the `extra` values. */
  async select(extra: Fragment[], clauses: Fragment): Promise<Result> {
    const { host, relation, run } = this.query;
    const named = extra.map((value, index) => sql`${value} AS ${sql.id(`wakeline_${index}`)}`);
    const result = await run(host.compile(relation.wrapped(clauses, {}, sql.join([sql`q.*`, ...named]))));
    requireColumns(result, relation.names.required);
    return result;
  }
}
