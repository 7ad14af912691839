import { setImmediate as nextTurn } from "node:timers/promises";

/** A clock that moves only when told to. */
export function createTestClock(start = Date.now()) {
  let now = start;
  // Timers run on elapsed time, as real ones do, so `jump` leaves them alone.
  let elapsed = 0;
  const timers = new Set<{ at: number; task: () => unknown }>();

  const after = (ms, task) => {
    const timer = { at: elapsed + ms, task };
    timers.add(timer);
    return () => void timers.delete(timer);
  };

  return {
    now: () => now,
    elapsed: () => elapsed,
    after,
    every(seconds, task) {
      let cancel: () => void;
      const run = () => {
        cancel = after(seconds * 1000, run);
        return task();
      };
      cancel = after(seconds * 1000, run);
      return () => cancel();
    },
    /** Lets time pass. Each timer that falls due runs once, at the end. */
    async advance(ms) {
      now += ms;
      elapsed += ms;
      for (const timer of [...timers].sort((a, b) => a.at - b.at)) {
        if (timer.at <= elapsed && timers.delete(timer)) await timer.task();
      }
      await nextTurn();
    },
    /** Sets the wall clock forward or back. */
    jump(ms) {
      now += ms;
    },
    get pendingTimers() {
      return timers.size;
    },
  };
}
