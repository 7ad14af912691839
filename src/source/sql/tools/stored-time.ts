// The reverse of time.ts: a moment, given as `toIsoTime` writes it, in the form that a column's own values have.
import { DAY } from "../../../runtime/clock.ts";
import { DIGITS, isNoTime, wallClock } from "../../declared/time.ts";
import { JULIAN_DAYS, timeCountOf, UNIX_SECONDS } from "../../declared/time-counts.ts";

const TEXT = /^\d{4}-\d\d-\d\d(?:(?<separator>[T ])[\d:]+(?:\.(?<fraction>\d+))?(?<zone>.*?)(?: m=.*)?)?$/i;
const OFFSET = /([+-]\d\d)(:?)(\d\d)?/;

/** What the clocks of a zone show, with as many digits of fraction as it takes, and at least `digits`. */
export function asWallTime(
  time: string,
  zone: string | undefined,
  digits = 0,
): { shown: string; offset: string } {
  const { shown, offset } = wallClock(Date.parse(time), zone);
  const fraction = fractionOf(time).padEnd(digits, "0");
  return { shown: fraction ? `${shown}.${fraction}` : shown, offset };
}

/** The time as the same kind of number as `like`: digits such as 20260304, or a count. `undefined` if that cannot be told. */
export function asNumberLike(like: string, time: string, timeZone: string | undefined): string | undefined {
  const ms = Date.parse(time);
  const { shown } = wallClock(ms, timeZone);
  if (DIGITS.test(like)) return shown.replace(/\D/g, "").slice(0, like.length);
  // A column that holds only zeros so far is one of Unix seconds.
  const count = timeCountOf(Number(like)) ?? (isNoTime(like) ? UNIX_SECONDS : undefined);
  if (!count) return undefined;
  // In SQLite's order of operations, so that the same moment is the same number.
  if (count === JULIAN_DAYS) return String((ms - count.epoch) / DAY);
  const seconds = Math.floor(((count.isWallTime ? Date.parse(`${shown}Z`) : ms) - count.epoch) / 1000);
  const nanoseconds = BigInt(seconds) * 10n ** 9n + BigInt(fractionOf(time).padEnd(9, "0").slice(0, 9));
  const unit = BigInt(count.nanosecondsPerUnit);
  return String(nanoseconds % unit === 0n ? nanoseconds / unit : Number(nanoseconds) / Number(unit));
}

/** The time as text that sorts among `samples` where the moment belongs. The last of them sets the layout. */
export function asTextLike(samples: string[], time: string, timeZone: string | undefined): string {
  const layouts = samples.map((sample) => TEXT.exec(sample)?.groups ?? {});
  const { separator, zone = "" } = layouts.at(-1) ?? {};
  // Go and Python leave out a fraction's zeros, and others keep a fixed width.
  const digits = Math.min(...layouts.map(({ fraction = "" }) => fraction.length));
  const [own, hours, colon, minutes] = OFFSET.exec(zone) ?? [];
  const ownOffset = own ? `${hours}:${minutes ?? "00"}` : "+00:00";
  // Text with an offset follows source.timeZone into summer time, if that is the zone it was written in.
  const written = Date.parse(toSeconds(samples.at(-1) ?? "") + ownOffset);
  const isLocal = !zone || (own !== undefined && wallClock(written, timeZone).offset === ownOffset);
  const { shown, offset } = asWallTime(time, isLocal ? timeZone : ownOffset, digits);
  if (!separator) return shown.replace("T00:00:00", "").replace("T", " ");
  const newOffset = minutes ? offset.replace(":", colon ?? "") : offset.slice(0, 3);
  return shown.replace("T", separator) + zone.replace(OFFSET, newOffset);
}

function toSeconds(text: string): string {
  return text.replace(/^(.{10}).([\d:]+).*/, "$1T$2");
}

function fractionOf(time: string): string {
  return /\.(\d*?)0*Z$/.exec(time)?.[1] ?? "";
}
