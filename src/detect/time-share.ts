// A share is a bucket of time, which fills at a fraction of the clock's rate and which all jobs draw on. Each job
// also has a small bucket of its own, with an equal part of that fraction, and may work while either has time left.
// So one job alone can use the whole share, and yet a costly job never makes a cheap one wait.
import { type Clock, SECOND } from "../runtime/clock.ts";

/** What a quiet time saves up, so that an ordinary commit is swept at once. A run under way may owe as much. */
const CREDIT_MS = SECOND;

/** One job's part in a share of time. */
export interface TimeAccount {
  /** Counts a step that has just ended, and returns for how much. A negative time gives some back. */
  charge(ms: number): number;
  /** How long to wait before starting work, or before going on with it. */
  waitMs(isUnderWay: boolean): number;
}

export class TimeShare {
  readonly #common: Bucket;
  /** When each job was last charged. */
  readonly #jobs: number[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly fraction: number,
  ) {
    this.#common = new Bucket(clock, fraction, () => 1);
  }

  join(): TimeAccount {
    const common = this.#common;
    const own = new Bucket(this.clock, this.fraction, () => 1 / this.#jobs.length);
    const job = this.#jobs.push(Number.NEGATIVE_INFINITY) - 1;
    return {
      charge: (took) => {
        const now = this.clock.now();
        this.#jobs[job] = now;
        // Jobs that work at once wait for each other's threads. About two make progress, on a small machine.
        const ms = took / Math.max(1, this.#jobs.filter((at) => at > now - took).length / 2);
        own.take(ms < 0 ? ms : Math.max(0, ms - Math.max(0, common.balance())));
        common.take(ms);
        return ms;
      },
      waitMs: (isUnderWay) => Math.min(common.waitMs(isUnderWay), own.waitMs(isUnderWay)),
    };
  }
}

class Bucket {
  #balance = Number.POSITIVE_INFINITY;
  #at: number;

  constructor(
    private readonly clock: Clock,
    private readonly fraction: number,
    private readonly size: () => number,
  ) {
    this.#at = clock.now();
  }

  balance(): number {
    const now = this.clock.now();
    const earned = Math.max(0, now - this.#at) * this.fraction * this.size();
    this.#at = now;
    this.#balance = Math.min(this.#balance + earned, CREDIT_MS * this.size());
    return this.#balance;
  }

  take(ms: number): void {
    this.#balance = this.balance() - ms;
  }

  waitMs(isUnderWay: boolean): number {
    const debt = -this.balance() - (isUnderWay ? CREDIT_MS * this.size() : 0);
    return Math.max(0, Math.ceil(debt / (this.fraction * this.size())));
  }
}
