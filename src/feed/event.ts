import { isoTime } from "../runtime/clock.ts";
import type { EventKind } from "../source/catalog.ts";
import { scopeEntries } from "../source/catalog.ts";
import type { Row, ScopeRule } from "../source/contract.ts";
import { idText } from "../source/ids.ts";

/** Scope name → the id that a caller must hold. A NULL column has no entry. */
export type ScopeIds = Record<string, string>;

export interface NewEvent {
  name: string;
  /** The payload, and `url` where there is a link. */
  data: Row;
  scope: ScopeIds;
  /** The row's key as JSON, for asking where the row is now. */
  rowKey: string | null;
  addressee: string | null;
  actor: string | null;
}

export interface LoggedEvent extends NewEvent {
  seq: number;
  id: string;
  recordedAt: number;
}

/** An event as a client gets it, in every mode. */
export interface Occurrence {
  eventId: string;
  name: string;
  timestamp: string;
  data: Row;
}

export function scopeIdsOf(rule: ScopeRule, row: Row): ScopeIds {
  const ids: ScopeIds = {};
  for (const [scope, column] of scopeEntries(rule)) {
    const id = idText(row[column]);
    if (id !== undefined) ids[scope] = id;
  }
  return ids;
}

/** Only fields that are declared today leave, also from an event that was recorded under an older config. */
export function toOccurrence(kind: EventKind, event: LoggedEvent): Occurrence {
  const data: Row = {};
  for (const field of Object.keys(kind.fields)) {
    if (Object.hasOwn(event.data, field)) data[field] = event.data[field];
  }
  if (kind.link && event.data.url) data.url = event.data.url;
  data.tool = kind.tool;
  return { eventId: event.id, name: event.name, timestamp: isoTime(event.recordedAt), data };
}
