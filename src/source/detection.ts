import type { Awaitable, Row } from "./guarded.ts";
import type { Cursor, Table } from "./table.ts";

export type { Cursor };

/** The values of a row's key columns as exact text, in the order that the key lists them. */
export type RowKey = string[];

/** Rows in any order, at once or in pages. A reader that cannot finish must throw, never end early. */
export type Rows = Awaitable<Row[]> | AsyncIterable<Row[]>;

type Scalar = string | number | boolean | null;

/** A change of one column: from one of these values, to one of those. */
export interface FieldRule {
  field: string;
  from?: Scalar | readonly Scalar[];
  to?: Scalar | readonly Scalar[];
  /** Also matches a row that is added with one of the values in `to`. */
  orAdded?: boolean;
}

/** What makes an event in a diff: a row that enters the result, one that leaves it, or a change of one column. */
export type ChangeRule = "added" | "removed" | FieldRule;

interface Locatable {
  /** The rows as they are now, one answer per key, with `undefined` for a row that is gone. */
  locate?(keys: RowKey[]): Awaitable<(Row | undefined)[]>;
}

interface RowDetection<Self> extends Locatable {
  key: string | readonly string[];
  /** A column that never changes, such as a creation time. A row with another value there is another row. */
  since?: string;
  /** Turns a row as it was read into the payload's types. Keys, cursors and snapshots keep the row as read. */
  convert?(row: Row): Row;
  /** Change it when `read` comes to mean other rows or values, so that the difference makes no events. */
  version?: string;
  /** The detection as it was at an earlier version. With it, an edit loses nothing. */
  earlier?(version: string): Self;
  /** The SQL source's way to have the database do the comparing. Sweeps then use it in place of `read`. */
  table?: Table;
  /** The rows are a list in the app's API. Its sweeps are paced as a table's are, and no row can be found by its key. */
  isList?: true;
}

/** New rows of a growing collection. */
export interface AppendDetection extends RowDetection<AppendDetection> {
  mode: "append";
  /** A column that grows with each new row. Without it, every sweep reads all rows. */
  cursor?: string;
  /** Every row whose cursor is `from` or later; without `from`, all rows. Rows read before are recognised. */
  read(from: Cursor | undefined): Rows;
  /** The greatest cursor, if there is a row. Without it, finding the starting point reads every row. */
  latest?(): Awaitable<Cursor | undefined>;
  /** How long a row may take to appear after one with a later cursor. Five minutes unless given. */
  lateSeconds?: number;
  /** Whether `read` compares times as text, blind to their zones. Every zone's present is then read again. */
  comparesText?(): Awaitable<boolean>;
}

/** Differences between the rows of one sweep and the next. */
export interface DiffDetection extends RowDetection<DiffDetection> {
  mode: "diff";
  changes: Record<string, ChangeRule>;
  /** With `table`: a column that grows with each change, where the rows are looked at first. */
  cursor?: string;
  /** Every row. One that is left out counts as removed. */
  read(): Rows;
}

/** A detector of the source's own: it takes a checkpoint, and returns events and the next checkpoint. */
export interface CustomDetection extends Locatable {
  mode: "custom";
  /** The checkpoint is any JSON value. The first sweep gets `undefined`, and its events are the baseline. */
  sweep(checkpoint: unknown): Awaitable<{ events: { row: Row; key?: RowKey }[]; checkpoint: unknown }>;
}

/** How an event type's changes are found. Without one, its events are pushed. */
export type Detection = AppendDetection | DiffDetection | CustomDetection;

export function isList(detection: Detection): boolean {
  return detection.mode !== "custom" && detection.isList === true;
}

export function keyColumns({ key }: { key: string | readonly string[] }): readonly string[] {
  return typeof key === "string" ? [key] : key;
}
