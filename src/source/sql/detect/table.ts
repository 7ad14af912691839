import { sql } from "kysely";
import { MINUTE } from "../../../runtime/clock.ts";
import type { Row } from "../../contract.ts";
import type { Cursor } from "../../detection.ts";
import type { CursorOrder, DigestedRange, KeyRange, Marks, Position, RowPage, Table } from "../../table.ts";
import type { Column, Result } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import { bytesIn, FIRST_PAGE_ROWS, LARGE_PAGE_ROWS } from "../paging.ts";
import { indexOfColumn, readable, toRows } from "../values.ts";
import { Digester } from "./digests.ts";
import { type Fingerprint, fingerprintOf } from "./fingerprint.ts";
import { Order, type Query } from "./order.ts";
import { toPosition, valuesAt } from "./positions.ts";
import { inWindow, isBelowWindow, isNumberText, storedCursor } from "./released-window.ts";

/** A range of up to this many rows is read in one statement. A larger one is paged, and can then be cut. */
const WHOLE_RANGE_ROWS = 6000;
const UNKEYED_ROWS = 100;
/** A look starts this many rows before the last one's end, for transactions that commit out of order. */
const TRAIL_ROWS = 100;
/** How long a plan is trusted, since an index may be added or dropped. */
const PLAN_MS = 10 * MINUTE;

interface Shape {
  key: readonly string[];
  cursor?: string;
  /** The columns whose changes matter. Without it, all of the query's. */
  watched?: readonly string[];
}

/** How the query is read, given the columns that it returns at present. */
interface Plan {
  columns: Column[];
  madeAt: number;
  byKey: Order;
  byCursor?: Order;
  fingerprint: Fingerprint;
  digester: Digester;
}

/** An event's query as a Table. Every comparison of keys or cursors is left to the database. */
export class SqlTable implements Table {
  readonly cursor: CursorOrder | undefined;
  #plan: Plan | undefined;

  constructor(
    private readonly query: Query,
    private readonly shape: Shape,
  ) {
    if (shape.cursor === undefined) return;
    this.cursor = {
      last: async (through) => (await this.#byCursor()).last(through),
      since: (from, marks) => this.#since(from, marks),
      positionOf: async (cursor) =>
        toPosition([storedCursor(query.host.dialect, (await this.#byCursor()).columns[0] as Column, cursor)]),
    };
  }

  async layout(): Promise<string> {
    const { byKey, byCursor } = await this.#refresh();
    const sorted = [...byKey.columns, ...(byCursor?.columns ?? [])];
    return JSON.stringify(
      sorted.map(({ name, type, isText, isBinary, isEnum }) => [name, type, isText, isBinary, isEnum]),
    );
  }

  async *digests(ranges: DigestedRange[]): AsyncIterable<bigint> {
    yield* (await this.#planned()).digester.digests(ranges);
  }

  async *read(range: KeyRange, marks?: Marks): AsyncIterable<RowPage> {
    const plan = await this.#planned();
    const most = plan.digester.isCostly ? 2 * LARGE_PAGE_ROWS : WHOLE_RANGE_ROWS;
    // In steps, so that a few distinct statements serve every range.
    const limit =
      range.rows > most
        ? FIRST_PAGE_ROWS
        : FIRST_PAGE_ROWS * 2 ** Math.ceil(Math.log2(1 + range.rows / FIRST_PAGE_ROWS));
    const extra = [...this.#sides(plan, marks), plan.fingerprint.ofRow];
    for await (const result of plan.byKey.read(range, extra, limit)) {
      let digest = 0n;
      for (const values of result.rows) digest += BigInt(values.at(-1) as string);
      yield { ...this.#toPage(result, extra.length, marks), digest, bytes: bytesIn(result) };
    }
  }

  async *unkeyed(): AsyncIterable<Row[]> {
    let room = UNKEYED_ROWS;
    for await (const result of (await this.#planned()).byKey.unplaced(UNKEYED_ROWS)) {
      yield this.#toPage(result, 0).rows;
      room -= result.rows.length;
      if (room <= 0) return;
    }
  }

  async padded(names: readonly string[]): Promise<string[]> {
    const plan = await this.#planned();
    return names.filter((name) => plan.columns[indexOfColumn(plan, name)]?.paddedTo);
  }

  /** Plain rows, for `check`: all in key order, or those from a cursor on. */
  async *rows(from?: Cursor): AsyncIterable<Row[]> {
    const { byKey, byCursor } = await this.#planned();
    const pages =
      from === undefined || !byCursor
        ? byKey.read({})
        : byCursor.read({ from: await this.cursor?.positionOf(from) });
    for await (const result of pages) yield this.#toPage(result, 0).rows;
    if (from === undefined) yield* this.unkeyed();
  }

  async greatestCursor(): Promise<Cursor | undefined> {
    const last = await this.cursor?.last();
    return last && (readable(valuesAt(last)[0]) as Cursor);
  }

  async *#since(from: Position | undefined, marks: Marks): AsyncIterable<RowPage & { trail?: Position }> {
    const byCursor = await this.#byCursor();
    const extra = this.#sides(await this.#planned(), marks);
    let before: Result | undefined;
    for await (const result of byCursor.read({ from }, extra)) {
      const rows = [...(before?.rows.slice(-TRAIL_ROWS) ?? []), ...result.rows];
      before = { ...result, rows };
      const trail =
        rows.length > TRAIL_ROWS ? byCursor.positionOf(before, rows.length - TRAIL_ROWS) : undefined;
      yield { ...this.#toPage(result, extra.length, marks), trail };
    }
  }

  /** Two values for each row: whether it is news, and whether it is old. */
  #sides({ byCursor }: Plan, marks: Marks | undefined): Fragment[] {
    if (!marks || !byCursor) return [];
    const { newAfter, window, oldBefore } = marks;
    const column = byCursor.columns[0] as Column;
    const isAfter = newAfter === undefined ? byCursor.where({}) : byCursor.is(">", newAfter);
    const isNews = window ? inWindow(this.query.host.dialect, column, window) : isAfter;
    const hasAge = oldBefore !== undefined && !isNumberText(column, valuesAt(oldBefore)[0]);
    const isOld = hasAge ? byCursor.is("<", oldBefore) : sql`1 = 0`;
    return [isNews, isOld].map((condition) => sql`CASE WHEN ${condition} THEN 1 ELSE 0 END`);
  }

  #toPage(result: Result & { next?: Position }, extra: number, marks?: Marks): RowPage {
    const width = result.columns.length - extra;
    const rows = toRows(
      { ...result, columns: result.columns.slice(0, width) },
      this.query.relation.names.declared,
    );
    const { cursor } = this.shape;
    if (!marks || cursor === undefined) return { rows, next: result.next };
    const isNews = result.rows.map(
      (values, index) =>
        Number(values[width]) === 1 && !(marks.window && isBelowWindow(rows[index]?.[cursor], marks.window)),
    );
    return {
      rows,
      isNews,
      isOld: result.rows.map((values) => Number(values[width + 1]) === 1),
      next: result.next,
    };
  }

  async #byCursor(): Promise<Order> {
    return (await this.#planned()).byCursor as Order;
  }

  async #planned(): Promise<Plan> {
    return this.#plan ?? this.#refresh();
  }

  async #refresh(): Promise<Plan> {
    const { query, shape } = this;
    const { columns } = await query.relation.select(sql`LIMIT 0`, {}, query.run);
    const isSame = JSON.stringify(columns) === JSON.stringify(this.#plan?.columns);
    if (this.#plan && isSame && performance.now() - this.#plan.madeAt < PLAN_MS) return this.#plan;

    const named = (names: readonly string[]): Column[] =>
      [...new Set(names)].flatMap((name) => columns[indexOfColumn({ columns }, name)] ?? []);
    const byKey = await Order.of(query, named(shape.key));
    const byCursor =
      shape.cursor === undefined ? undefined : await Order.of(query, named([shape.cursor, ...shape.key]));
    // Two columns of one name cannot be named in SQL.
    const distinct = columns.filter(
      ({ name }) => columns.filter((other) => other.name === name).length === 1,
    );
    const fingerprint = fingerprintOf(query.host.dialect, shape.watched ? named(shape.watched) : distinct);
    const digester = new Digester(query, byKey, fingerprint);
    this.#plan = { columns, madeAt: performance.now(), byKey, byCursor, fingerprint, digester };
    return this.#plan;
  }
}
