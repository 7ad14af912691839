// An event's item is the thing in the app that it is about, such as ticket 41.
import { type SqlBool, sql } from "kysely";
import { clipped } from "../finding.ts";

const TITLE_FIELD = /title|subject|name|summary/i;

export interface Item {
  /** The row's key. A pushed event has none, and goes by the first value of its payload. */
  key: string;
  title: string | undefined;
}

export function itemOf(rowKey: string | null, data: Record<string, unknown>): Item {
  const key = rowKey === null ? String(Object.values(data)[0] ?? "") : JSON.parse(rowKey).join(", ");
  const [, title] =
    Object.entries(data).find(
      ([field, value]) => TITLE_FIELD.test(field) && typeof value === "string" && value !== key,
    ) ?? [];
  return { key: clipped(key, 60), title: title === undefined ? undefined : clipped(String(title), 80) };
}

/** Whether a row of `events` has this id, or is about an item that has it. */
export function eventHasId(id: string) {
  const values = sql`coalesce(events.rowKey, events.data)`;
  // Looking for the text first spares most rows the parsing.
  return sql<SqlBool>`(events.id = ${id} OR (instr(${values}, ${JSON.stringify(id).slice(1, -1)})
    AND EXISTS (SELECT 1 FROM json_each(${values}) WHERE CAST(value AS TEXT) = ${id})))`;
}
