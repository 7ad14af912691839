import type { Cancel, Clock } from "../runtime/clock.ts";
import type { TimeAccount } from "./time-share.ts";

/** `background` keeps to both shares of time, `prompt` to the larger one alone, and `now` to none. */
export type Haste = "background" | "prompt" | "now";

/** Only a job that always takes longer is charged more than this for one step. */
const LONGEST_STEP_MS = 250;
const HASTES: Haste[] = ["background", "prompt", "now"];

/** How a run tells its pacer what its time went on. */
export interface RunTimer {
  /** Counts the time since the last call, and rests if that was too much. */
  breathe(): Promise<void>;
  /** Leaves the time since the last call uncounted. */
  forgive(): void;
  /** Leaves out time in which the run only waited for its turn on our own thread. */
  excuse(ms: number): void;
}

interface Request {
  haste: Haste;
  done: Promise<void>;
}

/** Runs one job one run at a time, as soon after each request as its shares of time allow. */
export class Pacer {
  #running: Request | undefined;
  #waiting: Request | undefined;
  #endRest: Cancel | undefined;
  #isStopped = false;
  #costs = [0, 0, 0];

  constructor(
    private readonly clock: Clock,
    private readonly accounts: { all: TimeAccount; background?: TimeAccount },
    /** Must not reject. */
    private readonly job: (pace: RunTimer) => Promise<void>,
  ) {}

  get isIdle(): boolean {
    return !this.#running && !this.#waiting;
  }

  get isResting(): boolean {
    return this.#endRest !== undefined;
  }

  /** Resolves after a run that began after this call. A run that is under way takes on the haste too. */
  request(haste: Haste): Promise<void> {
    if (!this.#waiting) {
      // Begun a moment later, so that a source which reports a change while it is read finds a run under way.
      const done = Promise.resolve(this.#running?.done).then(() => this.#run());
      this.#waiting = { haste, done };
    }
    for (const request of [this.#running, this.#waiting]) {
      if (!request || HASTES.indexOf(haste) <= HASTES.indexOf(request.haste)) continue;
      request.haste = haste;
      this.#endRest?.();
    }
    return this.#waiting.done;
  }

  /** Holds the run that is under way to its share of time from here on. */
  slowDown(): void {
    if (this.#running?.haste === "now" && this.#waiting?.haste !== "now") this.#running.haste = "prompt";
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

    // A run is charged no more than the middle one of the last three cost, and one step of it likewise, so that a
    // baseline or a hiccup, such as a wait for the host's lock, does not delay the next event.
    const usual = (): number => this.#costs.toSorted((a, b) => a - b)[1] ?? 0;
    const charged = { all: 0, background: 0 };
    let [lap, excused, cost] = [this.#stopwatch(), 0, 0];
    const charge = (): void => {
      // Other jobs show both in the crowding and in the waits, so only the larger of the two is taken off.
      const took = Math.max(0, Math.min(lap() / this.accounts.all.crowding(), lap() - excused));
      const ms = Math.min(took, Math.max(LONGEST_STEP_MS, usual()));
      cost += took;
      for (const share of sharesOf(request)) {
        this.accounts[share]?.charge(ms);
        charged[share] += ms;
      }
    };
    const forgive = (): void => {
      [lap, excused] = [this.#stopwatch(), 0];
    };
    const excuse = (ms: number): void => {
      excused += ms;
    };
    const breathe = async (): Promise<void> => {
      charge();
      this.accounts.all.setWorking(false);
      await this.#rest(request, true);
      this.accounts.all.setWorking(true);
      forgive();
    };
    this.accounts.all.setWorking(true);
    if (!this.#isStopped) await this.job({ breathe, forgive, excuse });
    charge();
    this.accounts.all.setWorking(false);

    this.#costs = [...this.#costs.slice(1), cost];
    const excess = Math.max(0, charged.all - usual());
    this.accounts.all.charge(-excess);
    this.accounts.background?.charge(-Math.min(excess, charged.background));
    this.#running = undefined;
  }

  async #rest(request: Request, isUnderWay: boolean): Promise<void> {
    while (!this.#isStopped) {
      const ms = Math.max(
        0,
        ...sharesOf(request).map((share) => this.accounts[share]?.waitMs(isUnderWay) ?? 0),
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

  // A wall clock can jump, and the other one runs on while an embedder's clock stands still.
  #stopwatch(): () => number {
    const [wall, steady] = [this.clock.now(), performance.now()];
    return () => Math.max(0, Math.min(this.clock.now() - wall, Math.ceil(performance.now() - steady)));
  }
}

function sharesOf({ haste }: Request): ("all" | "background")[] {
  if (haste === "now") return [];
  return haste === "prompt" ? ["all"] : ["all", "background"];
}
