import { Cron } from "croner";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export type Cancel = () => void;

/** Time as Wakeline sees it. Tests pass their own, so a six-hour retry takes milliseconds. */
export interface Clock {
  /** Milliseconds since 1970. It can jump either way. */
  now(): number;
  after(ms: number, task: () => void): Cancel;
  /** Repeats a task, which must not reject. A run never overlaps the one before. */
  every(seconds: number, task: () => void | Promise<void>): Cancel;
}

export const systemClock: Clock = {
  now: () => Date.now(),

  after(ms, task) {
    const timer = setTimeout(task, ms);
    return () => clearTimeout(timer);
  },

  every(seconds, task) {
    const schedule = (): Cron =>
      new Cron("* * * * * *", { interval: seconds, protect: true, utcOffset: 0 }, task);
    let job = schedule();
    let lastSeen = Date.now();
    // croner waits for a wall-clock time, so a clock set back an hour would silence it for an hour.
    const watchdog = setInterval(() => {
      if (Date.now() < lastSeen && job.isBusy()) return;
      if (Date.now() < lastSeen) {
        job.stop();
        job = schedule();
      }
      lastSeen = Date.now();
    }, SECOND);
    return () => {
      clearInterval(watchdog);
      job.stop();
    };
  },
};

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}
