import type { Clock } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Identity } from "../../source/api/client.ts";
import type { Accounts } from "./accounts.ts";

const WRONG_GUESSES = { burst: 10, perSecond: 1 / 60 };
// A browser's name is free to make, so this is what keeps strangers from flooding the app through us.
const STRANGERS_TRIES = { burst: 60, perSecond: 1 };

/** Asks the app whose a typed token is, at a pace that makes this server useless for guessing. */
export class TokenCheck {
  readonly #guesses: RateLimit;
  readonly #strangers: RateLimit;

  constructor(
    private readonly accounts: Accounts,
    clock: Clock,
  ) {
    this.#guesses = new RateLimit(WRONG_GUESSES, clock);
    this.#strangers = new RateLimit(STRANGERS_TRIES, clock);
  }

  /** Throws HostUnavailable if the app does not say. Wrong guesses count against who asks, and the user that they name. */
  async identify(
    { token, user }: { token: string; user?: string },
    asker: { browser: string } | { subject: string },
  ): Promise<Identity | "wrong" | "limited"> {
    const isStranger = "browser" in asker;
    const keys = [JSON.stringify(asker), ...(user ? [`user ${user.toLowerCase()}`] : [])].map(digest);
    if (!keys.every((key) => this.#guesses.allows(key))) return "limited";
    if (isStranger && !this.#strangers.take("everyone")) return "limited";
    const identity = await this.accounts.identify(token);
    if (!identity) for (const key of keys) this.#guesses.take(key);
    return identity ?? "wrong";
  }
}
