/** A receiver is troubled while its last attempt failed or one is slow. */
export type Health = "healthy" | "troubled";

/**
 * New attempts at once, counted apart so that neither kind of receiver can starve the other. They are few,
 * because each one without a free connection costs a TLS handshake.
 */
const MAX_FRESH = { healthy: 40, troubled: 24 };
/** After this an attempt is only waiting on its receiver, and makes room for a new one. */
const SLOW_MS = 100;
/** All attempts under way. Troubled receivers stop at half, so a healthy one always finds room. */
const MAX_OPEN = { healthy: 1024, troubled: 512 };

/** Bounds the attempts under way. */
export class Slots {
  readonly #fresh = { healthy: 0, troubled: 0 };
  #open = 0;

  get open(): number {
    return this.#open;
  }

  hasRoom(health: Health): boolean {
    return this.#fresh[health] < MAX_FRESH[health] && this.#open < MAX_OPEN[health];
  }

  /** Takes a slot and returns its release, which says whether the attempt had turned slow. */
  take(health: Health, onSlow: () => void): () => boolean {
    let isSlow = false;
    this.#fresh[health]++;
    this.#open++;
    const timer = setTimeout(() => {
      isSlow = true;
      this.#fresh[health]--;
      onSlow();
    }, SLOW_MS);
    return () => {
      clearTimeout(timer);
      if (!isSlow) this.#fresh[health]--;
      this.#open--;
      return isSlow;
    };
  }
}
