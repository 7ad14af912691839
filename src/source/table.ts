import type { Row } from "./guarded.ts";

/** A value of the cursor column: an id or a time. A Date comes back as ISO 8601 text. */
export type Cursor = string | number;

/** A place in the order of a table's key or cursor. Only the table that made it can read it, or compare two. */
export type Position = string;

/** The keys from `from` on that are before `below`. A bound that is left out is open. */
export interface KeyRange {
  from?: Position;
  below?: Position;
  /** About how many rows it holds. */
  rows: number;
}

export interface DigestedRange extends KeyRange {
  /** Its digest when it was last read. */
  digest: bigint;
}

/** Places in the cursor's order, on whose either side the database is asked to put each row. */
export interface Marks {
  /** Rows after this one are news to a baseline. Without it, all that have a cursor are. */
  newAfter?: Position;
  /** In its place at an upgrade: the window of recent rows that a checkpoint of format 6 knows. */
  window?: { floor?: Cursor; oldThrough?: Cursor };
  /** Rows before this one are old. */
  oldBefore?: Position;
}

export interface RowPage {
  rows: Row[];
  /** For each row, on which side of the marks it is. */
  isNews?: boolean[];
  isOld?: boolean[];
  /** The sum of these rows' fingerprints. */
  digest?: bigint;
  /** About how large they are. */
  bytes?: number;
  /** Where the next page starts. The last page has none. */
  next?: Position;
}

/** An event's query in a database that can order and digest its rows itself. */
export interface Table {
  /** Runs the query for no rows. Positions are good for as long as the answer stays the same. */
  layout(): Promise<string>;
  /**
   * The present digest of each of these adjoining ranges, in their order. It is the sum of its rows' fingerprints, modulo
   * 2^64, so the pages of `read` add up to the digest of exactly the rows that were read.
   */
  digests(ranges: DigestedRange[]): AsyncIterable<bigint>;
  /** A range's rows in key order. No key is split between two pages. */
  read(range: KeyRange, marks?: Marks): AsyncIterable<RowPage>;
  /** A few of the rows whose key is NULL, which no range holds. */
  unkeyed(): AsyncIterable<Row[]>;
  /** Which of these columns a store of format 6 holds with the padding of a `char(n)`. */
  padded(columns: readonly string[]): Promise<string[]>;
  cursor?: CursorOrder;
}

/** A table in the order of its cursor. Rows whose cursor is NULL have no place in it. */
export interface CursorOrder {
  /** The last row's position, or that of the last one up to `through`. */
  last(through?: Position): Promise<Position | undefined>;
  /** The rows from a position on. A page's `trail` is a position a little before its end, if it is that long. */
  since(from: Position | undefined, marks: Marks): AsyncIterable<RowPage & { trail?: Position }>;
  /** The position of the first row with this cursor. */
  positionOf(cursor: Cursor): Promise<Position>;
}
