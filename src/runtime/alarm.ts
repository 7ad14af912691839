import { type Cancel, DAY, type MonotonicClock } from "./clock.ts";

/** A timer that can be set again, and asked how long it has left. */
export class Alarm {
  #cancel: Cancel | undefined;
  #endsAt = 0;

  constructor(
    private readonly clock: MonotonicClock,
    private readonly ring: () => void,
  ) {}

  get isSet(): boolean {
    return this.#cancel !== undefined;
  }

  get leftMs(): number {
    return this.isSet ? Math.max(0, this.#endsAt - this.clock.elapsed()) : 0;
  }

  /** Rings after `ms`, or after a day if that is sooner: Node's timers overflow. */
  set(ms: number): void {
    this.clear();
    this.#endsAt = this.clock.elapsed() + ms;
    this.#cancel = this.clock.after(Math.min(ms, DAY), () => {
      this.#cancel = undefined;
      this.ring();
    });
  }

  /** Sets it, unless it already rings later than that. */
  extend(ms: number): void {
    if (ms > this.leftMs) this.set(ms);
  }

  /** Sets it, unless it already rings sooner than that. */
  shorten(ms: number): void {
    if (!this.isSet || ms < this.leftMs) this.set(Math.max(0, ms));
  }

  clear(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }
}
