import { belongsTo, type Member } from "../../feed/access/holder.ts";
import { NotLinked } from "../../feed/refusal.ts";
import type { MonotonicClock } from "../../runtime/clock.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { ApiClient, Identity } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import type { Stored, Tables } from "../../store/schema.ts";
import type { Store } from "../../store/store.ts";
import type { Table } from "../../store/table.ts";
import type { TokenCipher } from "./token-cipher.ts";

type AccountRow = Stored<"accounts">;

/**
 * A person's link to the app, as pages and commands may show it. "unreadable" means that the key has changed, and
 * "elsewhere" that `api.url` has.
 */
export type Account = Omit<AccountRow, "sealed"> & {
  state: "linked" | "refused" | "unreadable" | "elsewhere";
};

/** What is kept, encrypted. */
export interface AccountSecret {
  token: string;
  /** For a token from the app's own OpenID provider. */
  renewal?: { refreshToken: string; renewAt: number; expiresAt: number | null };
}

export type OpenedAccount = AccountRow & AccountSecret;

export interface AccountParts {
  store: Store;
  api: ApiClient | undefined;
  cipher: TokenCipher;
  clock: MonotonicClock;
  logger: Logger;
  /** Where a person links their account. */
  linkUrl: string;
}

/** Keeps each person's own token for the app, encrypted and tied to the address at which it was linked. It sends nothing. */
export class LinkedTokens {
  protected readonly table: Table<Tables["accounts"]>;

  constructor(protected readonly parts: AccountParts) {
    this.table = parts.store.table("accounts");
  }

  /** Ties tokens from before addresses were stored to the present one, and logs those that cannot be used. */
  start(): void {
    this.move(null);
    for (const { state, text, remedy } of this.faults()) this.parts.logger.error({ state, remedy }, text);
  }

  /** What keeps linked tokens from being used, and is for the operator to mend. */
  faults(): { state: Account["state"]; text: string; remedy: string }[] {
    const { api } = this.parts;
    const all = api?.needsToken ? this.list().filter(({ suspendedAt }) => suspendedAt === null) : [];
    return (["unreadable", "elsewhere"] as const).flatMap((state) => {
      const accounts = all.filter((account) => account.state === state);
      const urls = [...new Set(accounts.map(({ url }) => url))].join(" and ");
      const [cause, remedy] =
        state === "unreadable"
          ? [
              "were encrypted with another key than this one",
              "Put wakeline.key or WAKELINE_TOKEN_KEY back, or have them link again.",
            ]
          : [
              `were linked at ${urls}, and are not sent to ${api?.settings.url}`,
              'If it is the same app at a new address, run "wakeline accounts move". If not, put source.api.url back.',
            ];
      const text = `The events of ${accounts.length} of ${all.length} linked people wait: their tokens ${cause}.`;
      return accounts.length > 0 ? { state, text, remedy } : [];
    });
  }

  /** With no database, only a linked token shows who holds an id. A key or code made before that would go to anybody. */
  requireKnownHolder(subject: string): void {
    const { api, linkUrl } = this.parts;
    if (!api?.needsToken || !api.settings.whoami.since || this.table.find({ subject })) return;
    throw new UsageError(
      `Nothing was made. With no database, only a linked token shows who "${subject}" is. ` +
        `Have them sign in with theirs at ${linkUrl}, or run: wakeline accounts link`,
    );
  }

  /** Keeps a token for the member whom the app has named by it, in place of any earlier one. */
  link({ subject, name }: Identity, { since }: Member, secret: AccountSecret): void {
    const { api, cipher, clock } = this.parts;
    const sealed = cipher.seal(subject, JSON.stringify(secret));
    const url = api?.settings.url ?? null;
    const row = { subject, name: name ?? null, sealed, linkedAt: clock.now(), since, url };
    this.table.insert(row, "replace");
  }

  /** Keeps a renewed token, unless its person has unlinked the old one or linked another meanwhile. */
  replace({ subject, sealed: old }: OpenedAccount, secret: AccountSecret): void {
    const sealed = this.parts.cipher.seal(subject, JSON.stringify(secret));
    this.table.update({ subject, sealed: old }, { sealed, refusedAt: null });
  }

  /** Sends the tokens that were linked at `from` to `api.url` from now on. Returns how many there were. */
  move(from: string | null): number {
    const to = this.parts.api?.settings.url;
    const moved = to ? this.table.all().filter(({ url }) => url === from) : [];
    for (const { subject, sealed } of moved) this.table.update({ subject, sealed }, { url: to });
    return moved.length;
  }

  /** Returns false if there was none. */
  unlink(subject: string): boolean {
    return this.table.remove({ subject }) > 0;
  }

  /** The account under an id. It may be an earlier holder's: compare its binding before showing it to anyone. */
  find(subject: string): Account | undefined {
    const row = this.table.find({ subject });
    return row && this.#describe(row);
  }

  list(): Account[] {
    return this.table.all({}, "linkedAt").map((row) => this.#describe(row));
  }

  /** An account with its token, or undefined if that is unreadable or was linked at another address. */
  open(subject: string): OpenedAccount | undefined {
    const row = this.table.find({ subject });
    const secret = row && this.#secretOf(row);
    return secret && { ...row, ...secret };
  }

  /** Why a person's events wait for them to link a token, if they do. */
  problemOf(subject: string, member: Member): NotLinked | undefined {
    const { api, linkUrl } = this.parts;
    const account = this.find(subject);
    const state = account && belongsTo(account, member) ? account.state : "missing";
    return api?.needsToken && state !== "linked" ? new NotLinked(state, linkUrl) : undefined;
  }

  /** Records whether the app takes a token, unless another has been linked or renewed meanwhile. */
  protected noteVerdict({ subject, token }: Login, works: boolean): void {
    const { clock, logger } = this.parts;
    const account = this.open(subject);
    if (!account || account.token !== token || (works && account.refusedAt === null)) return;
    this.table.update({ subject }, { refusedAt: works ? null : clock.now() });
    if (account.refusedAt === null)
      logger.warn({ subject }, "the app refuses a linked token; that person's events wait");
  }

  /** Undefined for a token that was linked at another address, so that nothing can send it to this one. */
  #secretOf(row: AccountRow): AccountSecret | undefined {
    const text = this.#isElsewhere(row) ? undefined : this.parts.cipher.open(row.subject, row.sealed);
    return text === undefined ? undefined : JSON.parse(text);
  }

  #isElsewhere({ url }: AccountRow): boolean {
    const present = this.parts.api?.settings.url;
    return url !== null && present !== undefined && new URL(url).href !== new URL(present).href;
  }

  #describe(row: AccountRow): Account {
    const { sealed: _, ...shown } = row;
    if (!this.#secretOf(row)) return { ...shown, state: this.#isElsewhere(row) ? "elsewhere" : "unreadable" };
    return { ...shown, state: row.refusedAt === null ? "linked" : "refused" };
  }
}
