// The sessions that `api.login` has made, one for each person, in memory only.
//
// An app that has forgotten a session refuses everything that is asked with it. A `whoami` with the next session must
// not turn such a refusal into a no. So a Login holds its session, a new session is a new Login, and whoever still has
// the old one is told that it was replaced.
//
// Example: the wiki forgets Bob's session, and refuses a page. `whoami` with that session names a visitor, so it ends,
// and the refusal stays open. The page is asked about again with his next session, and he gets the event.
import { LRUCache } from "lru-cache";
import { HostUnavailable } from "../../feed/refusal.ts";
import type { Clock } from "../../runtime/clock.ts";
import { upTo } from "../../runtime/lru.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Login } from "../../source/api/contract.ts";
import { shareRun } from "../once.ts";

/** Per person, so that an app which keeps no session is not logged in to at every event. */
const NEW_SESSIONS = { burst: 5, perSecond: 1 / 10 };

/** A login is no longer its person's: their token was renewed or linked again, or their session has ended. */
export class LoginReplaced extends HostUnavailable {
  constructor() {
    super("the token or its session has just been replaced");
  }
}

/** A rejection handler that does something again with the person's next login. */
export function ifReplaced<Result>(again: () => Promise<Result>): (error: unknown) => Promise<Result> {
  return (error) => (error instanceof LoginReplaced ? again() : Promise.reject(error));
}

export class Sessions {
  readonly #logins = new LRUCache<string, Login>(upTo(10_000));
  readonly #opening = new Map<string, Promise<void>>();
  readonly #opened: RateLimit;
  #lastMadeAt = 0;

  constructor(private readonly clock: Clock) {
    this.#opened = new RateLimit(NEW_SESSIONS, clock);
  }

  /** The login that holds a linked token's session, if it has one. */
  of({ subject, token }: Login): Login | undefined {
    const login = this.#logins.get(subject);
    return login?.token === token ? login : undefined;
  }

  /** Sees that a linked token has a session. All who ask meanwhile share one `logIn`, and its failure. */
  async open(linked: Login, logIn: () => Promise<Login>): Promise<void> {
    if (this.of(linked)) return;
    if (!this.#opened.allows(linked.subject))
      throw new HostUnavailable("the app keeps forgetting this person's sessions");
    const key = JSON.stringify([linked.subject, linked.token]);
    return shareRun(this.#opening, key, async () => this.#keep(await logIn()));
  }

  /** Forgets a person's session: any, or only that of `login`. */
  end(subject: string, login?: Login): void {
    if (!login || this.#logins.peek(subject)?.session === login.session) this.#logins.delete(subject);
  }

  #keep(login: Login): void {
    // A session must count as newer than everything before it, even within one millisecond.
    this.#lastMadeAt = Math.max(this.clock.now(), this.#lastMadeAt) + 1;
    this.#logins.set(login.subject, { ...login, madeAt: this.#lastMadeAt });
    this.#opened.take(login.subject);
  }
}
