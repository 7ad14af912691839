import { randomInt } from "node:crypto";
import type { Credential } from "../../feed/access/members.ts";
import { type Clock, HOUR, MINUTE } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import { type Cleaner, expireRows } from "../../store/retention.ts";
import type { Stored } from "../../store/schema.ts";
import type { Store } from "../../store/store.ts";
import { above, is } from "../../store/table.ts";

export const INVITE_HOURS = 24;

// Crockford's base 32 has no letters that look alike. Twenty of them are 100 bits.
const ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const GROUPS = 4;
const GROUP_LENGTH = 5;

// A double click sends a code twice, and the browser throws away the answer that signed it in.
const REPEAT_MS = MINUTE;

const WRONG_GUESSES = { burst: 10, perSecond: 1 / 60 };

/** One-time sign-in codes. Only their hashes are stored. */
export class Invites {
  readonly cleaners: Cleaner[];
  readonly #table;
  readonly #guesses: RateLimit;

  constructor(
    store: Store,
    private readonly clock: Clock,
  ) {
    this.#table = store.table("invites");
    this.#guesses = new RateLimit(WRONG_GUESSES, clock);
    this.cleaners = [expireRows(store, "invites", "expiresAt", 0)];
  }

  create(subject: string, { since = "", hours = INVITE_HOURS } = {}): string {
    const group = (): string =>
      Array.from({ length: GROUP_LENGTH }, () => ALPHABET[randomInt(ALPHABET.length)]).join("");
    const code = Array.from({ length: GROUPS }, group).join("-");
    const expiresAt = this.clock.now() + Math.round(hours * HOUR);
    this.#table.insert({ codeHash: digest(canonical(code)), subject, since, expiresAt });
    return code;
  }

  /**
   * Whose code this is, without using it up. Wrong guesses count against the browser and against the code's
   * first group, so a stranger can slow down only a code that they have partly seen.
   */
  check(typed: string, browser: string): Credential | "wrong" | "limited" {
    const keys = [digest(browser), canonical(typed).slice(0, GROUP_LENGTH)];
    if (!keys.every((key) => this.#guesses.allows(key))) return "limited";
    const invite = this.#find(typed, browser);
    if (invite) return invite;
    for (const key of keys) this.#guesses.take(key);
    return "wrong";
  }

  /** Gives the code to this browser, which may repeat it for a minute. False if another used it first. */
  spend(typed: string, browser: string): boolean {
    const invite = this.#find(typed, browser);
    if (!invite) return false;
    const expiresAt = Math.min(invite.expiresAt, this.clock.now() + REPEAT_MS);
    return this.#table.update({ codeHash: invite.codeHash }, { usedBy: digest(browser), expiresAt }) > 0;
  }

  /** For a browser that signs out, so that whoever uses it next cannot go back and repeat the code. */
  forgetUsed(browser: string): void {
    this.#table.remove({ usedBy: digest(browser) });
  }

  /** Cancels all of a subject's codes, and returns how many were unused. */
  cancel(subject: string): number {
    const unused = this.#table.all({ subject, usedBy: is(null) }).length;
    this.#table.remove({ subject });
    return unused;
  }

  /** A code that has not expired, and that no other browser has used. */
  #find(typed: string, browser: string): Stored<"invites"> | undefined {
    const invite = this.#table.find({
      codeHash: digest(canonical(typed)),
      expiresAt: above(this.clock.now()),
    });
    return invite?.usedBy === null || invite?.usedBy === digest(browser) ? invite : undefined;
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
