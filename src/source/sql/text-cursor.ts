// A database sorts text by its characters, which is not always the order in which a cursor grows.
import { sql } from "kysely";
import type { Fragment } from "./host.ts";
import type { Slice } from "./slices.ts";

const UNPADDED_NUMBER = /^[1-9]\d*(\.\d+)?$/;
const NUMBER = /^\d+(\.\d+)?$/;
const TIME = /^(\d{4}-\d\d-\d\d)[T ](.+)$/;

/** "100" sorts before "99". */
export function isNumberText(cursor: unknown): cursor is string {
  return typeof cursor === "string" && UNPADDED_NUMBER.test(cursor);
}

/** The condition that a text column holds this number or a greater one. No index serves it. */
export function atLeastNumber(column: Fragment, number: string): Fragment {
  const whole = number.replace(/\..*/, "");
  const [length, wanted] = [sql`LENGTH(${column})`, sql.lit(whole.length)];
  return sql`(${length} > ${wanted} OR (${length} = ${wanted} AND ${column} >= ${whole}))`;
}

/** The database lets some through: "100.5" is longer than "502", and SQLite sorts "7" after the integer 502. */
export function isSmallerNumberText(cursor: unknown, from: unknown): boolean {
  return typeof cursor === "string" && NUMBER.test(cursor) && Number(cursor) < Number(from);
}

/** The condition that a text column holds digits only, and no leading zero, in SQL that every database has. */
export function isWholeNumber(column: Fragment): Fragment {
  const without = (text: Fragment, digit: string): Fragment => sql`REPLACE(${text}, ${sql.lit(digit)}, '')`;
  return sql`LENGTH(${[..."0123456789"].reduce(without, column)}) = 0 AND ${column} NOT LIKE '0%'`;
}

/**
 * Within a day, every time that is written with a space sorts before every one with a T. So the times from
 * a given one on are in two slices. `undefined` for what is no time.
 */
export function slicesFromTime(cursor: unknown): [spaced: Slice, rest: Slice] | undefined {
  const [, date, time] = TIME.exec(String(cursor)) ?? [];
  return date ? [{ from: `${date} ${time}`, below: `${date}T` }, { from: `${date}T${time}` }] : undefined;
}
