import { type AppendDetection, type Cursor, type DiffDetection, keyColumns } from "../../source/detection.ts";
import type { Marks, Position, Shape } from "../../source/table.ts";
import type { Doubt } from "../record/holds.ts";

export type RowDetection = AppendDetection | DiffDetection;

/** The detection that a checkpoint was made for. When this changes, the rows that were seen mean something else. */
export interface Definition {
  version?: string;
  key: readonly string[];
  cursor?: string;
  isList?: true;
}

/** A first start or an edit, until its comparison is complete. It does not apply to rows that the cursor shows to be newer. */
interface Transition {
  /** Rows are taken in without events. */
  baseline?: true;
  /** The queries from before an edit, which tell what it did from what the app did (edit.ts). */
  earlier?: Definition[];
  /** Why differences might not be changes in the app. If there are many, their events are held. */
  doubt?: Doubt;
}

/** Where an append or a diff stands, besides its ranges and rows. */
export interface Checkpoint extends Transition, Partial<Shape>, Window {
  definition: Definition;
  /** The columns that are kept of each row. An earlier release's checkpoint lacks this, until upgrade.ts has run. */
  followed: string[];
  /** When a row last came back of those that wait to be removed. */
  returnedAt?: number;
  /** So many rows came back that the table is being reloaded. Those that come back later count as part of that. */
  isReloading?: true;
  /** How many sweeps in a row have found new rows only at the cursor's end. Negative: only behind its end. */
  streak?: number;
  marks?: Marks;
  /** Where the last row was at `since`. Once that is `lateSeconds` ago, the rows before it count as old. */
  latest?: { position: Position; since: number };
}

/** The part that `windowReader` keeps. */
export interface Window {
  /** Rows are read from here on. */
  floor?: Cursor;
  /** What the clock showed when the floor was worked out. */
  floorAt?: number;
  /** The next floor, with the time at which it was proposed. */
  next?: { floor: Cursor; since: number };
  /** Set while a baseline is taken: rows up to here make no events. */
  oldThrough?: Cursor;
  /** Set when the newest ids vanish: how far they went. Many rows up to there at once are a restored backup. */
  vanished?: { through: Cursor };
}

/** A diff's cursor is left out, because it does not identify a row. */
export function definitionOf(detection: RowDetection): Definition {
  const cursor = detection.mode === "append" ? detection.cursor : undefined;
  return { version: detection.version, key: keyColumns(detection), cursor, isList: detection.isList };
}

/** The columns that a row is remembered under. */
export function identityColumns({ key, cursor }: Definition): string[] {
  return cursor === undefined || key.includes(cursor) ? [...key] : [...key, cursor];
}
