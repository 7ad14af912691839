import { DAY, HOUR, MINUTE } from "../../runtime/clock.ts";

// After the zone, Go writes its abbreviation ("EET", "+04") and perhaps a monotonic reading ("m=+7.25").
const TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d){0,2})?(?: [A-Z]+| [+-]\d+)?(?: m=[+-][\d.]+)?)?$/i;
export const NUMBER = /^-?\d+(\.\d+)?$/;
/** 20260304 and 20260304120000. As Unix times, those would be in 1970 and in 2612. */
export const DIGITS = /^((?:19|20|21)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:([0-2]\d)([0-5]\d)([0-5]\d))?$/;
/**
 * What stands for "no time", or lies outside the years that ISO 8601 can write: nothing, 0, -1, Go's zero time as
 * a number, infinity, MySQL's dates with a zero part, and PostgreSQL's years before 1 and after 9999.
 */
const NO_TIME =
  /^(|0|-1|-62135596800(000)*|[+-]?infinity|0000-.*|\d{4}-(00-\d\d|\d\d-00).*|.* BC|\+?\d{5,}-\d\d-.*)$/i;

/** The Julian day of 1970-01-01. */
export const JULIAN_EPOCH = 2_440_587.5;
/** The Julian days of the years 1 to 9999. As Unix times, those would be early in 1970. */
const JULIAN_DAYS = { from: 1_721_425.5, below: 5_373_484.5 };
const UNIX_TIMES = { from: Date.UTC(1800, 0), below: Date.UTC(2200, 0) };
/** 9999-12-31 in Unix seconds, which apps store for "never". */
const LAST_DAY = { from: 253_402_214_400, below: 253_402_300_800 };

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
  if (NUMBER.test(text)) return fromNumber(Number(text));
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

export function isJulianDay(count: number): boolean {
  return isIn(JULIAN_DAYS, count);
}

/** 1, 1000, 1e6 or 1e9: whichever of seconds to nanoseconds puts a Unix time before the year 5138. */
export function unitsPerSecond(count: number): number {
  let units = 1;
  while (Math.abs(count) / units >= 1e11 && units < 1e9 && !isIn(LAST_DAY, count)) units *= 1000;
  return units;
}

// A small number is a year, or a count of days from some other epoch, and not a moment in January 1970.
function fromNumber(count: number): string | undefined {
  if (isJulianDay(count)) return new Date(Math.round((count - JULIAN_EPOCH) * DAY)).toJSON();
  const ms = Math.round((count * 1000) / unitsPerSecond(count));
  const isPlausible =
    isIn(LAST_DAY, ms / 1000) || (Math.abs(count) >= JULIAN_DAYS.from && isIn(UNIX_TIMES, ms));
  return isPlausible ? new Date(ms).toJSON() : undefined;
}

function isIn({ from, below }: { from: number; below: number }, value: number): boolean {
  return value >= from && value < below;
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
