import { DAY, HOUR, MINUTE } from "../../runtime/clock.ts";

const TIME =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:\.(\d+))? ?(Z|UTC|[+-]\d\d(?::?\d\d){0,2})?(?: [A-Z]+)?)?$/i;

const clocks = new Map<string, Intl.DateTimeFormat>();

/** Formats a moment's offset in a zone. Throws a RangeError for a zone that does not exist. */
export function clockIn(timeZone: string): Intl.DateTimeFormat {
  const clock =
    clocks.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  clocks.set(timeZone, clock);
  return clock;
}

/** A stored time as ISO 8601 in UTC, with every digit of its fraction. `undefined` if it is no time. */
export function toIsoTime(value: unknown, timeZone?: string): string | undefined {
  const text = String(value);
  if (/^-?\d+(\.\d+)?$/.test(text)) return fromUnixTime(Number(text));
  const [, date, time = "00:00", fraction = "", zone] = TIME.exec(text) ?? [];
  const shown = new Date(`${date}T${time}Z`);
  // Date would read 30 February as a day in March.
  if (!date || !shown.toJSON()?.startsWith(date)) return undefined;
  const offset = zone ? offsetOf(zone) : timeZone ? offsetAt(shown.getTime(), timeZone) : 0;
  const seconds = new Date(shown.getTime() - offset).toISOString().slice(0, -5);
  return `${seconds}.${fraction.replace(/0+$/, "").padEnd(3, "0")}Z`;
}

// Seconds, milliseconds, microseconds or nanoseconds: whichever puts the time before the year 5138.
function fromUnixTime(count: number): string | undefined {
  let ms = count * 1000;
  while (Math.abs(ms) >= 1e14 && Number.isFinite(ms)) ms /= 1000;
  return new Date(Math.round(ms)).toJSON() ?? undefined;
}

function offsetOf(zone: string): number {
  const [hours = 0, minutes = 0, seconds = 0] = zone.match(/\d\d/g)?.map(Number) ?? [];
  return (zone.includes("-") ? -1 : 1) * (hours * HOUR + minutes * MINUTE + seconds * 1000);
}

// A wall-clock time in the repeated autumn hour reads as its first occurrence.
function offsetAt(shown: number, timeZone: string): number {
  const at = (moment: number): number => offsetOf(clockIn(timeZone).format(moment).split("GMT")[1] ?? "");
  const before = at(shown - DAY);
  return at(shown - before) === before ? before : at(shown + DAY);
}
