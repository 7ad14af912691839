// Gives the detector all of a list's rows with few requests, though the app gives them in pages that shift.
//
// Pages shift: when a row of page 1 is deleted before page 2 is read, another is on neither. So a reading of several
// pages is believed only if it has every row of the one before. If it has not, the list is read again, and a row is
// missing only when all the readings lack it.
//
// Reading stops early in two ways. A list that is seen to be newest first ends at the first row before `from`. And after
// a page whose last row is unchanged, the rest is taken to be unchanged too, if the list's `total` agrees. That is wrong
// when far rows are edited, or one comes as another goes, so every hour a reading goes to the end. A row that is waiting
// out `settleSeconds` is always read, since its event has the values that it has when the wait ends.
//
// Example: 900 comments are known, and an old one is approved. Page 1 is unchanged, but the total is 901, so reading
// goes on. With the comment on page 3, the rows add up, and that page is the last.
import { isDeepStrictEqual } from "node:util";
import { expiry, HOUR, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { greatestOf, isAfter, toCursor } from "../cursor-values.ts";
import { type Cursor, keyColumns } from "../detection.ts";
import type { Row } from "../guarded.ts";
import type { ListConfig } from "./config.ts";
import type { ListReader } from "./reader.ts";

const MAX_READINGS = 3;
const ROWS_THAT_SHOW_ORDER = 100;
const WHOLE_EVERY_MS = HOUR;

interface Reading {
  from: Cursor | undefined;
  /** By identity, in the list's order. */
  rows: Map<string, Row>;
  pages: number;
  /** No row came twice, and the total stayed the same. */
  isSteady: boolean;
  /** By how many the list's total exceeds `rows`, as it does where the config leaves some out. */
  uncounted: number | undefined;
  /** Whether it is time to read to the end. */
  isOld(): boolean;
}

export class List {
  /** The last reading that was believed. */
  #known: Reading | undefined;
  /** The identity of each new or changed row → the time at which its `settleSeconds` are over. */
  readonly #settling = new Map<string, number>();

  constructor(
    private readonly reader: ListReader,
    private readonly config: ListConfig & { get: string; settleSeconds?: number },
    private readonly clock: MonotonicClock,
  ) {}

  /** Each row once, from a cursor on. */
  async *read(from: Cursor | undefined): AsyncGenerator<Row[]> {
    const known = this.#known?.from === from ? this.#known : undefined;
    const given = new Set<string>();
    const began = this.clock.now();
    let before = known;
    for (let count = 1; count <= MAX_READINGS; count++) {
      const reading: Reading = yield* this.#readOnce(from, known, given);
      const hasAllOf = (other: Reading | undefined): boolean =>
        other !== undefined && [...other.rows.keys()].every((key) => reading.rows.has(key));
      const isSure = reading.isSteady || count === 1 || count === MAX_READINGS;
      if (reading.pages === 1 || (hasAllOf(before) && isSure)) {
        if (!hasAllOf(known) || reading.rows.size !== known?.rows.size) await this.reader.verify();
        this.#noteSettling(reading, began);
        this.#known = reading;
        return;
      }
      before = reading;
    }
    throw new Error("the list kept shifting between its pages. Sort it by a column in which no two rows tie");
  }

  /** The greatest cursor. */
  async latest(): Promise<Cursor | undefined> {
    const cursors: (Cursor | undefined)[] = [];
    for await (const { rows } of this.reader.pages(this.config)) {
      for (const row of rows) cursors.push(this.#cursorOf(row));
      if (isNewestFirst(cursors)) break;
    }
    return greatestOf(cursors);
  }

  async *#readOnce(
    from: Cursor | undefined,
    known: Reading | undefined,
    given: Set<string>,
  ): AsyncGenerator<Row[], Reading> {
    const rows = new Map<string, Row>();
    const totals = new Set<number | undefined>();
    let [pages, hasRepeats, isOld] = [0, false, expiry(this.clock, WHOLE_EVERY_MS)];
    const cursors: (Cursor | undefined)[] = [];
    const take = (some: Row[]): Row[] =>
      some.filter((row) => {
        const identity = this.#identityOf(row);
        hasRepeats ||= rows.has(identity);
        rows.set(identity, row);
        return !given.has(identity) && given.add(identity);
      });
    const isBeforeStart = (row: Row): boolean =>
      this.#cursorOf(row) !== undefined && isAfter(from, this.#cursorOf(row));
    // With {cursor} in the request, the app has chosen the rows itself, and its total counts them all.
    const isNarrowed = this.config.get.includes("{cursor}");

    for await (const page of this.reader.pages(this.config, from)) {
      pages++;
      totals.add(page.total);
      yield take(isNarrowed ? page.rows : page.rows.filter((row) => !isBeforeStart(row)));
      const last = page.rows.at(-1);
      if (!last || page.isLast) continue;
      for (const row of page.rows) cursors.push(this.#cursorOf(row));
      if (!isNarrowed && isBeforeStart(last) && isNewestFirst(cursors)) break;
      const rest = known && this.#restAfter(last, rows, known, page.total);
      if (!rest) continue;
      yield take(rest);
      isOld = known.isOld;
      break;
    }
    const [total] = totals;
    const uncounted = total === undefined ? undefined : total - rows.size;
    return { from, rows, pages, isSteady: !hasRepeats && totals.size === 1, uncounted, isOld };
  }

  /** The rows that followed `last` in the known reading, if nothing says that they have changed. */
  #restAfter(last: Row, read: Reading["rows"], known: Reading, total: number | undefined): Row[] | undefined {
    const identity = this.#identityOf(last);
    if (!known.isSteady || known.isOld() || !isDeepStrictEqual(known.rows.get(identity), last))
      return undefined;
    const entries = [...known.rows];
    const end = entries.findIndex(([key]) => key === identity);
    const unread = entries.slice(end).filter(([key]) => !read.has(key));
    if (unread.some(([key]) => this.#settling.has(key))) return undefined;
    const rest = unread.map(([, row]) => row);
    if (total !== undefined) return total - read.size - rest.length === known.uncounted ? rest : undefined;
    // A diff's cursor stands in for the total where the latest changes come first, and none of those rows is missing.
    const [[, top = last] = []] = entries;
    const isByChange = this.config.mode === "diff" && isAfter(this.#cursorOf(top), this.#cursorOf(last));
    return isByChange && entries.slice(0, end).every(([key]) => read.has(key)) ? rest : undefined;
  }

  #noteSettling({ rows }: Reading, began: number): void {
    const { settleSeconds } = this.config;
    if (!settleSeconds) return;
    for (const [key, overAt] of this.#settling) if (overAt <= began) this.#settling.delete(key);
    for (const [key, row] of rows)
      if (!isDeepStrictEqual(this.#known?.rows.get(key), row))
        this.#settling.set(key, this.clock.now() + settleSeconds * SECOND);
  }

  #cursorOf(row: Row): Cursor | undefined {
    return toCursor(row[this.config.cursor ?? ""]);
  }

  #identityOf(row: Row): string {
    const key = keyColumns(this.config).map((column) => row[column] ?? row);
    return JSON.stringify([key, this.config.mode === "append" && this.#cursorOf(row)]);
  }
}

/** Whether nearly every cursor is before the one above it. A few may not be, as after a pinned row or one that was written late. */
function isNewestFirst(read: (Cursor | undefined)[]): boolean {
  const cursors = read.slice(-ROWS_THAT_SHOW_ORDER);
  const steps = (isStep: typeof isAfter): number =>
    cursors.filter((cursor, at) => at > 0 && isStep(cursors[at - 1], cursor)).length;
  return steps(isAfter) > 4 * steps((a, b) => isAfter(b, a));
}
