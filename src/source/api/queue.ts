// Keeps the app from being flooded. A few requests are under way at once, and people take turns, so one person's
// thousand questions delay another's by one. Nobody takes the last place, so one person's hanging requests do not
// stop the rest. An agent's call goes before any question about an event. As the app's answers get slower than is
// usual for it, fewer go at once.
//
// Questions that hang can still take every place. A call that has waited for a moment then takes a spare one.
//
// Example: four at once, answered in 80 ms. When answers take 400 ms, two go at once; when they recover, four.
import { SECOND } from "../../runtime/clock.ts";

const MIN_AT_ONCE = 2;
/** Differences below this are noise, whatever is usual. */
const MIN_USUAL_MS = 100;
/** How much each answer counts in the recent time, and in the usual one. */
const WEIGHTS = { recent: 0.2, usual: 0.005 };
const MAX_WAIT_MS = 15 * SECOND;
const SPARE_AFTER_MS = 250;
/** Two, since a call may be about the very item that hangs. */
const SPARE_PLACES = 2;

/**
 * What an agent or a page waits for, what a delivery waits for, and the rest. Calls go first. The other two take turns, or
 * a stream of confirmations would put off the first question about an event until its answer no longer told of that time.
 */
export type Rank = "call" | "soon" | "background";

interface Asker {
  person: string;
  rank: Rank;
}

/** A request got no answer only because too many are being made. */
export class AppBusy extends Error {
  override name = "AppBusy";
}

/** A request that waits for a place, or has one. */
interface Turn extends Asker {
  begin(): void;
  /** A call that has waited long enough for a spare place. */
  isOverdue?: boolean;
}

export class RequestQueue {
  /** Those who wait, in the order of their turns, each with their requests in order. */
  readonly #waiting: Record<Rank, Map<string, Set<Turn>>> = {
    call: new Map(),
    soon: new Map(),
    background: new Map(),
  };
  readonly #running = new Set<Turn>();
  #isBackgroundsTurn = false;
  #recentMs = 0;
  #usualMs: number | undefined;

  constructor(private readonly most: number) {}

  /** Runs `request` in the person's turn. `isOverloaded` says whether its result asks us to slow down. */
  async run<Result>(
    asker: Asker,
    request: () => Promise<Result>,
    isOverloaded: (result: Result) => boolean,
  ): Promise<Result> {
    const turn = await this.#turnOf(asker);
    const began = performance.now();
    let penaltyMs = 0;
    try {
      const result = await request();
      if (isOverloaded(result)) penaltyMs = SECOND;
      return result;
    } finally {
      this.#observe(performance.now() - began + penaltyMs);
      this.#running.delete(turn);
      this.#begin();
    }
  }

  get #limit(): number {
    const share = (2 * Math.max(this.#usualMs ?? 0, MIN_USUAL_MS)) / this.#recentMs;
    return Math.min(this.most, Math.max(MIN_AT_ONCE, Math.floor(this.most * share)));
  }

  #turnOf({ person, rank }: Asker): Promise<Turn> {
    return new Promise((resolve, reject) => {
      const waiting = this.#waiting[rank];
      const turns = waiting.get(person) ?? new Set();
      const begin = (): void => {
        for (const timer of timers) clearTimeout(timer);
        resolve(turn);
      };
      const turn: Turn = { person, rank, begin };
      const fallDue = (): void => {
        turn.isOverdue = true;
        this.#begin();
      };
      const giveUp = (): void => {
        turns.delete(turn);
        if (turns.size === 0) waiting.delete(person);
        reject(new AppBusy("the app is too busy to be asked"));
      };
      const timers =
        rank === "call" ? [setTimeout(fallDue, SPARE_AFTER_MS), setTimeout(giveUp, MAX_WAIT_MS)] : [];
      waiting.set(person, turns.add(turn));
      this.#begin();
    });
  }

  #begin(): void {
    for (let next = this.#next(); next; next = this.#next()) {
      const { person, rank } = next;
      const waiting = this.#waiting[rank];
      const turns = waiting.get(person) as Set<Turn>;
      turns.delete(next);
      waiting.delete(person);
      if (turns.size > 0) waiting.set(person, turns);
      if (rank !== "call") this.#isBackgroundsTurn = rank === "soon";
      this.#running.add(next);
      next.begin();
    }
  }

  #next(): Turn | undefined {
    const limit = this.#limit;
    const questions: Rank[] = this.#isBackgroundsTurn ? ["background", "soon"] : ["soon", "background"];
    for (const rank of ["call" as const, ...(this.#running.size < limit ? questions : [])])
      for (const [next] of this.#waiting[rank].values()) if (next && this.#hasPlace(next, limit)) return next;
    return undefined;
  }

  #hasPlace({ person, isOverdue }: Turn, limit: number): boolean {
    const running = [...this.#running];
    const own = running.filter((turn) => turn.person === person);
    if (running.length < limit && own.length < Math.max(1, limit - 1)) return true;
    const calls = running.filter(({ rank }) => rank === "call");
    const hasSpare = calls.length < Math.min(SPARE_PLACES, this.most);
    return isOverdue === true && hasSpare && !calls.some((turn) => turn.person === person);
  }

  #observe(ms: number): void {
    this.#recentMs += WEIGHTS.recent * (ms - this.#recentMs);
    const usual = this.#usualMs ?? Math.min(ms, SECOND);
    this.#usualMs = usual + (ms < usual ? WEIGHTS.recent : WEIGHTS.usual) * (ms - usual);
  }
}
