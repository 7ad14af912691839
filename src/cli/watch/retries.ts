// What becomes of the events of a run that failed.
//
// 1. Each gets a run of its own, at once. So a good event repeats once, and waits out no pause for a bad one.
// 2. One that fails alone goes to the back of a queue. The pause doubles with each failure, and ends with any success.
// 3. If the run right after an event's failure succeeds, the command works, and that event is a suspect.
// 4. A suspect is set aside once it has failed three more times, and its latest failure came right after a success.
//    Failures in a row never set it aside, since the command's model may have gone down meanwhile.
// 5. So the run after a success goes to a suspect. In the queue's own order, its turn might never follow a success.
//
// Example: A, B and C fail together. A succeeds, B fails, and C succeeds. B goes on failing. Then D arrives and
// succeeds, B fails again, and is set aside.
import { MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { advise, inert } from "../common/output.ts";
import type { FailedEvent, State, WatchEvent } from "./state.ts";

const MAX_PAUSE_MS = 5 * MINUTE;
const SUSPECT_TRIES = 3;
/** A watch that is ending gives up after this many retries in a row have failed. */
const LAST_RETRIES = 2;
const MAX_FAILED = 1000;

export class Retries {
  /** How the last run went: well, or badly for one event alone. It is undefined after a whole batch has failed. */
  #lastRun: "succeeded" | FailedEvent | undefined;
  #failedRetries = 0;
  #pauseEndsAt = 0;

  constructor(
    private readonly state: State,
    private readonly clock: MonotonicClock,
  ) {}

  /** The event to retry: one that has had no run of its own, else a suspect after a success, else the queue's first. */
  get next(): FailedEvent | undefined {
    const { failed } = this.state;
    const suspects =
      this.#lastRun === "succeeded" ? failed.filter(({ triesLeft }) => triesLeft !== undefined) : [];
    return (
      failed.find(({ tries }) => tries === 0) ??
      suspects.sort((a, b) => Number(a.triesLeft) - Number(b.triesLeft))[0] ??
      failed[0]
    );
  }

  get dueInMs(): number {
    const { next } = this;
    if (!next) return Number.POSITIVE_INFINITY;
    return next.tries === 0 ? 0 : this.#pauseEndsAt - this.clock.elapsed();
  }

  /** Whether so many have failed that newer events had better wait on the server. */
  get isFull(): boolean {
    return this.state.failed.length >= MAX_FAILED;
  }

  /** Whether a watch that is ending may stop: nothing has failed, or each event has had its run and retries keep failing. */
  get isSpent(): boolean {
    return this.state.failed.every(({ tries }) => tries > 0 && this.#failedRetries >= LAST_RETRIES);
  }

  /** Takes back what was set aside. */
  takeBack(): void {
    const events = this.state.readAside();
    for (const event of events) this.state.failed.push({ event, tries: 0, triesLeft: 0 });
    this.state.save();
    this.state.writeAside([]);
    advise(`Events taken back to try again: ${events.length}`);
  }

  /** A run has succeeded: of new events, or of `retried`. */
  succeeded(retried?: FailedEvent): void {
    if (typeof this.#lastRun === "object") this.#lastRun.triesLeft ??= SUSPECT_TRIES;
    if (retried) this.#forget(retried);
    this.#lastRun = "succeeded";
    this.#failedRetries = 0;
    this.#pauseEndsAt = 0;
    this.state.save();
  }

  failedFirst(events: WatchEvent[], cause: string): void {
    const failed = events.map((event) => ({ event, tries: 0 }));
    this.state.failed.push(...failed);
    if (failed.length > 1) {
      this.#lastRun = undefined;
      this.state.save();
      advise(`${cause}. Handing its ${events.length} events over one at a time.`);
    } else this.failedAlone(failed[0] as FailedEvent, cause);
  }

  failedAlone(one: FailedEvent, cause: string): void {
    if (one.tries++ > 0) this.#failedRetries++;
    const pauseMs = Math.min(SECOND * 2 ** this.#failedRetries, MAX_PAUSE_MS);
    this.#pauseEndsAt = this.clock.elapsed() + pauseMs;
    this.#forget(one);
    this.state.failed.push(one);
    if (one.triesLeft) one.triesLeft--;
    const isGivenUp = one.triesLeft === 0 && this.#lastRun === "succeeded";
    this.#lastRun = one;
    const outcome = isGivenUp ? this.#setAside(one) : `Trying again in ${pauseMs / SECOND} s.`;
    this.state.save();
    advise(inert(`${one.event.name} ${one.event.eventId ?? "gap"}: ${cause}. ${outcome}`));
  }

  /** Returns the words that say where it went. */
  #setAside(one: FailedEvent): string {
    const { state } = this;
    state.writeAside([...state.readAside(), one.event]);
    this.#forget(one);
    return state.asideFile
      ? `It fails while others succeed, so it is set aside in ${state.asideFile}. Start with --retry to try it again.`
      : `It fails while others succeed, so it is set aside. With no --state, this is its only copy: ${JSON.stringify(one.event)}`;
  }

  #forget(one: FailedEvent): void {
    this.state.failed.splice(this.state.failed.indexOf(one), 1);
  }
}
