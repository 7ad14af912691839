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

/** The condition that a column holds this number of `digits` digits, or a greater one. No index serves it. */
export function atLeastNumber(column: Fragment, number: unknown, digits: number): Fragment {
  const [length, wanted] = [sql`LENGTH(${column})`, sql.lit(digits)];
  return sql`(${length} > ${wanted} OR (${length} = ${wanted} AND ${column} >= ${number}))`;
}

/**
 * Within a day, every time that is written with a space sorts before every one with a T. So the times from
 * a given one on are in two slices. `undefined` for what is no time.
 */
export function slicesFromTime(cursor: unknown): [spaced: Slice, rest: Slice] | undefined {
  const [, date, time] = TIME.exec(String(cursor)) ?? [];
  return date ? [{ from: `${date} ${time}`, below: `${date}T` }, { from: `${date}T${time}` }] : undefined;
}
