import { sql } from "kysely";
import { MINUTE } from "../../../runtime/clock.ts";
import type { Row } from "../../contract.ts";
import type { Cursor, RowKey } from "../../detection.ts";
import { integerOf } from "../../ids.ts";
import {
  type CursorOrder,
  type KeyRange,
  type Marks,
  type Position,
  type RowPage,
  type Shape,
  type Table,
  TRAIL_ROWS,
} from "../../table.ts";
import type { Column, Purpose, Result } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import type { Relation } from "../relation.ts";
import { asStored, bytesIn, indexOfColumn, readable, toRows } from "../values.ts";
import { databaseAt } from "./database.ts";
import { Digester } from "./digests.ts";
import { type Fingerprint, fingerprintOf } from "./fingerprint.ts";
import { meaningIn } from "./meaning.ts";
import { FIRST_PAGE_ROWS, LARGE_PAGE_ROWS, Order } from "./order.ts";
import { toPosition, valuesAt } from "./positions.ts";
import { edgesOf } from "./slices.ts";

/** The size that ranges are cut to. They are larger where each statement runs the whole query anyway. */
const RANGE = { rows: 250, costlyRows: 4000, bytes: 4_000_000 };
const UNKEYED_ROWS = 100;
const TIME = /^\d{4}-\d\d-\d\d/;
/** A number kept as text, which the database does not sort as it grows: "100" is before "99". */
const UNPADDED_NUMBER = /^[1-9](\d*|\d{0,8}\.\d+)$/;
/** How long a plan is trusted, since an index may be added or dropped. */
const PLAN_MS = 10 * MINUTE;

interface Roles {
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
  meanings: Map<string, (text: string) => unknown>;
}

/** An event's query as a Table. Every comparison of keys or cursors is left to the database. */
export class SqlTable implements Table {
  readonly cursor: CursorOrder | undefined;
  #plan: Plan | undefined;

  constructor(
    private readonly relation: Relation,
    private readonly roles: Roles,
  ) {
    if (roles.cursor === undefined) return;
    this.cursor = {
      last: async (through, rows) => (await this.#planned()).byCursor?.last(through, rows),
      since: (from, marks) => this.#since(from, marks),
      isText(position) {
        const [value] = valuesAt(position);
        return value instanceof Uint8Array || (typeof value === "string" && !TIME.test(value));
      },
    };
  }

  get rangeRows(): number {
    return this.#plan?.digester.isCostly ? RANGE.costlyRows : RANGE.rows;
  }

  async describe(): Promise<Shape> {
    const { byKey, byCursor } = await this.#refresh();
    const sorted = [...byKey.columns, ...(byCursor?.columns ?? [])];
    const types = sorted.map((one) => [one.name, one.type, one.isText, one.isBinary, one.isEnum]);
    return { database: databaseAt(this.relation.host.address), layout: JSON.stringify(types) };
  }

  meaningOf(column: string, text: string): unknown {
    return this.#plan?.meanings.get(column)?.(text) ?? text;
  }

  async *moved<Range extends KeyRange>(ranges: Range[]): AsyncIterable<Range[]> {
    yield* (await this.#planned()).digester.moved(ranges);
  }

  async *read(range: KeyRange, marks?: Marks): AsyncIterable<RowPage> {
    const plan = await this.#planned();
    // The limit is rounded up in steps, so that a few distinct statements serve every range.
    const steps = Math.ceil(Math.log2(1 + Math.min(range.rows, LARGE_PAGE_ROWS) / FIRST_PAGE_ROWS));
    const extra = [...sidesOf(plan.byCursor, marks), plan.fingerprint.ofRow];
    let filled = 0;
    for await (const result of plan.byKey.read(range, extra, FIRST_PAGE_ROWS * 2 ** steps)) {
      const { length } = result.rows;
      const rangeRows = Math.min(this.rangeRows, Math.ceil((RANGE.bytes * length) / (bytesIn(result) || 1)));
      const cuts = new Map<number, Position>();
      // A range is not cut before it has grown by half, so that one new row does not cut it.
      for (let at = 0; at + rangeRows / 2 <= length && length > at; at++, filled++) {
        const position = filled >= rangeRows && plan.byKey.positionOf(result, at);
        if (!position || (at > 0 && position === plan.byKey.positionOf(result, at - 1))) continue;
        cuts.set(at, position);
        filled = 0;
      }
      filled += Math.min(length, Math.ceil(rangeRows / 2) - 1);
      const fingerprints = result.rows.map((values) => BigInt(values.at(-1) as string));
      yield { ...this.#toPage(result, extra.length, marks), fingerprints, cuts };
    }
  }

  async find(keys: RowKey[], purpose: Purpose = "sweep"): Promise<(Row | undefined)[]> {
    if (keys.length > 0) await this.#planned();
    return this.relation.find(this.roles.key, keys, {}, purpose, this.meaningOf.bind(this));
  }

  async *unkeyed(): AsyncIterable<Row[]> {
    let room = UNKEYED_ROWS;
    for await (const result of (await this.#planned()).byKey.unplaced(UNKEYED_ROWS)) {
      yield this.#toPage(result, 0).rows;
      room -= result.rows.length;
      if (room <= 0) return;
    }
  }

  /** Plain rows, for `check`: all in key order, or those from a cursor on. */
  async *rows(from?: Cursor): AsyncIterable<Row[]> {
    const { byKey, byCursor } = await this.#planned();
    const pages =
      from === undefined || !byCursor
        ? byKey.read({})
        : byCursor.read({ from: toPosition([this.#asStored(from, byCursor.columns[0] as Column)]) });
    for await (const result of pages) yield this.#toPage(result, 0).rows;
    if (from === undefined) yield* this.unkeyed();
  }

  async greatestCursor(): Promise<Cursor | undefined> {
    const last = await this.cursor?.last();
    return last && (readable(valuesAt(last)[0]) as Cursor);
  }

  async *#since(from: Position | undefined, marks: Marks): AsyncIterable<RowPage & { trail?: Position }> {
    const byCursor = (await this.#planned()).byCursor as Order;
    const extra = sidesOf(byCursor, marks);
    let before: Result | undefined;
    for await (const result of byCursor.read({ from }, extra)) {
      const rows = [...(before?.rows.slice(-TRAIL_ROWS) ?? []), ...result.rows];
      before = { ...result, rows };
      const trail =
        rows.length > TRAIL_ROWS ? byCursor.positionOf(before, rows.length - TRAIL_ROWS) : undefined;
      yield { ...this.#toPage(result, extra.length, marks), trail };
    }
  }

  #toPage(result: Result, extra: number, marks?: Marks): RowPage {
    const width = result.columns.length - extra;
    // Without this check, keys that a migration has just respelled would pass for new ones.
    for (const { name, type } of (this.#plan?.byCursor ?? this.#plan?.byKey)?.columns ?? [])
      if (result.columns[indexOfColumn(result, name)]?.type !== type)
        throw new Error(`the type of ${name} has just changed`);
    const rows = toRows({ ...result, columns: result.columns.slice(0, width) }, this.relation.names.declared);
    if (!marks || !this.cursor) return { rows };
    const side = (at: number): boolean[] => result.rows.map((values) => Number(values[width + at]) === 1);
    return { rows, isNews: side(0), isOld: side(1) };
  }

  // On SQLite, an integer that is too large for a number was read as text.
  #asStored(cursor: Cursor, column: Column): unknown {
    const mayBeLong = this.relation.host.dialect === "sqlite" && !column.isText;
    return (mayBeLong && integerOf(String(cursor))) || asStored(cursor, column);
  }

  async #planned(): Promise<Plan> {
    return this.#plan ?? this.#refresh();
  }

  async #refresh(): Promise<Plan> {
    const { relation, roles } = this;
    const columns = await relation.describe("sweep");
    const isSame = JSON.stringify(columns) === JSON.stringify(this.#plan?.columns);
    if (this.#plan && isSame && performance.now() - this.#plan.madeAt < PLAN_MS) return this.#plan;

    const named = (names: readonly string[]): Column[] =>
      [...new Set(names)].flatMap((name) => columns[indexOfColumn({ columns }, name)] ?? []);
    const orderBy = async (sorted: Column[]): Promise<Order> =>
      new Order(relation, sorted, await edgesOf(relation, sorted[0] as Column));
    const byKey = await orderBy(named(roles.key));
    const byCursor = roles.cursor ? await orderBy(named([roles.cursor, ...roles.key])) : undefined;
    // Two columns of one name cannot be named in SQL.
    const distinct = columns.filter(
      (one) => !columns.some((other) => other !== one && other.name === one.name),
    );
    const fingerprint = fingerprintOf(relation.host.dialect, roles.watched ? named(roles.watched) : distinct);
    const digester = new Digester(relation, byKey, fingerprint);
    const meanings = new Map(
      relation.names.declared.flatMap((name) =>
        named([name]).map((column) => [name, meaningIn(column, relation.timeZone)] as const),
      ),
    );
    this.#plan = { columns, madeAt: performance.now(), byKey, byCursor, fingerprint, digester, meanings };
    return this.#plan;
  }
}

/** Two more columns: whether a row is after `marks.newAfter`, and whether it is before `marks.oldBefore`. */
function sidesOf(byCursor: Order | undefined, marks: Marks | undefined): Fragment[] {
  if (!marks || !byCursor) return [];
  const { newAfter, oldBefore } = marks;
  const [value] = oldBefore ? valuesAt(oldBefore) : [];
  const isNumberText =
    byCursor.columns[0]?.isText && typeof value === "string" && UNPADDED_NUMBER.test(value);
  const isNews = newAfter ? byCursor.is(">", newAfter) : byCursor.where({});
  const isOld = oldBefore && !isNumberText ? byCursor.is("<", oldBefore) : sql`1 = 0`;
  return [isNews, isOld].map((condition) => sql`CASE WHEN ${condition} THEN 1 ELSE 0 END`);
}
