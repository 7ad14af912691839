import type { Selectable } from "kysely";
import { LRUCache } from "lru-cache";
import type { Logins } from "../../feed/access/api-check.ts";
import type { Member } from "../../feed/access/check.ts";
import { belongsTo } from "../../feed/access/members.ts";
import { HostUnavailable, ifUnanswered, NotLinked } from "../../feed/refusal.ts";
import { type Clock, MINUTE } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { ApiClient, Identity } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { TokenCipher } from "./token-cipher.ts";

type AccountRow = Selectable<Tables["accounts"]>;

/** A person's link to the app, as pages and commands may show it. "unreadable" means that the key has changed. */
export type Account = Omit<AccountRow, "sealed"> & { state: "linked" | "refused" | "unreadable" };

/** What is kept, encrypted. */
export interface AccountSecret {
  token: string;
  /** For a token from the app's own OpenID provider. */
  renewal?: { refreshToken: string; renewAt: number; expiresAt: number | null };
}

/** Trades a refresh token for a new secret, or for nothing if it is refused. Throws HostUnavailable if it cannot tell. */
export type Renew = (refreshToken: string) => Promise<AccountSecret | undefined>;

/** An app that is being set up or upgraded can refuse every token for a while, so a refused one is tried again. */
const RETRY_REFUSED_MS = 10 * MINUTE;
/** How long the app's word stands that it takes `{subject}` for that person, and not for the operator. */
const TRUST_SUBJECT_MS = MINUTE;
const MAX_TOKEN_LENGTH = 4096;
/** Per person, so that a provider in trouble is not asked at every event. */
const RENEWALS = { burst: 3, perSecond: 1 / 10 };

function statements(store: Store) {
  type Key = { subject: string };
  return {
    find: store.prepare((db, p: Params<Key>) =>
      db.selectFrom("accounts").selectAll().where("subject", "=", p.subject),
    ),
    all: store.prepare((db) => db.selectFrom("accounts").selectAll().orderBy("linkedAt")),
    save: store.prepare((db, p: Params<Omit<AccountRow, "refusedAt" | "suspendedAt">>) =>
      db
        .replaceInto("accounts")
        .values({ subject: p.subject, name: p.name, sealed: p.sealed, linkedAt: p.linkedAt, since: p.since }),
    ),
    setRefused: store.prepare((db, p: Params<Key & Pick<AccountRow, "refusedAt">>) =>
      db.updateTable("accounts").set({ refusedAt: p.refusedAt }).where("subject", "=", p.subject),
    ),
    // Only if they have not linked another, or unlinked, since `old` was read.
    reseal: store.prepare((db, p: Params<Key & Pick<AccountRow, "sealed"> & { old: Buffer }>) =>
      db
        .updateTable("accounts")
        .set({ sealed: p.sealed, refusedAt: null })
        .where("subject", "=", p.subject)
        .where("sealed", "=", p.old),
    ),
    remove: store.prepare((db, p: Params<Key>) => db.deleteFrom("accounts").where("subject", "=", p.subject)),
  };
}

interface Parts {
  store: Store;
  api: ApiClient | undefined;
  cipher: TokenCipher;
  clock: Clock;
  logger: Logger;
  /** Where a person links their account. */
  linkUrl: string;
}

/** Each person's own token for the app. It leaves here only as a Login, for a request to the app. */
export class Accounts implements Logins {
  readonly #sql: ReturnType<typeof statements>;
  readonly #verifying = new Map<string, Promise<void>>();
  readonly #verifiedAt = new LRUCache<string, number>({ max: 10_000 });
  readonly #renewing = new Map<string, Promise<boolean>>();
  readonly #renewals: RateLimit;
  #renew: Renew | undefined;

  constructor(private readonly parts: Parts) {
    this.#sql = statements(parts.store);
    this.#renewals = new RateLimit(RENEWALS, parts.clock);
  }

  /** Only the server calls this. A provider may end a grant whose refresh token two processes have used. */
  renewWith(renew: Renew): void {
    this.#renew = renew;
  }

  /** Renews the tokens that are due, since a refresh token that lies unused runs out too. */
  async renewDue(signal: AbortSignal): Promise<void> {
    if (!this.#renew) return;
    for (const { subject, suspendedAt, refusedAt } of this.#sql.all.all()) {
      if (signal.aborted) return;
      if (suspendedAt === null && refusedAt === null)
        await this.#renewIfDue(subject).catch(ifUnanswered(undefined));
    }
  }

  /** Waits for the renewals under way, whose old refresh tokens may be spent already. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.#renewing.values());
  }

  /** Whose a token is, by the app's `whoami`, or undefined for nobody's. Throws HostUnavailable if the app does not say. */
  async identify(token: string): Promise<Identity | undefined> {
    const { api } = this.parts;
    const isSendable = api?.takesBasic ? /^[^\p{Cc}:]+:\P{Cc}+$/u : /^[!-~]+$/;
    if (token.length > MAX_TOKEN_LENGTH || !isSendable.test(token)) return undefined;
    const identity = await this.#whoami({ subject: "", token });
    const isUsable =
      identity &&
      (await api
        ?.hasEnoughRights({ ...identity, token })
        .catch((error) => Promise.reject(new HostUnavailable(error))));
    return isUsable ? identity : undefined;
  }

  /** Keeps a token that `identify` named, for a subject who is a member, in place of any earlier one. */
  link({ subject, name }: Identity, { since }: Member, secret: AccountSecret): void {
    const { cipher, clock } = this.parts;
    const sealed = cipher.seal(subject, JSON.stringify(secret));
    this.#sql.save.run({ subject, name: name ?? null, sealed, linkedAt: clock.now(), since: since ?? "" });
  }

  /** Returns false if there was none. */
  unlink(subject: string): boolean {
    return this.#sql.remove.run({ subject }).changes > 0;
  }

  /** The account under an id. It may be an earlier holder's: compare its binding before showing it to anyone. */
  find(subject: string): Account | undefined {
    const row = this.#sql.find.get({ subject });
    return row && this.#describe(row);
  }

  list(): Account[] {
    return this.#sql.all.all().map((row) => this.#describe(row));
  }

  async loginOf(subject: string, member: Member): Promise<Login> {
    const { api, clock, linkUrl } = this.parts;
    const since = (time: number): number => Math.abs(clock.now() - time);
    if (!api?.needsToken) {
      if (api && since(this.#verifiedAt.get(subject) ?? 0) > TRUST_SUBJECT_MS) await this.verify({ subject });
      return { subject };
    }
    const read = (): AccountSecret & Pick<AccountRow, "refusedAt"> => {
      const row = this.#sql.find.get({ subject });
      const secret = row && belongsTo(row, member) ? this.#secretOf(row) : undefined;
      if (!row || !secret) throw new NotLinked("missing", linkUrl);
      return { ...secret, refusedAt: row.refusedAt };
    };
    let account = read();
    if (account.refusedAt === null && account.renewal && account.renewal.renewAt <= clock.now()) {
      await this.#renewIfDue(subject);
      account = read();
    }
    const login = { subject, token: account.token };
    if (account.refusedAt === null) return login;
    if (since(account.refusedAt) < RETRY_REFUSED_MS) throw new NotLinked("refused", linkUrl);
    await this.verify(login);
    return login;
  }

  async verify(login: Login): Promise<void> {
    const key = JSON.stringify(login);
    // One that is under way may have been answered before the token died, so it is waited out and not shared.
    await this.#verifying.get(key)?.catch(() => {});
    const verifying =
      this.#verifying.get(key) ?? this.#verify(login).finally(() => this.#verifying.delete(key));
    this.#verifying.set(key, verifying);
    return verifying;
  }

  async #verify(login: Login): Promise<void> {
    const { clock, linkUrl } = this.parts;
    const { subject, token } = login;
    const isAlive = (await this.#whoami(login))?.subject === subject;
    if (token === undefined) {
      if (isAlive) return void this.#verifiedAt.set(subject, clock.now());
      this.#verifiedAt.delete(subject);
      throw new HostUnavailable(`the app does not take source.api.headers for the subject "${subject}"`);
    }
    // One from a provider can die early, and its successor is what counts.
    if (!isAlive && this.#secretFor(subject)?.token === token) await this.#renewNow(subject);
    const current = this.#secretFor(subject)?.token;
    if (current === undefined) throw new NotLinked("missing", linkUrl);
    const works =
      current === token ? isAlive : (await this.#whoami({ subject, token: current }))?.subject === subject;
    this.#noteVerdict(subject, current, works);
    if (isAlive) return;
    throw works ? new HostUnavailable("the token has just been replaced") : new NotLinked("refused", linkUrl);
  }

  /** A token that cannot be renewed serves until it expires. */
  async #renewIfDue(subject: string): Promise<void> {
    const { clock } = this.parts;
    const secret = this.#secretFor(subject);
    if (!secret?.renewal || secret.renewal.renewAt > clock.now()) return;
    const { expiresAt } = secret.renewal;
    if (expiresAt === null || expiresAt > clock.now())
      await this.#renewNow(subject).catch(ifUnanswered(false));
    else if (!(await this.#renewNow(subject))) this.#noteVerdict(subject, secret.token, false);
  }

  /** One at a time for each person, since a refresh token may work only once. False if it was refused. */
  #renewNow(subject: string): Promise<boolean> {
    const renewing =
      this.#renewing.get(subject) ?? this.#exchange(subject).finally(() => this.#renewing.delete(subject));
    this.#renewing.set(subject, renewing);
    return renewing;
  }

  async #exchange(subject: string): Promise<boolean> {
    const { cipher } = this.parts;
    const row = this.#sql.find.get({ subject });
    const secret = row && this.#secretOf(row);
    if (!row || !secret?.renewal) return false;
    if (!this.#renew)
      throw new HostUnavailable("the token is due for renewal, which a server with auth.openid.isApp does");
    if (!this.#renewals.take(subject))
      throw new HostUnavailable("the token could not be renewed a moment ago");
    const renewed = await this.#renew(secret.renewal.refreshToken);
    // A refused one is kept: the fault may be in our own client secret, and be mended.
    if (!renewed) return false;
    this.#sql.reseal.run({ subject, sealed: cipher.seal(subject, JSON.stringify(renewed)), old: row.sealed });
    return true;
  }

  /** Records whether the app takes a token, unless another has been linked or renewed meanwhile. */
  #noteVerdict(subject: string, token: string, works: boolean): void {
    const { clock, logger } = this.parts;
    const row = this.#sql.find.get({ subject });
    if (!row || this.#secretOf(row)?.token !== token || (works && row.refusedAt === null)) return;
    this.#sql.setRefused.run({ subject, refusedAt: works ? null : clock.now() });
    if (row.refusedAt === null)
      logger.warn({ subject }, "the app refuses a linked token; that person's events wait");
  }

  #secretFor(subject: string): AccountSecret | undefined {
    const row = this.#sql.find.get({ subject });
    return row && this.#secretOf(row);
  }

  async #whoami(login: Login): Promise<Identity | undefined> {
    return this.parts.api?.whoami(login).catch((error) => Promise.reject(new HostUnavailable(error)));
  }

  #secretOf({ subject, sealed }: AccountRow): AccountSecret | undefined {
    const text = this.parts.cipher.open(subject, sealed);
    return text === undefined ? undefined : JSON.parse(text);
  }

  #describe(row: AccountRow): Account {
    const { sealed: _, ...shown } = row;
    const state = !this.#secretOf(row) ? "unreadable" : row.refusedAt === null ? "linked" : "refused";
    return { ...shown, state };
  }
}
