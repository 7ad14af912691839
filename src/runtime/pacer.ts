// A pacer runs one job, one run at a time. The run counts the time of its steps against the job's shares
// (time-share.ts), and rests while one of them is used up. If a run takes longer than either of the two before
// it, the excess is given back, so that an import, or a wait for the host's lock, does not delay the next event.
import type { Cancel, Clock } from "./clock.ts";
import type { TimeAccount } from "./time-share.ts";

/** How many of the job's shares limit a run: none, only the first, or both. */
export const Urgency = { now: 0, prompt: 1, background: 2 } as const;
export type Urgency = (typeof Urgency)[keyof typeof Urgency];

/** The most that one step is charged, unless the job's whole run usually takes longer. */
const LONGEST_STEP_MS = 250;

/** A run's stopwatch. A step is the time since the last `count` or `skip`. */
export interface Pace {
  /** Charges the step to the run's shares. */
  count(): void;
  /** Ends a step without charging it, because it put no load on the host. */
  skip(): void;
  /** Waits until the run's shares have time left. */
  rest(): Promise<void>;
}

interface Request {
  urgency: Urgency;
  done: Promise<void>;
}

export class Pacer {
  #running: Request | undefined;
  #waiting: Request | undefined;
  #endRest: Cancel | undefined;
  #isStopped = false;
  #lastCosts = [0, 0];

  constructor(
    private readonly clock: Clock,
    private readonly shares: TimeAccount[],
    /** Must not reject. */
    private readonly job: (pace: Pace) => Promise<void>,
  ) {}

  get isIdle(): boolean {
    return !this.#running && !this.#waiting;
  }

  get isResting(): boolean {
    return this.#endRest !== undefined;
  }

  /** Resolves after a run that began after this call. A less urgent run that is under way is raised to `urgency`. */
  request(urgency: Urgency): Promise<void> {
    // The run begins in a later microtask, so that a request which the job itself causes is queued behind it.
    this.#waiting ??= { urgency, done: Promise.resolve(this.#running?.done).then(() => this.#run()) };
    for (const request of [this.#running, this.#waiting]) {
      if (!request || urgency >= request.urgency) continue;
      request.urgency = urgency;
      this.#endRest?.();
    }
    return this.#waiting.done;
  }

  /** Holds the run that is under way to its share of time from here on. */
  slowDown(): void {
    if (this.#running?.urgency === Urgency.now && this.#waiting?.urgency !== Urgency.now)
      this.#running.urgency = Urgency.prompt;
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#endRest?.();
    await (this.#waiting ?? this.#running)?.done;
  }

  async #run(): Promise<void> {
    const request = this.#waiting as Request;
    await this.#rest(request, false);
    [this.#running, this.#waiting] = [request, undefined];
    const usual = Math.max(...this.#lastCosts);
    const [lap, charged] = [stopwatch(this.clock), this.shares.map(() => 0)];
    let cost = 0;
    const count = (): void => {
      const took = lap();
      const ms = Math.min(took, Math.max(LONGEST_STEP_MS, usual));
      cost += took;
      for (const [at, share] of this.shares.slice(0, request.urgency).entries())
        charged[at] = (charged[at] ?? 0) + share.charge(ms);
    };
    if (!this.#isStopped) await this.job({ count, skip: lap, rest: () => this.#rest(request, true) });
    count();
    for (const [at, share] of this.shares.entries()) share.charge(Math.min(0, usual - (charged[at] ?? 0)));
    this.#lastCosts = [...this.#lastCosts.slice(1), cost];
    this.#running = undefined;
  }

  async #rest(request: Request, isUnderWay: boolean): Promise<void> {
    while (!this.#isStopped) {
      const ms = Math.max(
        0,
        ...this.shares.slice(0, request.urgency).map((share) => share.waitMs(isUnderWay)),
      );
      if (ms === 0) return;
      await new Promise<void>((resolve) => {
        const cancel = this.clock.after(ms, resolve);
        this.#endRest = () => {
          cancel();
          resolve();
        };
      });
      this.#endRest = undefined;
    }
  }
}

// Takes the lesser time: the wall clock can jump, and `performance` runs on while an embedder's clock stands still.
function stopwatch(clock: Clock): () => number {
  let [wall, steady] = [clock.now(), performance.now()];
  return () => {
    const ms = Math.min(clock.now() - wall, Math.ceil(performance.now() - steady));
    [wall, steady] = [clock.now(), performance.now()];
    return Math.max(0, ms);
  };
}
