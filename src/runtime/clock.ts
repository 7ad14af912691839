export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export type Cancel = () => void;

/** Time as Wakeline sees it. Tests pass their own, so a six-hour retry takes milliseconds. */
export interface Clock {
  /** Milliseconds since 1970. It can jump either way. */
  now(): number;
  /** Milliseconds since some moment, on a clock that is never set. Default: the forward steps of `now`. */
  elapsed?(): number;
  after(ms: number, task: () => void): Cancel;
  /** Repeats a task, which must not reject. A run never overlaps the one before. */
  every(seconds: number, task: () => void | Promise<void>): Cancel;
}

/** A clock to pace by. `now` is for what is stored or shown, and `elapsed` for how long something took. */
export type MonotonicClock = Required<Clock>;

export const systemClock: MonotonicClock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),

  after(ms, task) {
    const timer = setTimeout(task, ms);
    return () => clearTimeout(timer);
  },

  every(seconds, task) {
    let isRunning = false;
    const timer = setInterval(async () => {
      if (isRunning) return;
      isRunning = true;
      await task();
      isRunning = false;
    }, seconds * SECOND);
    return () => clearInterval(timer);
  },
};

export function monotonic(clock: Clock): MonotonicClock {
  if (clock.elapsed) return clock as MonotonicClock;
  let last = clock.now();
  let elapsed = 0;
  return {
    now: () => clock.now(),
    after: (ms, task) => clock.after(ms, task),
    every: (seconds, task) => clock.every(seconds, task),
    elapsed() {
      const now = clock.now();
      elapsed += Math.max(0, now - last);
      last = now;
      return elapsed;
    },
  };
}

/**
 * Returns a test of whether more than `ms` have passed, for what must never be used late. It asks both clocks,
 * since `now` can be set back and `elapsed` stands still while the machine sleeps.
 */
export function expiry(clock: MonotonicClock, ms: number): (moreMs?: number) => boolean {
  const [wallEnd, elapsedEnd] = [clock.now() + ms, clock.elapsed() + ms];
  return (moreMs = 0) => clock.elapsed() > elapsedEnd + moreMs || clock.now() > wallEnd + moreMs;
}

/** Whether a stored time is less than `ms` from now. It can lie ahead, once the clock has been set back. */
export function isWithin(clock: Clock, at: number, ms: number): boolean {
  return Math.abs(clock.now() - at) < ms;
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}

export function isoTimeOrNull(ms: number | null): string | null {
  return ms === null ? null : isoTime(ms);
}
