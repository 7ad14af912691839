// A database sorts text by its characters, which is not always the order in which a cursor grows.
import { sql } from "kysely";
import type { Fragment } from "./host.ts";
import type { Dialect } from "./parse.ts";
import type { Slice } from "./slices.ts";

// Not a Unix time with a fraction: it keeps its width, so it sorts as text and an index serves it.
const UNPADDED_NUMBER = /^[1-9](\d*|\d{0,8}\.\d+)$/;
export const NUMBER = /^\d+(\.\d+)?$/;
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
  const areNumbers = typeof cursor === "string" && NUMBER.test(cursor) && NUMBER.test(String(from));
  return areNumbers && Number(cursor) < Number(from);
}

/** The clauses that list a text column's numbers, the greatest first. Those with a leading zero are left out. */
export function numbersDescending(dialect: Dialect, column: Fragment): Fragment {
  const without = (text: Fragment, sign: string): Fragment => sql`REPLACE(${text}, ${sql.lit(sign)}, '')`;
  const isNumber = sql`LENGTH(${[..."0123456789."].reduce(without, column)}) = 0 AND ${column} NOT LIKE '0%'`;
  const point = dialect === "postgres" ? sql`STRPOS(${column}, '.')` : sql`INSTR(${column}, '.')`;
  const wholeDigits = sql`COALESCE(NULLIF(${point}, 0) - 1, LENGTH(${column}))`;
  return sql`WHERE ${isNumber} ORDER BY ${wholeDigits} DESC, ${column} DESC`;
}

/**
 * Within a day, every time that is written with a space sorts before every one with a T. So the times from
 * a given one on are in two slices. `undefined` for what is no time.
 */
export function slicesFromTime(cursor: unknown): [spaced: Slice, rest: Slice] | undefined {
  const [, date, time] = TIME.exec(String(cursor)) ?? [];
  return date ? [{ from: `${date} ${time}`, below: `${date}T` }, { from: `${date}T${time}` }] : undefined;
}
