import { MINUTE, type MonotonicClock } from "../../runtime/clock.ts";

/** Tells when a whole origin is back: several of its paths failed, and for a minute none of them answered. */
export class Outage<Sender> {
  readonly #failing = new Set<Sender>();
  #since = 0;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly onBack: (sender: Sender) => void,
  ) {}

  noteFailure(sender: Sender): void {
    if (this.#failing.size === 0) this.#since = this.clock.elapsed();
    this.#failing.add(sender);
  }

  noteSuccess(): void {
    if (this.#failing.size === 0) return;
    if (this.#failing.size > 1 && this.clock.elapsed() - this.#since >= MINUTE)
      for (const sender of this.#failing) this.onBack(sender);
    this.#failing.clear();
  }

  forget(sender: Sender): void {
    this.#failing.delete(sender);
  }
}
