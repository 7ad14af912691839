// A database sorts text by its characters, which is not always the order in which a cursor grows.
import { sql } from "kysely";
import type { Fragment } from "./host.ts";
import type { Slice } from "./slices.ts";

const WHOLE_NUMBER = /^[1-9]\d*$/;
const TIME = /^(\d{4}-\d\d-\d\d)[T ](.+)$/;

/** "100" sorts before "99". */
export function isNumberText(cursor: unknown): cursor is string {
  return typeof cursor === "string" && WHOLE_NUMBER.test(cursor);
}

/** The condition that a text column holds this number or a greater one. No index serves it. */
export function atLeastNumber(column: Fragment, number: string): Fragment {
  const [length, wanted] = [sql`LENGTH(${column})`, sql.lit(number.length)];
  return sql`(${length} > ${wanted} OR (${length} = ${wanted} AND ${column} >= ${number}))`;
}

/** "100.5" is longer than "502", so `atLeastNumber` lets it through. */
export function isSmallerDecimal(cursor: unknown, number: string): boolean {
  return /^\d+\.\d+$/.test(String(cursor)) && Number(cursor) < Number(number);
}

/** The condition that a text column holds nothing but digits, in SQL that every database has. */
export function onlyDigits(column: Fragment): Fragment {
  const without = (text: Fragment, digit: string): Fragment => sql`REPLACE(${text}, ${sql.lit(digit)}, '')`;
  return sql`LENGTH(${[..."0123456789"].reduce(without, column)}) = 0`;
}

/**
 * Within a day, every time that is written with a space sorts before every one with a T. So the times from
 * a given one on are in two slices. `undefined` for what is no time.
 */
export function slicesFromTime(cursor: unknown): [spaced: Slice, rest: Slice] | undefined {
  const [, date, time] = TIME.exec(String(cursor)) ?? [];
  return date ? [{ from: `${date} ${time}`, below: `${date}T` }, { from: `${date}T${time}` }] : undefined;
}
