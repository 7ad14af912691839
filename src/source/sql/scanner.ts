import { sql } from "kysely";
import type { Row } from "../contract.ts";
import { areSameWidthIds, type Cursor, isOrdinal } from "../detection.ts";
import type { Column } from "./driver.ts";
import type { Fragment, Host, Runner } from "./host.ts";
import { readInOrder } from "./paging.ts";
import { type Relation, ref } from "./relation.ts";
import { type Slice, type Slicer, slicerOf, within } from "./slices.ts";
import {
  atLeastNumber,
  isNumberText,
  isSmallerNumberText,
  NUMBER,
  numbersDescending,
  slicesFromTime,
} from "./text-cursor.ts";
import { asStored, indexOfColumn, integerOf, readable, toRows } from "./values.ts";

const STRAY_VALUES = 4;
const ANY_ROW = sql`1 = 1`;

/** Reads an event's query in the order of some of its columns. The first of them is an append's cursor. */
export class Scanner {
  constructor(
    private readonly host: Host,
    private readonly relation: Relation,
    private readonly order: readonly string[],
    private readonly run: Runner,
  ) {}

  async *all(): AsyncIterable<Row[]> {
    const [first] = await this.#sortedBy();
    for await (const slice of (await this.#slicer()).up({})) {
      if (slice.from === undefined && slice.below === undefined) return yield* this.#read(ANY_ROW);
      yield* this.#readSlice(slice);
    }
    yield* this.#read(sql`${first} IS NULL`);
  }

  /** The rows whose cursor is at least `from`, and is not NULL. */
  async *since(from: Cursor | undefined): AsyncIterable<Row[]> {
    const column = await this.#cursor();
    // An integer too large for a number was kept as text, which SQLite would sort after every integer.
    const bound = (this.host.dialect === "sqlite" && integerOf(String(from))) || asStored(from, column);
    if (!column.isText) return yield* this.#readUp([{ from: bound }]);
    const pages = isNumberText(from)
      ? this.#readUp([{}], atLeastNumber(this.#asText(column), from))
      : this.#readUp(slicesFromTime(from) ?? [{ from: bound }]);
    for await (const rows of pages)
      yield rows.filter((row) => !isSmallerNumberText(row[this.order[0] as string], from));
  }

  /** The greatest cursor. A stray "n/a" or "infinity" above its numbers or times is passed over. */
  async greatest(): Promise<Cursor | undefined> {
    const strays: Cursor[] = [];
    while (strays.length < STRAY_VALUES) {
      const cursor = await this.#lastBelow(strays.at(-1));
      if (cursor === undefined) break;
      if (isOrdinal(cursor)) return this.#greatestLike(cursor);
      if (NUMBER.test(String(cursor)))
        return strays.find((id) => areSameWidthIds(id, cursor)) ?? this.#greatestLike(cursor);
      strays.push(cursor);
    }
    return strays[0];
  }

  async comparesText(): Promise<boolean> {
    return Boolean((await this.#cursor()).isText);
  }

  // A SQLite expression can hold integers beside its text, and all text sorts after those.
  #asText(column: Column): Fragment {
    return this.host.dialect === "sqlite" ? sql`CAST(${ref(column)} AS TEXT)` : ref(column);
  }

  /** The greatest number or time, given the one that the database sorts last. */
  async #greatestLike(last: Cursor): Promise<Cursor | undefined> {
    const column = await this.#cursor();
    if (!column.isText) return last;
    if (isNumberText(last)) {
      const greatest = await this.#first(numbersDescending(this.host.dialect, this.#asText(column)));
      return Number(greatest) >= Number(last) ? greatest : last;
    }
    const [spaced] = slicesFromTime(last) ?? [];
    return (spaced && (await this.#lastIn(spaced))) ?? last;
  }

  async #lastBelow(below: Cursor | undefined): Promise<Cursor | undefined> {
    for await (const slice of (await this.#slicer()).down(below)) {
      const cursor = await this.#lastIn(slice);
      if (cursor !== undefined) return cursor;
    }
    return undefined;
  }

  async #lastIn(slice: Slice): Promise<Cursor | undefined> {
    const column = ref(await this.#cursor());
    return this.#first(sql`WHERE ${within(column, slice)} ORDER BY ${column} DESC`);
  }

  async #first(clauses: Fragment): Promise<Cursor | undefined> {
    const { name } = await this.#cursor();
    const result = await this.#select(sql`${clauses} LIMIT 1`);
    const value = result.rows[0]?.[indexOfColumn(result, name)];
    if (value instanceof Uint8Array)
      throw new Error(`the cursor ${name} is binary; use a number, time or text`);
    return readable(value) as Cursor | undefined;
  }

  async *#readUp(ranges: Slice[], filter = ANY_ROW): AsyncIterable<Row[]> {
    const slicer = await this.#slicer();
    for (const range of ranges) {
      for await (const slice of slicer.up(range)) yield* this.#readSlice(slice, filter);
    }
  }

  async *#readSlice({ from, below }: Slice, filter = ANY_ROW): AsyncIterable<Row[]> {
    const [first] = await this.#sortedBy();
    const start = within(first, { from });
    yield* this.#read(start, below === undefined ? filter : sql`${filter} AND ${first} < ${below}`);
  }

  async *#read(start: Fragment, filter = ANY_ROW): AsyncIterable<Row[]> {
    const { host, order, relation } = this;
    const columns = await this.#sortedBy();
    const scan = { dialect: host.dialect, select: this.#select, order, columns, start, filter };
    for await (const page of readInOrder(scan)) {
      if (page.rows.length > 0) yield toRows(page, relation.names.declared);
    }
  }

  async #sortedBy(): Promise<[Fragment, ...Fragment[]]> {
    const columns: Fragment[] = [];
    for (const name of this.order) {
      const column = await this.relation.column(name, "sweep");
      columns.push(column.isEnum ? sql`CAST(${ref(column)} AS CHAR)` : ref(column));
    }
    return columns as [Fragment, ...Fragment[]];
  }

  async #slicer(): Promise<Slicer> {
    const column = await this.#cursor();
    const range = sql`WHERE ${within(ref(column), { from: 0, below: 0 })} ORDER BY ${ref(column)}`;
    return slicerOf(this.host, column, this.relation.wrapped(range, {}));
  }

  #cursor(): Promise<Column> {
    return this.relation.column(this.order[0] as string, "sweep");
  }

  readonly #select = (clauses: Fragment) => this.relation.select(clauses, {}, this.run);
}
