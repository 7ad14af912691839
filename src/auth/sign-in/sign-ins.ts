import type { Credential } from "../../feed/access/members.ts";
import { type Clock, DAY } from "../../runtime/clock.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { type Cleaner, expireRows } from "../../store/retention.ts";
import type { Store } from "../../store/store.ts";
import { above } from "../../store/table.ts";

// Long, because someone who came in with a one-time code needs another to get back in.
export const SIGN_IN_MS = 30 * DAY;

const MAX_BROWSERS_PER_SUBJECT = 20;
const MAX_NAME_LENGTH = 100;

interface SignIn extends Credential {
  /** Their name, if the app or the OpenID provider gave one when they signed in. */
  name: string | null;
}

/** Who is signed in, in which browser. A sign-in opens the pages, never the endpoint. */
export class SignIns {
  readonly cleaners: Cleaner[];
  readonly #table;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#table = store.table("signIns");
    this.cleaners = [expireRows(store, "signIns", "expiresAt", 0)];
  }

  /** Returns the token for the browser's cookie. */
  start(subject: string, since: string, name?: string): string {
    const token = randomToken(32);
    this.store.transaction(() => {
      const surplus = this.#table.all({ subject }, "expiresAt").slice(0, 1 - MAX_BROWSERS_PER_SUBJECT);
      for (const { tokenHash } of surplus) this.#table.remove({ tokenHash });
      this.#table.insert({
        tokenHash: digest(token),
        subject,
        since,
        name: name?.slice(0, MAX_NAME_LENGTH) ?? null,
        expiresAt: this.clock.now() + SIGN_IN_MS,
      });
    });
    return token;
  }

  find(token: string): SignIn | undefined {
    const row = this.#table.find({ tokenHash: digest(token), expiresAt: above(this.clock.now()) });
    return row && { subject: row.subject, since: row.since, suspendedAt: row.suspendedAt, name: row.name };
  }

  end(token: string): void {
    this.#table.remove({ tokenHash: digest(token) });
  }

  /** Signs a subject out everywhere, and returns in how many browsers. */
  endAll(subject: string): number {
    return this.#table.remove({ subject });
  }
}
