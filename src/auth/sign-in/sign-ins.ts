import type { Credential } from "../../feed/access/members.ts";
import { type Clock, DAY } from "../../runtime/clock.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import { type Cleaner, expireRows } from "../../store/retention.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";

// Long, because someone who came in with a one-time code needs another to get back in.
export const SIGN_IN_MS = 30 * DAY;

const MAX_BROWSERS_PER_SUBJECT = 20;
const MAX_NAME_LENGTH = 100;

export interface SignIn extends Credential {
  /** What the way of signing in called them. */
  name: string | null;
}

function statements(store: Store) {
  return {
    insert: store.prepare(
      (db, p: Params<Omit<SignIn, "suspendedAt"> & { tokenHash: string; expiresAt: number }>) =>
        db.insertInto("signIns").values({
          tokenHash: p.tokenHash,
          subject: p.subject,
          since: p.since,
          name: p.name,
          expiresAt: p.expiresAt,
        }),
    ),
    find: store.prepare((db, p: Params<{ tokenHash: string; now: number }>) =>
      db
        .selectFrom("signIns")
        .select(["subject", "since", "suspendedAt", "name"])
        .where("tokenHash", "=", p.tokenHash)
        .where("expiresAt", ">", p.now),
    ),
    remove: store.prepare((db, p: Params<{ tokenHash: string }>) =>
      db.deleteFrom("signIns").where("tokenHash", "=", p.tokenHash),
    ),
    keepNewest: store.prepare((db, p: Params<{ subject: string; count: number }>) => {
      const own = db.selectFrom("signIns").select("tokenHash").where("subject", "=", p.subject);
      const newest = own.orderBy("expiresAt", "desc").limit(p.count);
      return db.deleteFrom("signIns").where("subject", "=", p.subject).where("tokenHash", "not in", newest);
    }),
  };
}

/** Who is signed in, in which browser. A sign-in opens the pages, never the endpoint. */
export class SignIns {
  readonly cleaners: Cleaner[];
  readonly #sql: ReturnType<typeof statements>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
    this.cleaners = [expireRows(store, "signIns", "expiresAt", 0)];
  }

  /** Returns the token for the browser's cookie. */
  start(subject: string, since: string, name?: string): string {
    const token = randomToken(32);
    this.store.transaction(() => {
      this.#sql.keepNewest.run({ subject, count: MAX_BROWSERS_PER_SUBJECT - 1 });
      this.#sql.insert.run({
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
    return this.#sql.find.get({ tokenHash: digest(token), now: this.clock.now() });
  }

  end(token: string): void {
    this.#sql.remove.run({ tokenHash: digest(token) });
  }

  /** Signs a subject out everywhere, and returns in how many browsers. */
  endAll(subject: string): number {
    return this.#sql.keepNewest.run({ subject, count: 0 }).changes;
  }
}
