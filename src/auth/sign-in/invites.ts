import { randomInt } from "node:crypto";
import { sql } from "kysely";
import type { Credential } from "../../feed/access/members.ts";
import { type Clock, HOUR, MINUTE } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import { type Cleaner, expireRows } from "../../store/retention.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";

export const INVITE_HOURS = 24;

// Crockford's base 32 has no letters that look alike. Twenty of them are 100 bits.
const ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const GROUPS = 4;
const GROUP_LENGTH = 5;

// A double click sends a code twice, and the browser throws away the answer that signed it in.
const REPEAT_MS = MINUTE;

const WRONG_GUESSES = { burst: 10, perSecond: 1 / 60 };

type Use = { codeHash: string; usedBy: string; now: number };

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<Use>) =>
      db
        .selectFrom("invites")
        .select(["subject", "since", "suspendedAt"])
        .where("codeHash", "=", p.codeHash)
        .where("expiresAt", ">", p.now)
        .where((eb) => eb("usedBy", "is", null).or("usedBy", "=", p.usedBy)),
    ),
    spend: store.prepare((db, p: Params<Use>) =>
      db
        .updateTable("invites")
        .set({ usedBy: p.usedBy, expiresAt: sql`min(expiresAt, ${p.now} + ${REPEAT_MS})` })
        .where("codeHash", "=", p.codeHash)
        .where((eb) => eb("usedBy", "is", null).or("usedBy", "=", p.usedBy)),
    ),
    removeAll: store.prepare((db, p: Params<{ subject: string }>) =>
      db.deleteFrom("invites").where("subject", "=", p.subject).returning("usedBy"),
    ),
  };
}

/** One-time sign-in codes. Only their hashes are stored. */
export class Invites {
  readonly cleaners: Cleaner[];
  readonly #sql: ReturnType<typeof statements>;
  readonly #guesses: RateLimit;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
    this.#guesses = new RateLimit(WRONG_GUESSES, clock);
    this.cleaners = [expireRows(store, "invites", "expiresAt", 0)];
  }

  create(subject: string, { since = "", hours = INVITE_HOURS } = {}): string {
    const group = (): string =>
      Array.from({ length: GROUP_LENGTH }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
    const code = Array.from({ length: GROUPS }, group).join("-");
    const expiresAt = this.clock.now() + Math.round(hours * HOUR);
    this.store.table("invites").insert({ codeHash: digest(canonical(code)), subject, since, expiresAt });
    return code;
  }

  /**
   * Whose code this is, without using it up. Wrong guesses count against the browser and against the code's
   * first group, so a stranger can slow down only a code that they have partly seen.
   */
  check(typed: string, browser: string): Credential | "wrong" | "limited" {
    const code = canonical(typed);
    const keys = [digest(browser), code.slice(0, GROUP_LENGTH)];
    if (!keys.every((key) => this.#guesses.allows(key))) return "limited";
    const invite = this.#sql.find.get(this.#use(typed, browser));
    if (invite) return invite;
    for (const key of keys) this.#guesses.take(key);
    return "wrong";
  }

  /** Gives the code to this browser, which may repeat it for a minute. False if another used it first. */
  spend(typed: string, browser: string): boolean {
    return this.#sql.spend.run(this.#use(typed, browser)).changes > 0;
  }

  /** For a browser that signs out, so that whoever uses it next cannot go back and repeat the code. */
  forgetUsed(browser: string): void {
    this.store.table("invites").remove({ usedBy: digest(browser) });
  }

  /** Cancels a subject's unused codes, and returns how many there were. */
  cancel(subject: string): number {
    return this.#sql.removeAll.all({ subject }).filter(({ usedBy }) => usedBy === null).length;
  }

  #use(typed: string, browser: string): Use {
    return { codeHash: digest(canonical(typed)), usedBy: digest(browser), now: this.clock.now() };
  }
}

/** Case, spacing, dashes and look-alike letters do not matter. */
function canonical(typed: string): string {
  return typed
    .normalize("NFKC")
    .toUpperCase()
    .replace(/[^0-9A-Z]/g, "")
    .replace(/O/g, "0")
    .replace(/[IL]/g, "1");
}
