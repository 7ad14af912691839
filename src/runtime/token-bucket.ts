import { type MonotonicClock, SECOND } from "./clock.ts";

export interface Rate {
  burst: number;
  perSecond: number;
}

/** Starts full, and refills at a rate that may change. */
export class TokenBucket {
  #left = Number.POSITIVE_INFINITY;
  #chargedAt = 0;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly rate: () => Rate,
  ) {}

  get tokens(): number {
    const { burst, perSecond } = this.rate();
    return Math.min(burst, this.#left + ((this.clock.elapsed() - this.#chargedAt) / SECOND) * perSecond);
  }

  /** Takes one token, if there is one. */
  take(): boolean {
    if (this.tokens < 1) return false;
    this.charge(1);
    return true;
  }

  /** Takes tokens even if that leaves a debt. A negative count gives some back. */
  charge(count: number): void {
    this.#left = this.tokens - count;
    this.#chargedAt = this.clock.elapsed();
  }

  /** How long until it holds this many tokens. */
  msUntil(count: number): number {
    return Math.max(0, Math.ceil(((count - this.tokens) / this.rate().perSecond) * SECOND));
  }
}
