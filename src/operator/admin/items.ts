// An event's item is the thing in the app that it is about, such as ticket 41.
import { type SqlBool, sql } from "kysely";
import { clipped } from "../finding.ts";

const TITLE_FIELD = /title|subject|name|summary/i;
const KEY_LENGTH = 60;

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
  return {
    key: clipped(key, KEY_LENGTH),
    title: title === undefined ? undefined : clipped(String(title), 80),
  };
}

/** Whether a row of `events` has this id, or is about an item that has it: as a part of its key, or as pages show that. */
export function eventHasId(id: string) {
  const values = sql`coalesce(events.rowKey, events.data)`;
  // Looking for the text first spares most rows the parsing.
  const start = JSON.stringify(id.split(/[,…]/)[0]).slice(1, -1);
  return sql<SqlBool>`(events.id = ${id} OR (instr(${values}, ${start}) AND EXISTS (
    SELECT 1 FROM (
      SELECT CAST(value AS TEXT) AS text FROM json_each(${values})
      UNION ALL SELECT group_concat(value, ', ') FROM json_each(events.rowKey)
    ) WHERE text IN (${id}, ${id.replace(/, ?/g, ", ")}) OR substr(text, 1, ${KEY_LENGTH}) || '…' = ${id})))`;
}
