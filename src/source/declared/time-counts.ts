// Apps store a time as a count of some unit from some epoch, and only its size tells which. Each way is accepted
// for the years in which it cannot be taken for another, and any other number is refused: 1772625600 is Unix
// seconds, 639082224000000000 is .NET ticks, and 794318400000000000 (Apple's nanoseconds) is refused.
import { DAY } from "../../runtime/clock.ts";

export interface TimeCount {
  /** The moment that is 0. Like `from` and `below`, it is in Unix milliseconds. */
  epoch: number;
  nanosecondsPerUnit: number;
  from: number;
  below: number;
  /** A smaller number is more likely a count of something else than a time near the epoch. */
  least?: number;
  /** It counts what a clock showed, in a zone that it does not name. */
  isWallTime?: boolean;
}

const newYear = (year: number): number => new Date(0).setUTCFullYear(year);
/** Apps store the day before it for "never". */
const END_OF_TIME = newYear(10_000);
const UNIX = { epoch: 0, from: newYear(1800), below: newYear(2200) };
const WINDOWS = { epoch: newYear(1601), from: newYear(1970), below: newYear(2200) };

export const JULIAN_DAYS: TimeCount = {
  epoch: -2_440_587.5 * DAY,
  nanosecondsPerUnit: DAY * 1e6,
  from: newYear(1),
  below: END_OF_TIME,
};
export const UNIX_SECONDS: TimeCount = { ...UNIX, nanosecondsPerUnit: 1e9, least: 1_721_425 };

const COUNTS: TimeCount[] = [
  JULIAN_DAYS,
  UNIX_SECONDS,
  { ...UNIX, nanosecondsPerUnit: 1e6, least: 1e11 },
  { ...UNIX, nanosecondsPerUnit: 1e3, least: 1e14 },
  // Chromium's microseconds, and FILETIME.
  { ...WINDOWS, nanosecondsPerUnit: 1e3 },
  { ...WINDOWS, nanosecondsPerUnit: 100 },
  // .NET's ticks.
  { ...UNIX, epoch: newYear(1), nanosecondsPerUnit: 100, isWallTime: true },
  // Below these years lie the nanoseconds of later epochs, and above them .NET's DateTime.ToBinary.
  { epoch: 0, nanosecondsPerUnit: 1, from: newYear(2002), below: newYear(2100) },
];

/** 2026063 and 202603041200 look like dates, and would also pass for a Julian day in 835 and a moment in 1976. */
const AMBIGUOUS = /^((19|20)\d\d[0-3]\d\d|20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])[0-2]\d[0-5]\d)$/;

/** How a number counts time, if that can be told. */
export function timeCountOf(number: number): TimeCount | undefined {
  if (AMBIGUOUS.test(String(number))) return undefined;
  return COUNTS.find((count) => {
    const moment = uncappedMomentOf(number, count);
    const isNever = moment >= END_OF_TIME - DAY && moment <= END_OF_TIME;
    return (
      isNever || (moment >= count.from && moment < count.below && Math.abs(number) >= (count.least ?? 0))
    );
  });
}

/** In Unix milliseconds. The last instant of 9999 is not rounded into the next year. */
export function momentOf(number: number, count: TimeCount): number {
  return Math.min(uncappedMomentOf(number, count), END_OF_TIME - 1);
}

function uncappedMomentOf(number: number, { epoch, nanosecondsPerUnit }: TimeCount): number {
  return Math.round(epoch + (number * nanosecondsPerUnit) / 1e6);
}
