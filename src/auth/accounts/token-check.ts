// Wrong guesses count against who asks and, with HTTP Basic, against the user name. While either count is used up,
// the answer is "limited", for a right guess as for a wrong one. Anyone can use up a name's count, so it does not hold
// for someone who is signed in and gives a token of their own.
//
// Example: a stranger guesses ten times at "bob". Bob, who is signed in, can still link his token. Ada, who is signed
// in too, hears "limited" whatever she types under his name.
import type { Clock } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Whoami } from "../../source/api/client.ts";
import type { Accounts } from "./accounts.ts";

const WRONG_GUESSES = { burst: 10, perSecond: 1 / 60 };
// A stranger can pose as any number of browsers, so only this shared limit keeps them from flooding the app through us.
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

  /** Throws HostUnavailable if the app does not say. */
  async identify(
    { token, user }: { token: string; user?: string },
    asker: { browser: string } | { subject: string },
  ): Promise<Whoami | "limited"> {
    const own = [digest(JSON.stringify(asker))];
    const all = user ? [...own, digest(`user ${user.toLowerCase()}`)] : own;
    const allows = (keys: string[]): boolean => keys.every((key) => this.#guesses.allows(key));
    const isSignedIn = "subject" in asker;
    if (!(isSignedIn ? allows(own) : allows(all) && this.#strangers.take("everyone"))) return "limited";

    const whoami = await this.accounts.identify(token);
    const identity = typeof whoami === "string" ? undefined : whoami;
    // Only now is it known whose it is, and guesses that were sent together have been counted.
    const mayKnow = allows(isSignedIn && identity?.subject === asker.subject ? own : all);
    if (identity && mayKnow) return identity;
    for (const key of all) this.#guesses.take(key);
    return mayKnow ? whoami : "limited";
  }
}
