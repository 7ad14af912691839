import { LRUCache } from "lru-cache";
import { type Clock, type MonotonicClock, monotonic, SECOND } from "./clock.ts";
import type { Logger } from "./logger.ts";
import { upTo } from "./lru.ts";
import { type Rate, TokenBucket } from "./token-bucket.ts";

const MAX_TRACKED_KEYS = 20_000;

/** A token bucket per key, in bounded memory. */
export class RateLimit {
  readonly #buckets = new LRUCache<string, TokenBucket>(upTo(MAX_TRACKED_KEYS));
  readonly #clock: MonotonicClock;

  constructor(
    private readonly rate: Rate,
    clock: Clock,
  ) {
    this.#clock = monotonic(clock);
  }

  /** Whether `take` would succeed. For limits that count only failures. */
  allows(key: string): boolean {
    return (this.#buckets.get(key)?.tokens ?? this.rate.burst) >= 1;
  }

  take(key: string): boolean {
    const known = this.#buckets.get(key);
    const bucket = known ?? new TokenBucket(this.#clock, () => this.rate);
    if (!known) this.#buckets.set(key, bucket);
    return bucket.take();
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
