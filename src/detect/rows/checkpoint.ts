import { type AppendDetection, type Cursor, type DiffDetection, keyColumns } from "../../source/detection.ts";
import type { Marks, Position } from "../../source/table.ts";

export type RowDetection = AppendDetection | DiffDetection;

/** What a checkpoint is good for. When this changes, the rows that were seen mean something else. */
export interface Definition {
  version?: string;
  key: readonly string[];
  cursor?: string;
}

/** Why rows are being taken in without events. `upgrade` follows a store of format 6. */
export type Baseline = "first" | "afterEdit" | "upgrade";

/** Where an append or a diff stands, besides its ranges and rows. */
export interface Checkpoint extends TableMarks, Window {
  definition: Definition;
  /** Set until a baseline is complete. */
  baseline?: Baseline;
  /** What the ranges and marks are good for. A checkpoint of format 6 has none. */
  layout?: string;
  /** How many rows the last complete comparison found. */
  rows?: number;
  /** How many rows there were when some began to leave, and when that was. */
  decline?: { from: number; since: number };
  /** When a row last came back whose removal was being delayed. */
  returnedAt?: number;
  /** How many sweeps in a row have found new rows only behind the cursor. */
  misses?: number;
}

/** The part that `tableReader` keeps. */
export interface TableMarks {
  marks?: Marks;
  /** The last row at some time. Once that is `lateSeconds` ago, those before it are old. */
  latest?: { position: Position; since: number };
}

/** The part that `windowReader` keeps. In format 6, every append had it. */
export interface Window {
  /** Rows are read from here on. */
  floor?: Cursor;
  /** What the clock showed when the floor was worked out. */
  floorAt?: number;
  /** The next floor, with the time at which it was proposed. */
  next?: { floor: Cursor; since: number };
  /** Set while a baseline is taken: rows up to here are not news. */
  oldThrough?: Cursor;
  /** Set when the newest ids vanish: how far they went. Many rows up to there at once are a restored backup. */
  vanished?: { through: Cursor };
}

export function definitionOf(detection: RowDetection): Definition {
  const cursor = detection.mode === "append" ? detection.cursor : undefined;
  return { version: detection.version, key: keyColumns(detection), cursor };
}
