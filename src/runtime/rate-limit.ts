import { LRUCache } from "lru-cache";
import { type Clock, type MonotonicClock, monotonic, SECOND } from "./clock.ts";
import type { Logger } from "./logger.ts";

export interface Rate {
  burst: number;
  perSecond: number;
}

const MAX_TRACKED_KEYS = 20_000;

/** A token bucket per key, in bounded memory. */
export class RateLimit {
  readonly #buckets = new LRUCache<string, { tokens: number; at: number }>({
    maxSize: MAX_TRACKED_KEYS,
    sizeCalculation: () => 1,
  });
  readonly #clock: MonotonicClock;

  constructor(
    private readonly rate: Rate,
    clock: Clock,
  ) {
    this.#clock = monotonic(clock);
  }

  /** Whether `take` would succeed. For limits that count only failures. */
  allows(key: string): boolean {
    return this.#tokens(key) >= 1;
  }

  take(key: string): boolean {
    const tokens = this.#tokens(key);
    if (tokens < 1) return false;
    this.#buckets.set(key, { tokens: tokens - 1, at: this.#clock.elapsed() });
    return true;
  }

  #tokens(key: string): number {
    const bucket = this.#buckets.get(key);
    if (!bucket) return this.rate.burst;
    const seconds = (this.#clock.elapsed() - bucket.at) / SECOND;
    return Math.min(this.rate.burst, bucket.tokens + seconds * this.rate.perSecond);
  }
}

/** Logs a warning with the same fields at most once in `everyMs`. */
export function throttledWarn(
  { logger, clock }: { logger: Logger; clock: Clock },
  everyMs: number,
): Logger["warn"] {
  const limit = new RateLimit({ burst: 1, perSecond: SECOND / everyMs }, clock);
  return (fields, message) => {
    if (limit.take(JSON.stringify(fields))) logger.warn(fields, message);
  };
}
