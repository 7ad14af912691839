// Keeps the app from being flooded. A few requests are under way at once, and people take turns, so one person's
// thousand questions delay another's by one. Nobody takes the last place, so one person's hanging requests do not
// stop the rest. An agent's call goes before any question about an event. As the app's answers get slower than is
// usual for it, fewer go at once.
//
// Example: four at once, answered in 80 ms. When answers take 400 ms, two go at once; when they recover, four.
import { SECOND } from "../../runtime/clock.ts";

const MIN_AT_ONCE = 2;
/** Differences below this are noise, whatever is usual. */
const MIN_USUAL_MS = 100;
/** How much each answer counts in the recent time, and in the usual one. */
const WEIGHTS = { recent: 0.2, usual: 0.005 };
const MAX_WAIT_MS = 15 * SECOND;

/** In the order in which they go: what an agent or a page waits for, what a delivery waits for, and the rest. */
const RANKS = ["call", "soon", "background"] as const;
export type Rank = (typeof RANKS)[number];

interface Asker {
  person: string;
  rank: Rank;
}

/** A request got no answer only because too many are being made. */
export class AppBusy extends Error {
  override name = "AppBusy";
}

export class RequestQueue {
  /** Those who wait, in the order of their turns, each with their requests in order. */
  readonly #waiting: Record<Rank, Map<string, Set<() => void>>> = {
    call: new Map(),
    soon: new Map(),
    background: new Map(),
  };
  readonly #running = new Map<string, number>();
  #total = 0;
  #recentMs = 0;
  #usualMs: number | undefined;

  constructor(private readonly most: number) {}

  /** Runs `request` in the person's turn. `isOverloaded` says whether its result asks us to slow down. */
  async run<Result>(
    asker: Asker,
    request: () => Promise<Result>,
    isOverloaded: (result: Result) => boolean,
  ): Promise<Result> {
    await this.#turnOf(asker);
    const began = performance.now();
    let penaltyMs = 0;
    try {
      const result = await request();
      if (isOverloaded(result)) penaltyMs = SECOND;
      return result;
    } finally {
      this.#observe(performance.now() - began + penaltyMs);
      this.#count(asker.person, -1);
      this.#begin();
    }
  }

  get #limit(): number {
    const share = (2 * Math.max(this.#usualMs ?? 0, MIN_USUAL_MS)) / this.#recentMs;
    return Math.min(this.most, Math.max(MIN_AT_ONCE, Math.floor(this.most * share)));
  }

  #turnOf({ person, rank }: Asker): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiting = this.#waiting[rank];
      const requests = waiting.get(person) ?? new Set();
      const begin = (): void => {
        clearTimeout(timeout);
        resolve();
      };
      const giveUp = (): void => {
        requests.delete(begin);
        if (requests.size === 0) waiting.delete(person);
        reject(new AppBusy("the app is too busy to be asked"));
      };
      const timeout = rank === "call" ? setTimeout(giveUp, MAX_WAIT_MS) : undefined;
      waiting.set(person, requests.add(begin));
      this.#begin();
    });
  }

  #begin(): void {
    const limit = this.#limit;
    for (const waiting of RANKS.map((rank) => this.#waiting[rank])) {
      // Someone who is put at the back comes up again in this same loop.
      for (const [person, requests] of waiting) {
        if (this.#total >= limit) return;
        if ((this.#running.get(person) ?? 0) >= Math.max(1, limit - 1)) continue;
        const [next] = requests;
        requests.delete(next as () => void);
        waiting.delete(person);
        if (requests.size > 0) waiting.set(person, requests);
        this.#count(person, 1);
        next?.();
      }
    }
  }

  #count(person: string, change: number): void {
    const count = (this.#running.get(person) ?? 0) + change;
    if (count === 0) this.#running.delete(person);
    else this.#running.set(person, count);
    this.#total += change;
  }

  #observe(ms: number): void {
    this.#recentMs += WEIGHTS.recent * (ms - this.#recentMs);
    const usual = this.#usualMs ?? Math.min(ms, SECOND);
    this.#usualMs = usual + (ms < usual ? WEIGHTS.recent : WEIGHTS.usual) * (ms - usual);
  }
}
