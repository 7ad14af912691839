import { DAY, HOUR, MINUTE } from "../../runtime/clock.ts";
import { momentOf, timeCountOf } from "./time-counts.ts";

// After the zone, Go writes its abbreviation ("EET", "+04") and perhaps a monotonic reading ("m=+7.25").
const TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d){0,2})?(?: [A-Z]+| [+-]\d+)?(?: m=[+-][\d.]+)?)?$/i;
export const NUMBER = /^-?\d+(\.\d+)?$/;
/** 20260304 and 20260304120000. As Unix times, those would be in 1970 and in 2612. */
export const DIGITS = /^((?:18|19|20|21)\d\d|9999)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d))?$/;
/**
 * What stands for "no time", or lies outside the years that ISO 8601 can write: nothing, 0, -1, Go's zero time as
 * a number, infinity, MySQL's dates with a zero part, and PostgreSQL's years before 1 and after 9999.
 */
const NO_TIME =
  /^(|0|-1|-62135596800(000)*|[+-]?infinity|0000-.*|\d{4}-(00-\d\d|\d\d-00).*|.* BC|\+?\d{5,}-\d\d-.*)$/i;

const clocks = new Map<string, Intl.DateTimeFormat>();

/** Formats a moment's offset in a zone. Throws a RangeError for a zone that does not exist. */
export function clockIn(timeZone: string): Intl.DateTimeFormat {
  const clock =
    clocks.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  clocks.set(timeZone, clock);
  return clock;
}

/** Whether a value is one of the special times that name no moment. */
export function isNoTime(value: unknown): boolean {
  return NO_TIME.test(String(value));
}

/** A stored time as ISO 8601 in UTC, with every digit of its fraction. `undefined` if it is no time. */
export function toIsoTime(value: unknown, timeZone?: string): string | undefined {
  const text = String(value).replace(
    DIGITS,
    (_, year, month, day, hour = "00", minute = "00", second = "00") =>
      `${year}-${month}-${day} ${hour}:${minute}:${second}`,
  );
  if (NUMBER.test(text)) return fromNumber(Number(text), timeZone);
  const [, date, time = "00:00", fraction = "", zone] = TIME.exec(text) ?? [];
  const shown = new Date(`${date}T${time}Z`);
  // Date would read 30 February as a day in March.
  if (!date || !shown.toJSON()?.startsWith(date)) return undefined;
  const offset = zone ? offsetOf(zone) : timeZone ? offsetAt(shown.getTime(), timeZone) : 0;
  const seconds = new Date(shown.getTime() - offset).toISOString().slice(0, -5);
  return `${seconds}.${fraction.replace(/0+$/, "").padEnd(3, "0")}Z`;
}

/** What the clocks of a zone, or of a fixed offset, show at a moment, as "2026-03-01T14:00:00", and their offset, as "+03:00". */
export function wallClock(moment: number, timeZone = "UTC"): { shown: string; offset: string } {
  const offset = /^[+-]/.test(timeZone) ? timeZone : offsetText(moment, timeZone);
  return { shown: new Date(moment + offsetOf(offset)).toISOString().slice(0, -5), offset };
}

function fromNumber(number: number, timeZone: string | undefined): string | undefined {
  const count = timeCountOf(number);
  if (!count) return undefined;
  const moment = momentOf(number, count);
  return new Date(count.isWallTime && timeZone ? moment - offsetAt(moment, timeZone) : moment).toJSON();
}

function offsetText(moment: number, timeZone: string): string {
  return clockIn(timeZone).format(moment).split("GMT")[1] || "+00:00";
}

function offsetOf(zone: string): number {
  const [hours = 0, minutes = 0, seconds = 0] = zone.match(/\d\d/g)?.map(Number) ?? [];
  return (zone.includes("-") ? -1 : 1) * (hours * HOUR + minutes * MINUTE + seconds * 1000);
}

// A wall-clock time in the repeated autumn hour reads as its first occurrence.
function offsetAt(shown: number, timeZone: string): number {
  const at = (moment: number): number => offsetOf(offsetText(moment, timeZone));
  const before = at(shown - DAY);
  return at(shown - before) === before ? before : at(shown + DAY);
}
