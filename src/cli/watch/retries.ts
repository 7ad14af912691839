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

  /** A run has ended: of new events, or of `next`. `cause` is why it failed, if it did. */
  noteRun(events: WatchEvent[], cause: string | undefined): void {
    const { failed } = this.state;
    const queued = failed.findIndex(({ event }) => event === events[0]);
    const run = queued < 0 ? events.map((event) => ({ event, tries: 0 })) : failed.splice(queued, 1);
    const words = cause === undefined ? this.#succeeded() : this.#failed(run, cause);
    this.state.save();
    if (words) advise(inert(words));
  }

  #succeeded(): undefined {
    if (typeof this.#lastRun === "object") this.#lastRun.triesLeft ??= SUSPECT_TRIES;
    this.#lastRun = "succeeded";
    this.#failedRetries = 0;
    this.#pauseEndsAt = 0;
  }

  /** Returns the words that say what happens next. */
  #failed(run: FailedEvent[], cause: string): string {
    const { state } = this;
    const isAfterSuccess = this.#lastRun === "succeeded";
    const one = run.length === 1 ? run[0] : undefined;
    state.failed.push(...run);
    this.#lastRun = one;
    if (!one) return `${cause}. Handing its ${run.length} events over one at a time.`;

    if (one.tries++ > 0) this.#failedRetries++;
    if (one.triesLeft) one.triesLeft--;
    const pauseMs = Math.min(SECOND * 2 ** this.#failedRetries, MAX_PAUSE_MS);
    this.#pauseEndsAt = this.clock.elapsed() + pauseMs;
    const failure = `${one.event.name} ${one.event.eventId ?? "gap"}: ${cause}`;
    if (one.triesLeft !== 0 || !isAfterSuccess) return `${failure}. Trying again in ${pauseMs / SECOND} s.`;

    state.writeAside([...state.readAside(), one.event]);
    state.failed.pop();
    const where = state.asideFile
      ? ` in ${state.asideFile}. Start with --retry to try it again.`
      : `. With no --state, this is its only copy: ${JSON.stringify(one.event)}`;
    return `${failure}. It fails while others succeed, so it is set aside${where}`;
  }
}
