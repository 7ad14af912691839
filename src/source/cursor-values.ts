// The order of cursors in a list of the app's API, or in a source in code. A database orders its own.
import { HOUR, SECOND } from "../runtime/clock.ts";
import type { Cursor } from "./detection.ts";

const NUMBER = /^-?\d+(\.\d+)?$/;
const INTEGER = /^-?\d+$/;
const TIME = /^(\d{4}-\d\d-\d\d)(?:([T ])(\d\d:\d\d(?::\d\d)?)(?:\.\d+)?(.*))?$/;
// Not "+00:00": an app that writes an offset follows its machine's zone.
const UTC = /^ ?(Z|UTC)$/i;

// Unix time in seconds has been past this since 2001. Few ids get there.
const FIRST_UNIX_TIME = 1e9;
// No clock on earth shows an earlier time than this, which bounds a column whose zone we do not know.
const WESTMOST_OFFSET = 12 * HOUR;

export function toCursor(value: unknown): Cursor | undefined {
  if (typeof value === "string" || typeof value === "number") return value;
  if (typeof value === "bigint") return String(value);
  return value instanceof Date ? (value.toJSON() ?? undefined) : undefined;
}

/** Whether `a` sorts after `b`. No cursor at all sorts before every other. */
export function isAfter(a: Cursor | undefined, b: Cursor | undefined): boolean {
  if (a === undefined || b === undefined) return a !== undefined;
  if (typeof a === "number" && typeof b === "number") return a > b;
  const [x, y] = [spaced(a), spaced(b)];
  if (INTEGER.test(x) && INTEGER.test(y)) return BigInt(x) > BigInt(y);
  if (NUMBER.test(x) && NUMBER.test(y)) return Number(x) > Number(y);
  // A stray "n/a", "infinity" or "999-old" among numbers or times must not be taken for the greatest.
  if (isOrdinal(a) !== isOrdinal(b)) return isOrdinal(a);
  const isOneOdd = !isOrdinal(a) && NUMBER.test(x) !== NUMBER.test(y) && !areSameWidthIds(x, y);
  return isOneOdd ? NUMBER.test(x) : x > y;
}

export function greatestOf(cursors: (Cursor | undefined)[]): Cursor | undefined {
  return cursors.reduce((a, b) => (isAfter(b, a) ? b : a), undefined);
}

/** Whether a cursor is a number or a time, rather than text of some other kind. */
function isOrdinal(cursor: Cursor): boolean {
  return typeof cursor === "number" || /^\d{4}-\d\d-\d\d/.test(cursor);
}

/** Whether two cursors could be ids of one fixed width, such as "1009" and "100a", which sort as text. */
function areSameWidthIds(a: string, b: string): boolean {
  return a.length === b.length && /^[a-z\d]+$/i.test(a + b);
}

// One column may hold times both with a T and with a space.
function spaced(cursor: Cursor): string {
  return String(cursor).replace(/^(\d{4}-\d\d-\d\d)T/, "$1 ");
}

/** Whether a cursor is a word such as "n/a" or "infinity", which says nothing of where new rows will be. */
export function isStray(cursor: Cursor | undefined): boolean {
  return typeof cursor === "string" && !/\d/.test(cursor);
}

/** Whether a cursor is a time. A number that identifies its row by itself is an id, however large. */
export function isTime(cursor: Cursor, isKey: boolean): boolean {
  return TIME.test(String(cursor)) || (!isKey && Number(cursor) >= FIRST_UNIX_TIME);
}

/**
 * The earliest time that a row written from now on can carry, in the column's own format. It is never past the
 * present, so a row dated next year hides nothing, and it allows for the hour that local time repeats in autumn.
 * Text that is in UTC today may be in another zone tomorrow, once someone sets the host's.
 */
export function earliestNewTime(
  latest: Cursor,
  now: number,
  lateMs: number,
  isText = false,
): Cursor | undefined {
  const [, date, separator = " ", time, zone = ""] = TIME.exec(String(latest)) ?? [];
  if (date === undefined) {
    const value = Number(latest);
    // Seconds, milliseconds, microseconds or nanoseconds: whichever puts it between 2001 and the year 33,000.
    const perMs = 1000 ** Math.floor((Math.log10(value) - 12) / 3);
    const floor = Math.floor(Math.min(value, now * perMs) - (lateMs + SECOND) * perMs);
    return typeof latest === "number" ? floor : BigInt(floor).toString();
  }
  const shown = Date.parse(`${date}T${time ?? "00:00"}Z`);
  // A zero date is earlier than every real one.
  if (Number.isNaN(shown)) return undefined;
  const isUtc = UTC.test(zone) && !isText;
  const bound = isUtc ? Math.min(shown, now) : Math.min(shown - HOUR, now - WESTMOST_OFFSET);
  const iso = new Date(bound - lateMs - SECOND).toISOString();
  return time === undefined ? iso.slice(0, 10) : iso.slice(0, 10) + separator + iso.slice(11, 19) + zone;
}

/** The id that is `count` before a whole-number id. Any other id is returned as it is. */
export function idBefore(id: Cursor, count: number): Cursor | undefined {
  if (!/^[1-9]\d*$/.test(String(id))) return id;
  const earlier = BigInt(id) - BigInt(count);
  if (earlier <= 0n) return undefined;
  // A source in code may compare such ids as text, where "950" is after "1050".
  if (typeof id === "string") return String(earlier).length === id.length ? String(earlier) : id;
  return Number(earlier);
}
