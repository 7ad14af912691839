import { SECOND } from "../../../runtime/clock.ts";

export const STATEMENT_TIMEOUT = 30 * SECOND;
export const CONNECT_TIMEOUT = 5 * SECOND;

/**
 * What a query is for, so that a driver can keep quick ones from waiting behind long ones.
 * `access` asks about a subject, `locate` finds rows by key, `sweep` reads a page, `tool` is anything else.
 */
export type Purpose = "access" | "locate" | "sweep" | "tool";

export interface HostStatement {
  sql: string;
  parameters: readonly unknown[];
  /** On MySQL, where the session's zone decides what a query returns: the zone to run it in, if not the source's. */
  timeZone?: string;
}

export interface Column {
  name: string;
  /** On a server: its own number for the type. PostgreSQL's integers and timestamps go by name. */
  type?: "integer" | "timestamp" | "timestamptz" | number;
  /** On a server: what its values are, where one value can have several spellings. A "wallClock" is a time with no zone. */
  kind?: "number" | "json" | "moment" | "wallClock";
  isBinary?: boolean;
  /** It holds text, or on SQLite it may. */
  isText?: boolean;
  /** The n of a PostgreSQL `char(n)`, whose values are read without their padding. */
  paddedTo?: number;
  /** For PostgreSQL's `money`, which reads as "1.234,50 €": how many of its digits are the fraction. */
  moneyScale?: number;
  /** A MySQL FLOAT, which reads as 0.7 and is compared as 0.699999988. */
  isFloat?: boolean;
  /** A MySQL TIMESTAMP: a moment, which reads as the clocks of the session's zone show it. */
  isZoned?: boolean;
  /** A MySQL ENUM or SET, which sorts by its position in the type and compares as text. */
  isEnum?: boolean;
  /** On SQLite, the stored column that this one shows unchanged. */
  origin?: { table: string; column: string };
}

/** Values are text, numbers, booleans, bytes, JSON or null. What a number cannot hold exactly is text or a bigint. */
export interface Result {
  columns: Column[];
  rows: unknown[][];
  /** How long the statement took, without its wait for a thread or a connection. */
  ms: number;
}

/** A read-only way into one kind of database. It connects when first used, and again after a failure. */
export interface Driver {
  run(statement: HostStatement, purpose: Purpose): Promise<Result>;
  /** If a query failed only because a value cannot be of its column's type: the indexes of the parameters that may be to blame. */
  badValues?(error: unknown, statement: HostStatement): number[];
  /** On a server: text that changes when a transaction that wrote has ended. It needs no right but to connect. */
  commitStamp?(): Promise<string>;
  /** On SQLite: whether the host has to wait for our reads. */
  blocksCommits?(): boolean;
  onChange?(wake: () => void): () => void;
  close(): Promise<void>;
}
