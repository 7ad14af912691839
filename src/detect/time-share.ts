import { type Clock, SECOND } from "../runtime/clock.ts";

/** Work that a quiet time saves up for, so that an ordinary commit is swept without any wait. */
const CREDIT_MS = SECOND / 2;
/** Work that may be done in debt before a sweep rests in the middle. */
const OVERDRAFT_MS = 2 * SECOND;

/** About this many jobs make progress at once, on a small machine. */
const SIDE_BY_SIDE = 2;

/** One job's part in a share of time. */
export interface TimeAccount {
  /** Counts work that was done. A negative time takes some back. */
  charge(ms: number): void;
  setWorking(isWorking: boolean): void;
  /** By how much the jobs that are working stretch each other's time, as they wait for threads and connections. */
  crowding(): number;
  /** How long to wait before starting work, or before going on with it. */
  waitMs(isUnderWay: boolean): number;
}

/**
 * Keeps several jobs to a fraction of the time between them. It is a token bucket for all, and a small one for each
 * with an equal part of the fraction. A job may work while either has time left. So one job alone can use the whole
 * share, and yet a costly job never makes a cheap one wait.
 */
export class TimeShare {
  readonly #common: Bucket;
  readonly #working = new Set<Bucket>();
  #jobs = 0;

  constructor(
    private readonly clock: Clock,
    private readonly fraction: number,
  ) {
    this.#common = new Bucket(clock, fraction, () => 1);
  }

  join(): TimeAccount {
    const common = this.#common;
    const own = new Bucket(this.clock, this.fraction, () => 1 / this.#jobs);
    this.#jobs++;
    return {
      charge(ms) {
        own.take(ms < 0 ? ms : Math.max(0, ms - Math.max(0, common.balance())));
        common.take(ms);
      },
      setWorking: (isWorking) => void this.#working[isWorking ? "add" : "delete"](own),
      crowding: () => Math.max(1, this.#working.size / SIDE_BY_SIDE),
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
    const debt = -this.balance() - (isUnderWay ? OVERDRAFT_MS * this.size() : 0);
    return Math.max(0, Math.ceil(debt / (this.fraction * this.size())));
  }
}
