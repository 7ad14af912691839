import type { Selectable } from "kysely";
import { LRUCache } from "lru-cache";
import type { Member } from "../../feed/access/check.ts";
import { belongsTo } from "../../feed/access/members.ts";
import type { Logins } from "../../feed/logins.ts";
import { HostUnavailable, ifUnanswered, NotLinked } from "../../feed/refusal.ts";
import { expiry, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { type ApiClient, type Identity, LoginUnclear, type Whoami } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { AppBusy, type Rank } from "../../source/api/queue.ts";
import type { MemberDetails } from "../../source/contract.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Store } from "../../store/store.ts";
import type { Table } from "../../store/table.ts";
import { AppHealth } from "./app-health.ts";
import { ifReplaced, LoginReplaced, Sessions } from "./sessions.ts";
import type { TokenCipher } from "./token-cipher.ts";

type AccountRow = Selectable<Tables["accounts"]>;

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

/** Trades a refresh token for a new secret, or for nothing if it is refused. Throws HostUnavailable if it cannot tell. */
export type Renew = (refreshToken: string) => Promise<AccountSecret | undefined>;

/** After this many tries, about a minute's worth, an answer that names only others is the app's word on a token too. */
const NAMELESS_STRIKES = 5;
/** How long the app's word stands that it takes `{subject}` for that person, and not for the operator. */
const TRUST_SUBJECT_MS = MINUTE;
/** The same where only that word shows that the id has not passed to someone else. */
const TRUST_HOLDER_MS = SECOND;
const MAX_TOKEN_LENGTH = 4096;
/** Per person, so that a provider in trouble is not asked at every event. */
const RENEWALS = { burst: 3, perSecond: 1 / 10 };
/** Per person, so that reloading a page does not flood the app. */
const RECHECKS = { burst: 10, perSecond: 1 / 10 };
const RECHECK_PATIENCE_MS = 2 * SECOND;

interface Parts {
  store: Store;
  api: ApiClient | undefined;
  cipher: TokenCipher;
  clock: MonotonicClock;
  logger: Logger;
  /** Where a person links their account. */
  linkUrl: string;
}

/** Each person's own token for the app. It leaves here only as a Login, for the address that it was linked at. */
export class Accounts implements Logins {
  readonly health: AppHealth;
  readonly #table: Table<Tables["accounts"]>;
  readonly #verifying = new Map<string, Promise<unknown>>();
  /** Where the app is asked by `{subject}`: whom it last named by each, and whether that is too long ago to send more. */
  readonly #named = new LRUCache<string, Identity & { isOld(): boolean }>({ max: 10_000 });
  readonly #renewing = new Map<string, Promise<boolean>>();
  readonly #renewals: RateLimit;
  readonly #rechecks: RateLimit;
  readonly #sessions: Sessions;
  #renew: Renew | undefined;

  constructor(private readonly parts: Parts) {
    this.#table = parts.store.table("accounts");
    this.health = new AppHealth(parts.clock);
    this.#sessions = new Sessions(parts.clock);
    this.#renewals = new RateLimit(RENEWALS, parts.clock);
    this.#rechecks = new RateLimit(RECHECKS, parts.clock);
  }

  /** Only the server calls this. A provider may end a grant whose refresh token two processes have used. */
  renewWith(renew: Renew): void {
    this.#renew = renew;
  }

  /** Binds the tokens of a store that kept no addresses to today's, and logs those that cannot be used. */
  start(): void {
    this.move(null);
    for (const { state, text, remedy } of this.faults()) this.parts.logger.error({ state, remedy }, text);
  }

  /** What keeps linked tokens from being used, and is for the operator to mend. */
  faults(): { state: Account["state"]; text: string; remedy: string }[] {
    const all = this.parts.api?.needsToken
      ? this.list().filter(({ suspendedAt }) => suspendedAt === null)
      : [];
    return (["unreadable", "elsewhere"] as const).flatMap((state) => {
      const accounts = all.filter((account) => account.state === state);
      const waiting = `The events of ${accounts.length} of ${all.length} linked people wait`;
      const urls = [...new Set(accounts.map(({ url }) => url))].join(" and ");
      if (accounts.length === 0) return [];
      return state === "unreadable"
        ? {
            state,
            text: `${waiting}: their tokens were encrypted with another key than this one.`,
            remedy: "Put wakeline.key or WAKELINE_TOKEN_KEY back, or have them link again.",
          }
        : {
            state,
            text: `${waiting}: their tokens were linked at ${urls}, and are not sent to ${this.parts.api?.settings.url}.`,
            remedy:
              'If it is the same app at a new address, run "wakeline accounts move". If not, put source.api.url back.',
          };
    });
  }

  /** Renews the tokens that are due, since a refresh token that lies unused runs out too. */
  async renewDue(signal: AbortSignal): Promise<void> {
    if (!this.#renew) return;
    for (const { subject, suspendedAt, state } of this.list()) {
      if (signal.aborted) return;
      if (suspendedAt === null && state === "linked")
        await this.#renewIfDue(subject).catch(ifUnanswered(undefined));
    }
  }

  /** Waits for the renewals under way, whose old refresh tokens may be spent already. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.#renewing.values());
  }

  /** Whose a token is, by the app's `whoami`, or why it cannot be linked. Throws HostUnavailable if the app does not say. */
  async identify(token: string): Promise<Whoami> {
    const { api } = this.parts;
    const isSendable = api?.takesUser ? /^[^\p{Cc}:]+:\P{Cc}+$/u : /^[!-~]+$/;
    if (token.length > MAX_TOKEN_LENGTH || !isSendable.test(token)) return "refused";
    const { login, whoami: identity } = await this.#logInAndAsk({ subject: "", token });
    if (typeof identity === "string") return identity;
    const isUsable = await api
      ?.hasEnoughRights({ ...login, subject: identity.subject })
      .catch((error) => Promise.reject(new HostUnavailable(error)));
    return isUsable ? identity : "forbidden";
  }

  /** Membership where there is only `whoami`: whoever linked a token last holds the id, or whom the app last named by it. */
  async memberOf(subject: string): Promise<boolean | MemberDetails> {
    if (this.parts.api?.needsToken) {
      const { since, name, suspendedAt = null } = this.#table.find({ subject }) ?? {};
      return suspendedAt === null && (!since || { since, name });
    }
    const identity = this.#named.get(subject) ?? (await this.#askWhoHolds(subject));
    if (identity) return identity;
    if (await this.#namesAnother(subject)) return false;
    throw new HostUnavailable(headersRefused(subject));
  }

  /** Refuses to make a credential for an id whose holder only a linked token can show. It would go to whoever links first. */
  requireKnownHolder(subject: string): void {
    const { api, linkUrl } = this.parts;
    if (!api?.needsToken || !api.settings.whoami.since || this.#table.find({ subject })) return;
    throw new UsageError(
      `Nothing was made. With no database, only a linked token shows who "${subject}" is. ` +
        `Have them sign in with theirs at ${linkUrl}, or run: wakeline accounts link`,
    );
  }

  async #askWhoHolds(subject: string): Promise<Identity | undefined> {
    const { whoami } = await this.#logInAndAsk({ subject });
    if (typeof whoami === "string" || whoami.subject !== subject) return undefined;
    // Only `#verify` clears a login for use, since it keeps the app's health.
    this.#named.set(subject, { ...whoami, isOld: () => true });
    return whoami;
  }

  /** A `{subject}` that is refused has left only if the operator's headers still work, which someone else must show. */
  async #namesAnother(subject: string): Promise<boolean> {
    const other = this.#named.find((identity) => identity.subject !== subject);
    return other !== undefined && (await this.#askWhoHolds(other.subject)) !== undefined;
  }

  /** Keeps a token that `identify` named, for a subject who is a member, in place of any earlier one. */
  link({ subject, name }: Identity, { since }: Member, secret: AccountSecret): void {
    const { api, cipher, clock } = this.parts;
    const sealed = cipher.seal(subject, JSON.stringify(secret));
    const url = api?.settings.url ?? null;
    const row = { subject, name: name ?? null, sealed, linkedAt: clock.now(), since: since ?? "", url };
    this.#table.insert(row, "replace");
  }

  /**
   * Links the token that someone has signed in with, unless their assistants have another that still works: this one
   * may be able to do less. Returns false if that other was kept. A provider's token follows on from its last.
   */
  async linkUnlessWorking(identity: Identity, member: Member, secret: AccountSecret): Promise<boolean> {
    const old = this.#secretFor(identity.subject);
    const isOther = old && old.token !== secret.token && !(old.renewal && secret.renewal);
    if (isOther && (await this.#stillWorks(identity.subject, member))) return false;
    this.link(identity, member, secret);
    return true;
  }

  /** For an app that has just named another token of theirs, so any answer now is its word. Without one, the last stands. */
  async #stillWorks(subject: string, member: Member): Promise<boolean> {
    try {
      const { login, whoami } = await this.#logInAndAsk(await this.#linkedLogin(subject, member));
      const works = typeof whoami !== "string" && whoami.subject === subject;
      if (works) this.#noteVerdict(login, true);
      return works;
    } catch (error) {
      return ifUnanswered(!this.problemOf(subject, member))(error);
    }
  }

  /** Asks whether the app still takes a linked token, which brings its state up to date. False if it does not say. */
  async recheck(subject: string, member: Member): Promise<boolean> {
    if (!this.#rechecks.take(subject)) return true;
    const ask = async (): Promise<void> => this.verify(await this.loginOf(subject, member));
    const isAnswered = ask()
      .catch(ifReplaced(ask))
      .then(
        () => true,
        (error) => error instanceof NotLinked || ifUnanswered(false)(error),
      );
    return (await within(RECHECK_PATIENCE_MS, isAnswered)) ?? false;
  }

  /** The operator's word that the app at `from` is now at `api.url`. Returns how many tokens follow it. */
  move(from: string | null): number {
    const to = this.parts.api?.settings.url;
    const moved = to ? this.#table.all().filter(({ url }) => url === from) : [];
    for (const { subject, sealed } of moved) this.#table.update({ subject, sealed }, { url: to });
    return moved.length;
  }

  /** Returns false if there was none. */
  unlink(subject: string): boolean {
    this.#sessions.end(subject);
    return this.#table.remove({ subject }) > 0;
  }

  /** The account under an id. It may be an earlier holder's: compare its binding before showing it to anyone. */
  find(subject: string): Account | undefined {
    const row = this.#table.find({ subject });
    return row && this.#describe(row);
  }

  list(): Account[] {
    return this.#table.all({}, "linkedAt").map((row) => this.#describe(row));
  }

  /** Why a person's events wait for them to link a token, if they do. It asks nobody. */
  problemOf(subject: string, member: Member): NotLinked | undefined {
    const { api, linkUrl } = this.parts;
    const account = this.find(subject);
    const state = account && belongsTo(account, member) ? account.state : "missing";
    return api?.needsToken && state !== "linked" ? new NotLinked(state, linkUrl) : undefined;
  }

  async loginOf(subject: string, member: Member): Promise<Login> {
    const login = await this.#provenLogin(subject, member);
    const { since = member.since } = this.#named.get(subject) ?? {};
    if (since !== member.since) throw new HostUnavailable("this id has just passed to someone else");
    return login;
  }

  async #provenLogin(subject: string, member: Member): Promise<Login> {
    const { api } = this.parts;
    const linked = await this.#linkedLogin(subject, member);
    const isUnproven = api?.needsToken
      ? this.#table.find({ subject })?.refusedAt !== null
      : (this.#named.get(subject)?.isOld() ?? true);
    // Only a new link, which another process may have made, takes the mark off a token that was refused.
    if (api?.needsToken && !isUnproven && this.health.errorFor(linked) instanceof NotLinked)
      this.health.forget(subject);
    if (api?.isPaused(subject)) throw new HostUnavailable(new AppBusy("the app has asked for a pause"));
    if (!api?.settings.login) {
      await this.health.admit(linked, () => this.verify(linked), { isUnproven });
      return linked;
    }

    // Logging in takes the place of `whoami`, so a wrong password is tried no more often than a dead token.
    const logIn = () => this.#sessions.open(linked, () => this.#verify(linked, "call"));
    const prove = (): Promise<void> => {
      const login = this.#sessions.of(linked);
      return login ? this.verify(login).catch(ifReplaced(logIn)) : logIn();
    };
    await this.health.admit(linked, prove, { isUnproven: isUnproven || !this.#sessions.of(linked) });
    return this.#sessions.of(linked) ?? Promise.reject(new LoginReplaced());
  }

  async verify(login: Login, rank: Rank = "call"): Promise<void> {
    // By rank too, or a call would wait for a `whoami` that stands behind hanging questions.
    const key = JSON.stringify([login, rank]);
    // One that is under way may have been answered before the token died, so it is waited out and not shared.
    await this.#verifying.get(key)?.catch(() => {});
    const verifying =
      this.#verifying.get(key) ?? this.#verify(login, rank).finally(() => this.#verifying.delete(key));
    this.#verifying.set(key, verifying);
    await verifying;
  }

  /** A person's login, whether or not the app takes it. Any session in it is a new one, and nothing is stored. */
  async storedLogin(subject: string, member: Member): Promise<Login> {
    const linked = await this.#linkedLogin(subject, member);
    if (!this.parts.api?.settings.login) return linked;
    const known = this.health.errorFor(linked);
    if (known) throw known;
    const { login, whoami } = await this.#logInAndAsk(linked);
    if (typeof whoami !== "string") return login;
    const isOwnWord = whoami !== "nameless";
    const error = isOwnWord
      ? new NotLinked("refused", this.parts.linkUrl)
      : new HostUnavailable("a web page refuses the login");
    this.health.noteFailure(linked, error, { isOwnWord });
    throw error;
  }

  async #linkedLogin(subject: string, member: Member): Promise<Login> {
    if (!this.parts.api?.needsToken) return { subject };
    const read = (): AccountSecret & AccountRow => {
      const row = this.#table.find({ subject });
      const secret = row && belongsTo(row, member) && this.#secretOf(row);
      if (!row || !secret) throw this.problemOf(subject, member);
      return { ...row, ...secret };
    };
    let account = read();
    if (account.refusedAt === null && account.renewal && account.renewal.renewAt <= this.parts.clock.now()) {
      await this.#renewIfDue(subject);
      account = read();
    }
    return { subject, token: account.token, madeAt: account.linkedAt };
  }

  /** Resolves to the login that the app has named: this one, or this one with a new session if it lacked one. */
  async #verify(login: Login, rank: Rank): Promise<Login> {
    const { clock, linkUrl } = this.parts;
    const { subject, token, session } = login;
    if (token !== undefined && this.#secretFor(subject)?.token !== token) throw new LoginReplaced();
    if (session && this.#sessions.of(login)?.session !== session) throw new LoginReplaced();
    const askedAt = performance.now();
    const { login: asked, whoami } = await this.#logInAndAsk(login, rank).catch((error: HostUnavailable) => {
      const isCostly = error.cause instanceof LoginUnclear;
      if (!(error.cause instanceof AppBusy))
        this.health.noteFailure(login, error, { isOwnWord: false, isCostly });
      throw error;
    });
    if (typeof whoami !== "string" && whoami.subject === subject) {
      this.health.noteNamed(login, askedAt);
      const trustMs = (whoami.since ?? subject) === subject ? TRUST_SUBJECT_MS : TRUST_HOLDER_MS;
      if (token === undefined) this.#named.set(subject, { ...whoami, isOld: expiry(clock, trustMs) });
      this.#noteVerdict(login, true);
      return asked;
    }
    // That says nothing of the secret behind the session. The next login will.
    if (session) {
      this.#sessions.end(subject, login);
      this.health.noteSilence();
      throw new LoginReplaced();
    }

    const isOwnWord = whoami !== "nameless" || this.health.strikesOf(login) >= NAMELESS_STRIKES;
    let error = new HostUnavailable(
      token === undefined
        ? headersRefused(subject)
        : `whoami does not name the subject "${subject}", nor refuse their token`,
    );
    if (token !== undefined && isOwnWord) error = new NotLinked("refused", linkUrl);
    this.health.noteFailure(login, error, { isOwnWord, isCostly: isOwnWord || asked.session !== undefined });
    // `memberOf` then asks again.
    if (this.#named.get(subject)?.since && (await this.#namesAnother(subject))) this.#named.delete(subject);
    if (!(error instanceof NotLinked)) throw error;
    // One from a provider can die early, and its successor is what counts.
    if (await this.#renewNow(subject)) throw new LoginReplaced();
    this.#noteVerdict(login, false);
    throw error;
  }

  /** A token that cannot be renewed serves until it expires. */
  async #renewIfDue(subject: string): Promise<void> {
    const { clock } = this.parts;
    const secret = this.#secretFor(subject);
    if (!secret?.renewal || secret.renewal.renewAt > clock.now()) return;
    const { expiresAt } = secret.renewal;
    if (expiresAt === null || expiresAt > clock.now())
      await this.#renewNow(subject).catch(ifUnanswered(false));
    else if (!(await this.#renewNow(subject))) {
      const login = { subject, token: secret.token };
      this.health.noteFailure(login, new NotLinked("refused", this.parts.linkUrl), { isOwnWord: true });
      this.#noteVerdict(login, false);
    }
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
    const row = this.#table.find({ subject });
    const secret = row && this.#secretOf(row);
    if (!row || !secret?.renewal) return false;
    if (!this.#renew)
      throw new HostUnavailable("the token is due for renewal, which a server with auth.openid.isApp does");
    if (!this.#renewals.take(subject))
      throw new HostUnavailable("the token could not be renewed a moment ago");
    const renewed = await this.#renew(secret.renewal.refreshToken);
    // A refused one is kept: the fault may be in our own client secret, and be mended.
    if (!renewed) return false;
    const sealed = cipher.seal(subject, JSON.stringify(renewed));
    // Only if they have not linked another, or unlinked, meanwhile.
    this.#table.update({ subject, sealed: row.sealed }, { sealed, refusedAt: null });
    return true;
  }

  /** Records whether the app takes a token, unless another has been linked or renewed meanwhile. */
  #noteVerdict({ subject, token }: Login, works: boolean): void {
    const { clock, logger } = this.parts;
    const row = this.#table.find({ subject });
    if (!row || this.#secretOf(row)?.token !== token || (works && row.refusedAt === null)) return;
    this.#table.update({ subject }, { refusedAt: works ? null : clock.now() });
    if (row.refusedAt === null)
      logger.warn({ subject }, "the app refuses a linked token; that person's events wait");
  }

  #secretFor(subject: string): AccountSecret | undefined {
    const row = this.#table.find({ subject });
    return row && this.#secretOf(row);
  }

  /** Asks `whoami`, after logging in where the app needs a session and the login has none. */
  async #logInAndAsk(given: Login, rank?: Rank): Promise<{ login: Login; whoami: Whoami }> {
    const { api } = this.parts;
    if (!api) return { login: given, whoami: "refused" };
    return api.logInAndAsk(given, rank).catch((error) => Promise.reject(new HostUnavailable(error)));
  }

  /** Nothing for a token of another address, so that no path can send it. */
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

function headersRefused(subject: string): string {
  return `the app does not take source.api.headers for the subject "${subject}"`;
}
