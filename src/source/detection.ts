import type { Awaitable, Row } from "./contract.ts";

/** The values of a row's key columns as exact text, in the order that the key lists them. */
export type RowKey = string[];

/** A value of the cursor column: an id or a time. A Date comes back as ISO 8601 text. */
export type Cursor = string | number;

/** Rows in any order, at once or in pages. A reader that cannot finish must throw, never end early. */
export type Rows = Awaitable<Row[]> | AsyncIterable<Row[]>;

export type ChangeRule =
  | "added"
  | "removed"
  | { field: string; from?: string | number | boolean | null; to?: string | number | boolean | null };

interface Locatable {
  /** The rows as they are now, one answer per key, with `undefined` for a row that is gone. */
  locate?(keys: RowKey[]): Awaitable<(Row | undefined)[]>;
}

interface RowDetection<Self> extends Locatable {
  key: string | readonly string[];
  /** Turns a row as it was read into the payload's types. Keys, cursors and snapshots keep the row as read. */
  convert?(row: Row): Row;
  /** Change it when `read` comes to mean other rows or values, so that the difference is not taken for news. */
  version?: string;
  /** The detection as it was at an earlier version. It gets one last sweep, so that an edit loses nothing. */
  earlier?(version: string): Self;
}

/** New rows of a growing collection. */
export interface AppendDetection extends RowDetection<AppendDetection> {
  mode: "append";
  cursor: string;
  /** Every row whose cursor is `from` or later; without `from`, all rows. Rows read before are recognised. */
  read(from: Cursor | undefined): Rows;
  /** The greatest cursor, if there is a row. Without it, finding the starting point reads every row. */
  latest?(): Awaitable<Cursor | undefined>;
  /** How long a row may take to appear after one with a later cursor. Five minutes unless given. */
  lateSeconds?: number;
  /** Whether `read` compares times as text, blind to their zones. Every zone's present is then read again. */
  comparesText?(): Awaitable<boolean>;
  /** Names the host's open transactions. The rows that they might hold are waited for, however long. */
  openTransactions?(): Awaitable<string[]>;
  /** Like `read`, with rows that are not committed yet. They are waited for, and never sent from here. */
  readUncommitted?(from: Cursor | undefined): Rows;
}

/** Differences between the rows of one sweep and the next. */
export interface DiffDetection extends RowDetection<DiffDetection> {
  mode: "diff";
  changes: Record<string, ChangeRule>;
  /** Every row. One that is left out counts as removed. */
  read(): Rows;
}

/** A detector of the source's own: it takes a checkpoint, and returns events and the next checkpoint. */
export interface CustomDetection extends Locatable {
  mode: "custom";
  /** The checkpoint is any JSON value. The first sweep gets `undefined`, and its events are the baseline. */
  sweep(checkpoint: unknown): Awaitable<{ events: { row: Row; key?: RowKey }[]; checkpoint: unknown }>;
}

export type Detection = AppendDetection | DiffDetection | CustomDetection;

/** Whether a cursor is a number or a time, rather than text of some other kind. */
export function isOrdinal(cursor: Cursor): boolean {
  return typeof cursor === "number" || /^\d{4}-\d\d-\d\d/.test(cursor);
}

/** Whether two cursors could be ids of one fixed width, such as "1009" and "100a", which sort as text. */
export function areSameWidthIds(a: Cursor, b: Cursor): boolean {
  return String(a).length === String(b).length && /^[a-z\d]+$/i.test(`${a}${b}`);
}

export function keyColumns({ key }: { key: string | readonly string[] }): readonly string[] {
  return typeof key === "string" ? [key] : key;
}
