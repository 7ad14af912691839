// The three places where a change can be: in the log, held with a burst, or among the rejected rows.
import { type SqlBool, sql } from "kysely";
import type { EventKind } from "../source/catalog.ts";
import { keyColumns } from "../source/detection.ts";
import { clipped } from "./finding.ts";
import { type Db, equal, type Filter } from "./query.ts";

const TITLE_FIELD = /title|subject|name|summary/i;
const KEY_LENGTH = 60;

/** The thing in the app that an event is about, such as ticket 41. */
export interface Item {
  /** The row's key. A pushed event has none, and goes by the first value of its payload. */
  key: string;
  title: string | undefined;
}

/** None where a type is pushed, or found by a detector in code. */
export function keyColumnsOf({ detect }: EventKind): readonly string[] {
  return detect && detect.mode !== "custom" ? keyColumns(detect) : [];
}

export function itemOf(rowKey: string | null, data: Record<string, unknown>): Item {
  const key = rowKey === null ? String(Object.values(data)[0] ?? "") : JSON.parse(rowKey).join(", ");
  const isTitle = ([field, value]: [string, unknown]): boolean =>
    TITLE_FIELD.test(field) && typeof value === "string" && value !== key;
  const title = Object.entries(data).find(isTitle)?.[1] as string | undefined;
  return { key: clipped(key, KEY_LENGTH), title: title && clipped(title, 80) };
}

/** Whether an event has this id, or its item has: as one column of its key, or as the whole key that a page shows. */
export function eventHasId(id: string, table = "events") {
  const values = sql`coalesce(rowKey, data)`;
  // Looking for the text first spares most rows the parsing.
  const start = JSON.stringify(id.split(/[,…]/)[0]).slice(1, -1);
  return sql<SqlBool>`(${sql.table(table)}.id = ${id} OR (instr(${values}, ${start}) AND EXISTS (
    SELECT 1 FROM (
      SELECT CAST(value AS TEXT) AS text FROM json_each(${values})
      UNION ALL SELECT group_concat(value, ', ') FROM json_each(rowKey)
    ) WHERE text IN (${id}, ${id.replace(/, ?/g, ", ")}) OR substr(text, 1, ${KEY_LENGTH}) || '…' = ${id})))`;
}

/** The events of bursts, with the columns of the log. They have no id yet, and `state` is their burst's. */
export function heldEvents(db: Db) {
  const json = (field: string) => sql<string>`event -> ${sql.lit(field)}`;
  const text = (field: string) => sql<string | null>`event ->> ${sql.lit(field)}`;
  return db
    .selectFrom("heldEvents")
    .innerJoin("heldBatches", "heldBatches.id", "batchId")
    .select(["heldEvents.id as rowid", sql<null>`NULL`.as("id"), "name", "state", "since as recordedAt"])
    .select([json("scope").as("scope"), json("data").as("data")])
    .select([text("rowKey").as("rowKey"), text("addressee").as("addressee")])
    .as("heldEvents");
}

/** Rows that could not become events. */
export function rejectedRows(db: Db, { event, since = 0 }: Filter) {
  return db
    .selectFrom("rejectedRows")
    .selectAll()
    .where(equal({ name: event }))
    .where("foundAt", ">", since);
}
