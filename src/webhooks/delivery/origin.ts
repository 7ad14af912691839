import { MINUTE, type MonotonicClock } from "../../runtime/clock.ts";
import { Pace } from "./pace.ts";

/** What the receivers on one origin have in common: its pace, and its outages. */
export class Origin<Receiver extends { probe(): void }> {
  readonly pace: Pace<Receiver>;
  readonly #failing = new Set<Receiver>();
  #failingSince = 0;

  constructor(
    private readonly clock: MonotonicClock,
    onPermit: (receiver: Receiver) => void,
  ) {
    this.pace = new Pace(clock, onPermit);
  }

  noteFailure(receiver: Receiver): void {
    if (this.#failing.size === 0) this.#failingSince = this.clock.elapsed();
    this.#failing.add(receiver);
  }

  /** The whole origin is back if several of its paths failed, and for a minute none of them answered. */
  noteSuccess(): void {
    this.pace.noteAccepted();
    if (this.#failing.size === 0) return;
    if (this.#failing.size > 1 && this.clock.elapsed() - this.#failingSince >= MINUTE)
      for (const receiver of this.#failing) receiver.probe();
    this.#failing.clear();
  }

  forget(receiver: Receiver): void {
    this.pace.forget(receiver);
    this.#failing.delete(receiver);
  }
}
