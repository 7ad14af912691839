import { SECOND } from "../runtime/clock.ts";
import { toJson } from "../runtime/json.ts";
import { digest } from "../runtime/tokens.ts";
import type { Row } from "../source/contract.ts";
import { type AppendDetection, type Cursor, keyColumns, type RowKey } from "../source/detection.ts";
import { Comparison, keyOf } from "./comparison.ts";
import { earliestNewTime, idBefore, isAfter, isStray, isTime, toCursor } from "./cursor-values.ts";
import type { Sweep } from "./sweep.ts";

const DEFAULT_LATE_SECONDS = 300;

/** Enough of a row to know it again. */
export interface Witness {
  cursor: Cursor;
  digest: string;
}

export interface Reading {
  comparison: Comparison;
  count: number;
  /** The row with the greatest cursor. */
  last?: Witness;
  /** The greatest cursor among the rows that had not been seen. */
  lastNew?: Cursor;
}

/** The questions that one sweep asks of a growing collection. */
export class AppendReader {
  constructor(
    private readonly sweep: Sweep,
    private readonly detection: AppendDetection,
  ) {}

  get lateMs(): number {
    return (this.detection.lateSeconds ?? DEFAULT_LATE_SECONDS) * SECOND;
  }

  /** Reads from a cursor on, and records each row that has not been seen. Those through `oldThrough` are silent. */
  async read(from: Cursor | undefined, oldThrough?: Cursor): Promise<Reading> {
    const comparison = new Comparison(this.sweep, this.detection, {
      identify: (row, key) => this.#identify(row, key) ?? `${this.detection.cursor}: the cursor is NULL`,
      judge: (row) => {
        const cursor = this.#cursorOf(row);
        if (isAfter(cursor, reading.lastNew)) reading.lastNew = cursor;
        return { events: isAfter(cursor, oldThrough) && !isStray(oldThrough) ? [{}] : [] };
      },
    });
    const reading: Reading = { comparison, count: 0 };
    for await (const rows of this.sweep.steps(this.detection.read(from))) {
      await comparison.take(rows);
      reading.count += rows.length;
      reading.last = this.#lastOf(rows, reading.last);
    }
    return reading;
  }

  async latest(): Promise<Cursor | undefined> {
    if (this.detection.latest) return toCursor(await this.detection.latest());
    let last: Witness | undefined;
    for await (const rows of this.sweep.steps(this.detection.read(undefined)))
      last = this.#lastOf(rows, last);
    return last?.cursor;
  }

  async hasMoreUnseenThan(most: number, from: Cursor | undefined): Promise<boolean> {
    let unseen = 0;
    for await (const rows of this.sweep.steps(this.detection.read(from))) {
      unseen += rows.filter((row) => this.#isUnseen(row)).length;
      if (unseen > most) return true;
    }
    return false;
  }

  async hasUncommitted(from: Cursor | undefined, through: Cursor): Promise<boolean> {
    for await (const rows of this.sweep.steps(this.detection.readUncommitted?.(from) ?? [])) {
      if (rows.some((row) => !isAfter(this.#cursorOf(row), through) && this.#isUnseen(row))) return true;
    }
    return false;
  }

  async has(witness: Witness): Promise<boolean> {
    for await (const rows of this.sweep.steps(this.detection.read(witness.cursor))) {
      if (this.#includes(rows, witness)) return true;
    }
    return false;
  }

  /** The last of the first `count` rows. Only a source that can find its latest row is trusted to do this cheaply. */
  async early(count: number): Promise<Witness | undefined> {
    if (!this.detection.latest) return undefined;
    const rows = await this.sweep.peek(this.detection.read(undefined));
    return this.#lastOf(rows.slice(0, count), undefined);
  }

  /** Like `has`, without reading all that follows an early row. */
  async hasEarly(witness: Witness): Promise<boolean> {
    return this.#includes(await this.sweep.peek(this.detection.read(witness.cursor)), witness);
  }

  /** The floor that a latest cursor allows: for a time, the earliest to come, and for an id, `ids` before it. */
  async floorBelow(latest: Cursor, ids: number): Promise<Cursor | undefined> {
    if (isStray(latest)) return undefined;
    if (!this.isTime(latest)) return idBefore(latest, ids);
    const isText = await this.detection.comparesText?.();
    return earliestNewTime(latest, this.sweep.parts.clock.now(), this.lateMs, isText);
  }

  isTime(cursor: Cursor): boolean {
    return isTime(cursor, keyColumns(this.detection).join() === this.detection.cursor);
  }

  #includes(rows: Row[], witness: Witness): boolean {
    return rows.some(
      (row) => this.#cursorOf(row) === witness.cursor && digest(toJson(row)) === witness.digest,
    );
  }

  #lastOf(rows: Row[], soFar: Witness | undefined): Witness | undefined {
    let [last, cursor] = [undefined as Row | undefined, soFar?.cursor];
    for (const row of rows) {
      if (isAfter(this.#cursorOf(row), cursor)) [last, cursor] = [row, this.#cursorOf(row)];
    }
    return last && cursor !== undefined ? { cursor, digest: digest(toJson(last)) } : soFar;
  }

  #identify(row: Row, key: RowKey | undefined) {
    const cursor = this.#cursorOf(row);
    if (!key || cursor === undefined) return undefined;
    return { key: JSON.stringify([String(cursor), ...key]), value: JSON.stringify(cursor) };
  }

  #isUnseen(row: Row): boolean {
    const identity = this.#identify(row, keyOf(this.detection, row));
    return identity !== undefined && !this.sweep.parts.memory.find(identity.key);
  }

  #cursorOf(row: Row): Cursor | undefined {
    return toCursor(row[this.detection.cursor]);
  }
}
