// A share is a bucket of time, which fills at a fraction of the clock's rate and which all jobs draw on. Each job
// also has a small bucket of its own, with an equal part of that fraction, and may work while either has time left.
// So one job alone can use the whole share, and yet a costly job never makes a cheap one wait.
import { type MonotonicClock, SECOND } from "./clock.ts";
import { TokenBucket } from "./token-bucket.ts";

/** The most time that a bucket saves up, so that an ordinary commit is swept at once. A run may overdraw it by as much. */
const CREDIT_MS = SECOND;

/** One job's part in a share of time. */
export interface TimeAccount {
  /** Charges a step that has just ended, and returns the amount charged. A negative time is a refund. */
  charge(ms: number): number;
  /** How long to wait before starting work, or before going on with it. */
  waitMs(isUnderWay: boolean): number;
}

export class TimeShare {
  readonly #common: TokenBucket;
  /** When each job was last charged. */
  readonly #jobs: number[] = [];

  constructor(
    private readonly clock: MonotonicClock,
    private readonly fraction: number,
    /** A debt that would take longer than this to work off is forgiven. */
    private readonly longestRestMs = Number.POSITIVE_INFINITY,
  ) {
    this.#common = this.#bucket(() => 1);
  }

  join(): TimeAccount {
    const common = this.#common;
    const ownPart = (): number => 1 / this.#jobs.length;
    const own = this.#bucket(ownPart);
    const job = this.#jobs.push(Number.NEGATIVE_INFINITY) - 1;
    return {
      charge: (took) => {
        const now = this.clock.elapsed();
        this.#jobs[job] = now;
        // Jobs that work at once wait for each other's threads. About two make progress, on a small machine.
        const ms = took / Math.max(1, this.#jobs.filter((at) => at > now - took).length / 2);
        const mostOwed = this.longestRestMs * this.fraction;
        const unpaid = ms < 0 ? ms : Math.max(0, ms - Math.max(0, common.tokens));
        own.charge(Math.min(unpaid, own.tokens + mostOwed * ownPart()));
        common.charge(Math.min(ms, common.tokens + mostOwed));
        return ms;
      },
      waitMs(isUnderWay) {
        const least = isUnderWay ? -CREDIT_MS : 0;
        return Math.min(common.msUntil(least), own.msUntil(least * ownPart()));
      },
    };
  }

  /** Its tokens are milliseconds of work. */
  #bucket(part: () => number): TokenBucket {
    const rate = () => ({ burst: CREDIT_MS * part(), perSecond: SECOND * this.fraction * part() });
    return new TokenBucket(this.clock, rate);
  }
}
