import { isoTime } from "../runtime/clock.ts";
import type { EventKind } from "../source/catalog.ts";
import { BY_AGENT_FIELD, scopeEntries } from "../source/catalog.ts";
import type { Row, ScopeRule, Subject } from "../source/contract.ts";
import { keyColumns, type RowKey } from "../source/detection.ts";
import { idText } from "../source/ids.ts";
import { fillLink } from "../source/link.ts";

/** Scope column → its id. A NULL has no entry, and neither has a column that became a scope's only later. */
export type ScopeIds = Record<string, string>;

/** How an event names its row, for asking where that is now. */
export interface RowRef {
  /** The key's values, as JSON. */
  rowKey: string;
  /** The key's columns, as JSON, since `key` may be edited later. The list is empty where they are not known. */
  keyedBy: string;
}

/** Where a write, or its event, stands in an exchange between agents. `turns.ts` counts them. */
export interface Turn {
  /** The event of a person's from which the exchange began. */
  rootSeq: number;
  turn: number;
}

/** The write that made an event. */
export interface Cause extends Turn {
  /** Its connection, unless there is doubt that it did. */
  by?: string;
}

export interface NewEvent {
  name: string;
  /** The payload, its `to`, and the columns that the link is made of or that the app is asked with. */
  data: Row;
  scope: ScopeIds;
  rowKey: RowRef["rowKey"] | null;
  keyedBy: RowRef["keyedBy"];
  addressee: string | null;
  actor: string | null;
  /** When its values were read from the host, if it was set aside before it was recorded. */
  foundAt?: number | null;
  /** Until it is recorded: between which times of `Writes` it happened, and whether a look for new rows found it. */
  span?: { from: number; to: number; isLook: boolean };
  cause?: Cause;
}

export interface LoggedEvent extends NewEvent {
  seq: number;
  id: string;
  recordedAt: number;
  /** The fields, and maybe `url`, that its reader is not to learn. `values.ts` says which. */
  leftOut?: readonly string[];
  /** Set where this is a coalesced event as one of its earlier rows would have made it. */
  foldedId?: number;
}

/** An event as a client gets it, in every mode. */
export interface Occurrence {
  eventId: string;
  name: string;
  timestamp: string;
  data: Row;
}

export function rowRefOf(columns: readonly string[], key: RowKey): RowRef {
  return { rowKey: JSON.stringify(key), keyedBy: JSON.stringify(columns) };
}

/** The `keyedBy` of the events that are recorded today. A custom detector does not name its key's columns. */
export function presentKeyedBy({ detect }: EventKind): string {
  return JSON.stringify(detect && detect.mode !== "custom" ? keyColumns(detect) : []);
}

/** Whether an event is from before an edit of `key`, so that nobody can tell which scope its row is in now. */
export function hasLostRow(kind: EventKind, { rowKey, keyedBy }: LoggedEvent): boolean {
  const isFollowed = kind.scope !== "everyone" && kind.detect?.locate !== undefined && rowKey !== null;
  return isFollowed && keyedBy !== presentKeyedBy(kind);
}

/** Whether a type's `to` lets an event go to a subject. One that was recorded without that column goes to nobody. */
export function goesTo({ to }: EventKind, subject: Subject, { data }: Pick<LoggedEvent, "data">): boolean {
  return to === undefined || idText(data[to]) === subject;
}

export function scopeIdsOf(rule: ScopeRule, row: Row): ScopeIds {
  const ids: ScopeIds = {};
  for (const [, column] of scopeEntries(rule)) {
    const id = idText(row[column]);
    if (id !== undefined) ids[column] = id;
  }
  return ids;
}

/** Only the fields and link that are declared today leave, also from an event that was recorded under an older config. */
export function toOccurrence(kind: EventKind, event: LoggedEvent): Occurrence {
  const data: Row = {};
  for (const field of Object.keys(kind.fields)) {
    if (Object.hasOwn(event.data, field) && !event.leftOut?.includes(field)) data[field] = event.data[field];
  }
  const url = kind.link && !event.leftOut?.includes("url") && fillLink(kind.link, event.data);
  if (url) data.url = url;
  if (event.cause?.by && !(BY_AGENT_FIELD in kind.fields)) data[BY_AGENT_FIELD] = true;
  data.tool = kind.tool;
  return { eventId: event.id, name: event.name, timestamp: isoTime(event.recordedAt), data };
}
