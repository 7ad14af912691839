/** New attempts at once. Few, because each one without a free connection costs a TLS handshake. */
const MAX_FRESH = 64;
/** After this an attempt is only waiting on its receiver, and makes room for a new one. */
const SLOW_MS = 100;
const MAX_OPEN = 1024;

/** Receivers that are failing or slow may not take the last of either, so a healthy one always finds room. */
const TROUBLED_MAX_FRESH = 48;
const TROUBLED_MAX_OPEN = 512;

/** Bounds the attempts under way. */
export class Slots {
  #fresh = 0;
  #open = 0;

  get open(): number {
    return this.#open;
  }

  hasRoom(receiver: "healthy" | "troubled"): boolean {
    if (receiver === "healthy") return this.#fresh < MAX_FRESH && this.#open < MAX_OPEN;
    return this.#fresh < TROUBLED_MAX_FRESH && this.#open < TROUBLED_MAX_OPEN;
  }

  /** Takes a slot and returns its release, which says whether the attempt had turned slow. */
  take(onSlow: () => void): () => boolean {
    let isSlow = false;
    this.#fresh++;
    this.#open++;
    const timer = setTimeout(() => {
      isSlow = true;
      this.#fresh--;
      onSlow();
    }, SLOW_MS);
    return () => {
      clearTimeout(timer);
      if (!isSlow) this.#fresh--;
      this.#open--;
      return isSlow;
    };
  }
}
