import type { Awaitable, Row } from "./contract.ts";

/** The values of a row's key columns as exact text, in the order that the key lists them. */
export type RowKey = string[];

export type ChangeRule =
  | "added"
  | "removed"
  | { field: string; from?: string | number | boolean | null; to?: string | number | boolean | null };

interface Locatable {
  /** The rows as they are now, one answer per key, with `undefined` for a row that is gone. */
  locate?(keys: RowKey[]): Awaitable<(Row | undefined)[]>;
}

/** New rows of a growing collection. */
export interface AppendDetection extends Locatable {
  mode: "append";
  key: string | readonly string[];
  cursor: string;
}

/** Differences between the rows of one sweep and the next. */
export interface DiffDetection extends Locatable {
  mode: "diff";
  key: string | readonly string[];
  changes: Record<string, ChangeRule>;
}

/** A detector of the source's own: it takes a checkpoint, and returns events and the next checkpoint. */
export interface CustomDetection extends Locatable {
  mode: "custom";
  sweep(checkpoint: unknown): Awaitable<{ events: { row: Row; key?: RowKey }[]; checkpoint: unknown }>;
}

export type Detection = AppendDetection | DiffDetection | CustomDetection;
