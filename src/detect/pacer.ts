import type { Cancel, Clock } from "../runtime/clock.ts";

/** Rest per unit of work, which keeps sweeping under a sixth of wall time however busy the host is. */
const REST_FACTOR = 5;

/** Runs one event type's sweeps one at a time, and spaces out those that the host's commits ask for. */
export class Pacer {
  #running: Promise<void> | undefined;
  #queued: Promise<void> | undefined;
  #cancelRest: Cancel | undefined;
  #isWanted = false;
  #isStopped = false;
  // The shortest of the last three counts, so that a baseline or one hiccup does not delay the next event.
  #durations = [0, 0, 0];

  constructor(
    private readonly clock: Clock,
    /** Must not reject. */
    private readonly sweep: (thorough: boolean) => Promise<void>,
  ) {}

  /** Resolves after a thorough sweep that began after this call. */
  now(): Promise<void> {
    if (!this.#running) return this.#run(true);
    this.#queued ??= this.#running.then(() => {
      this.#queued = undefined;
      return this.#run(true);
    });
    return this.#queued;
  }

  /** Sweeps as soon as the pace allows. */
  soon(): void {
    this.#isWanted = true;
    if (!this.#running && !this.#cancelRest) void this.#run(false);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelRest?.();
    await this.#running;
  }

  #run(thorough: boolean): Promise<void> {
    if (this.#isStopped) return Promise.resolve();
    this.#cancelRest?.();
    this.#cancelRest = undefined;
    this.#isWanted = false;
    const began = this.clock.now();
    // Begun a moment later, so that a source which reports a change while it is read finds a sweep running.
    this.#running = Promise.resolve(thorough)
      .then(this.sweep)
      .then(() => {
        this.#durations = [...this.#durations.slice(1), Math.max(0, this.clock.now() - began)];
        if (!this.#queued) this.#rest(REST_FACTOR * Math.min(...this.#durations));
      });
    return this.#running;
  }

  #rest(ms: number): void {
    this.#running = undefined;
    const resume = (): void => {
      this.#cancelRest = undefined;
      if (this.#isWanted) this.soon();
    };
    if (ms === 0 || this.#isStopped) resume();
    else this.#cancelRest = this.clock.after(ms, resume);
  }
}
