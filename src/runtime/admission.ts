import { type H3Event, HTTPError } from "h3";
import type { Clock } from "./clock.ts";
import { RateLimit } from "./rate-limit.ts";
import { digest } from "./tokens.ts";

/** A client may burst 500. */
const MAX_REQUESTS = 600;
const MAX_HELD_BYTES = 48 * 1024 * 1024;
/** An answer can be megabytes, so only this many are made and sent at once. The rest wait. */
export const LARGE_ANSWERS_AT_ONCE = 16;
/** The burst lets a client whose token has just expired hear 401 for all that it had under way. */
const FAILED_SIGN_INS = { burst: 1000, perSecond: 10 };

interface Account {
  requests: number;
  bytes: number;
  turns: number;
  /** Those who wait for a turn, in order. */
  queue: (() => void)[];
}

/** One request's part of what its sender may hold. */
export interface Permit {
  /** Counts memory against the sender, or throws 429. */
  charge(bytes: number): void;
  /** Waits until few enough of the sender's large answers are under way. */
  takeTurn(): Promise<void>;
  /** Gives everything back once the answer has left, so that a reader who stalls holds up only themselves. */
  release(): void;
}

/** Bounds what each sender has under way, so that none can use up the server for the rest. */
export class Admission {
  readonly #accounts = new Map<string, Account>();
  readonly #failures: RateLimit;

  constructor(clock: Clock) {
    this.#failures = new RateLimit(FAILED_SIGN_INS, clock);
  }

  admit(sender: string, event: H3Event): Permit {
    const account = this.#accounts.get(sender) ?? { requests: 0, bytes: 0, turns: 0, queue: [] };
    if (account.requests >= MAX_REQUESTS) throw tooMany(`At most ${MAX_REQUESTS} requests may be under way`);
    this.#accounts.set(sender, account);
    account.requests++;
    let charged = 0;
    let turns = 0;

    return {
      charge(bytes) {
        if (account.bytes + bytes > MAX_HELD_BYTES) throw tooMany("Too many large requests are under way");
        account.bytes += bytes;
        charged += bytes;
      },
      async takeTurn() {
        if (account.turns++ >= LARGE_ANSWERS_AT_ONCE)
          await new Promise<void>((begin) => account.queue.push(begin));
        turns++;
      },
      release: () =>
        afterAnswer(event, () => {
          account.turns -= turns;
          for (const begin of account.queue.splice(0, turns)) begin();
          account.bytes -= charged;
          if (--account.requests === 0) this.#accounts.delete(sender);
        }),
    };
  }

  /**
   * Counts a request without a good credential, and throws 429 past the limit. Behind a proxy all callers share
   * an address, so they are told apart by what they present. A good credential is never counted or refused here.
   */
  noteStranger({ headers }: Request, challenge: string): void {
    const traits = ["authorization", "user-agent", "x-forwarded-for"].map((name) => headers.get(name));
    if (!this.#failures.take(digest(traits.join("\n"))))
      throw tooMany("Too many requests without a valid credential", { "www-authenticate": challenge });
  }
}

export function tooMany(message: string, headers?: Record<string, string>): HTTPError {
  return new HTTPError({ status: 429, message, headers: { "retry-after": "1", ...headers } });
}

// Only Node says when an answer has left, and only of one that has its socket.
function afterAnswer(event: H3Event, task: () => void): void {
  const response = event.runtime?.node?.res;
  if (response?.socket && !response.socket.destroyed) response.once("close", task);
  else task();
}
