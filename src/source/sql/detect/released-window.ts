// An append's checkpoint of format 6 knows only the rows from a floor on. At the upgrade, a row that it does not
// know is news only if it is in that window, and so this tells the window exactly as that release read it.
import { sql } from "kysely";
import type { Cursor } from "../../detection.ts";
import { integerOf } from "../../ids.ts";
import type { Marks } from "../../table.ts";
import type { Column } from "../drivers/driver.ts";
import type { Fragment } from "../host.ts";
import type { Dialect } from "../parse.ts";
import { ref } from "../relation.ts";
import { asStored } from "../values.ts";

type Window = NonNullable<Marks["window"]>;

const UNPADDED_NUMBER = /^[1-9](\d*|\d{0,8}\.\d+)$/;
const NUMBER = /^\d+(\.\d+)?$/;
const TIME = /^\d{4}-\d\d-\d\d[T ]./;

/** Whether a cursor is a number kept as text, which the database does not sort as it grows: "100" is before "99". */
export function isNumberText(column: Column, cursor: unknown): cursor is string {
  return column.isText === true && typeof cursor === "string" && UNPADDED_NUMBER.test(cursor);
}

/** A cursor from such a checkpoint, as the database stores it. There, an integer too large for a number is text. */
export function storedCursor(dialect: Dialect, column: Column, cursor: Cursor): unknown {
  return (dialect === "sqlite" && !column.isText && integerOf(String(cursor))) || asStored(cursor, column);
}

/** The condition that a row is in the window. `isBelowWindow` has the last word. */
export function inWindow(dialect: Dialect, column: Column, { floor, oldThrough }: Window): Fragment {
  const [start, operator] = oldThrough === undefined ? [floor, sql`>=`] : [oldThrough, sql`>`];
  const value = ref(column);
  if (start === undefined) return sql`${value} IS NOT NULL`;
  if (isNumberText(column, start)) {
    const text = dialect === "sqlite" ? sql`CAST(${value} AS TEXT)` : value;
    const whole = start.replace(/\..*/, "");
    const [length, wanted] = [sql`LENGTH(${text})`, sql.lit(whole.length)];
    return sql`(${length} > ${wanted} OR (${length} = ${wanted} AND ${text} ${operator} ${whole}))`;
  }
  if (column.isText && TIME.test(String(start)))
    return sql`REPLACE(${value}, 'T', ' ') ${operator} ${String(start).replaceAll("T", " ")}`;
  return sql`${value} ${operator} ${storedCursor(dialect, column, start)}`;
}

/** The database lets some through: "100.5" is longer than "502", and SQLite sorts "7" after the integer 502. */
export function isBelowWindow(cursor: unknown, { floor, oldThrough = floor }: Window): boolean {
  const areNumbers = typeof cursor === "string" && NUMBER.test(cursor) && NUMBER.test(String(oldThrough));
  return areNumbers && Number(cursor) < Number(oldThrough);
}
