import type { Row } from "./guarded.ts";

/** A value of the cursor column: an id or a time. A Date comes back as ISO 8601 text. */
export type Cursor = string | number;

/** A place in the order of a table's key or cursor. Only the table that made it can read it, or compare two. */
export type Position = string;

/** A reading by the cursor starts this many rows before the end of the last, since transactions commit out of order. */
export const TRAIL_ROWS = 100;

/** The keys from `from` on that are before `below`. A bound that is left out is open. */
export interface KeyRange {
  from?: Position;
  below?: Position;
  /** About how many rows it holds. */
  rows: number;
  /** The sum of its rows' fingerprints when it was last read, modulo 2^64. */
  digest?: bigint;
}

/** Places in the cursor's order. The database says of each row on which side of them it is. */
export interface Marks {
  /** Rows after this one came after the baseline began. Without it, so did all that have a cursor. */
  newAfter?: Position;
  /** Rows before this one are old. */
  oldBefore?: Position;
}

export interface RowPage {
  rows: Row[];
  /** For each row, on which side of the marks it is. */
  isNews?: boolean[];
  isOld?: boolean[];
  fingerprints?: bigint[];
  /** Where a range has grown too large: the index of each row that is to begin a new one, and its position. */
  cuts?: Map<number, Position>;
}

export interface Shape {
  /** Differs from one database to the next. */
  database: string;
  /** The types of the key and the cursor. Positions are valid for as long as this stays the same. */
  layout: string;
}

/** An event's query in a database that can order and digest its rows itself. */
export interface Table {
  /** Runs the query for no rows. The other methods go by what it found. */
  describe(): Promise<Shape>;
  /** One spelling for all the texts that mean the same in this column, as "10.50" and "10.5000" may. */
  meaningOf(column: string, text: string): unknown;
  /** The most rows that are worth reading to find a change in one of them. */
  readonly rangeRows: number;
  /** Those of these adjoining ranges that do not have their digest now. It yields after each statement, maybe none. */
  moved<Range extends KeyRange>(ranges: Range[]): AsyncIterable<Range[]>;
  /** A range's rows in key order. No key is split between two pages. */
  read(range: KeyRange, marks?: Marks): AsyncIterable<RowPage>;
  /** The rows with these keys, as `read` would give them, one answer per key. */
  find(keys: string[][]): Promise<(Row | undefined)[]>;
  /** A few of the rows whose key is NULL, which no range holds. */
  unkeyed(): AsyncIterable<Row[]>;
  cursor?: CursorOrder;
}

/** A table in the order of its cursor. Rows whose cursor is NULL have no place in it. */
export interface CursorOrder {
  /** The last row's position, or that of the last one up to `through`. With `rows`, it goes up to so many rows back. */
  last(through?: Position, rows?: number): Promise<Position | undefined>;
  /** The rows from a position on. A page's `trail` is where its last `TRAIL_ROWS` begin, if more have been read. */
  since(from: Position | undefined, marks: Marks): AsyncIterable<RowPage & { trail?: Position }>;
  /** Whether the cursor there is neither a number nor a time, so that nothing says that it grows. */
  isText(position: Position): boolean;
}
