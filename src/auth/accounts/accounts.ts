// Gives the login with which the app is asked as a person: their linked token, a session made from it, or only their
// id where the headers have `{subject}`. The app's `whoami` must have named the person by that login. When it fails to,
// `app-health.ts` keeps the login back, and says when to try it again.
import { LRUCache } from "lru-cache";
import { belongsTo, type Member } from "../../feed/access/holder.ts";
import type { Logins } from "../../feed/logins.ts";
import { HostUnavailable, ifUnanswered, NotLinked } from "../../feed/refusal.ts";
import { expiry, MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { upTo } from "../../runtime/lru.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { type Identity, LoginUnclear, type Whoami } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { AppBusy, type Rank } from "../../source/api/queue.ts";
import type { MemberDetails } from "../../source/contract.ts";
import { shareRun } from "../once.ts";
import { AppHealth } from "./app-health.ts";
import { type AccountSecret, LinkedTokens, type OpenedAccount } from "./linked-tokens.ts";
import { Renewals } from "./renewals.ts";
import { ifReplaced, LoginReplaced, Sessions } from "./sessions.ts";

export type { Account } from "./linked-tokens.ts";

/** A token counts as refused once `whoami` has named nobody by it this often, about a minute, while it named others. */
const NAMELESS_STRIKES = 5;
/** How long after a `whoami` we trust that the app takes `{subject}` for that person, and not for the operator. */
const TRUST_SUBJECT_MS = MINUTE;
/** The same where `whoami` is also the only sign that the id has not passed to someone else. */
const TRUST_HOLDER_MS = SECOND;
const MAX_TOKEN_LENGTH = 4096;
/** Per person, so that reloading a page does not flood the app. */
const RECHECKS = { burst: 10, perSecond: 1 / 10 };
const RECHECK_PATIENCE_MS = 2 * SECOND;

/** The linked tokens, and all that takes a request to the app about them. */
export class Accounts extends LinkedTokens implements Logins {
  readonly health = new AppHealth(this.parts.clock);
  readonly renewals = new Renewals(this, this.parts.clock, (login) => {
    this.health.noteFailure(login, new NotLinked("refused", this.parts.linkUrl), { isRefusal: true });
    this.noteVerdict(login, false);
  });
  readonly #sessions = new Sessions(this.parts.clock);
  readonly #rechecks = new RateLimit(RECHECKS, this.parts.clock);
  readonly #verifying = new Map<string, Promise<Login>>();
  /** With `{subject}`: whom `whoami` last named for each subject, and whether it must be asked again before more is sent. */
  readonly #named = new LRUCache<string, Identity & { isOld(): boolean }>(upTo(10_000));

  /** Whose a token is, by the app's `whoami`, or why it cannot be linked. Throws HostUnavailable if the app does not say. */
  async identify(token: string): Promise<Whoami> {
    const { api } = this.parts;
    const isSendable = api?.takesUser ? /^[^\p{Cc}:]+:\P{Cc}+$/u : /^[!-~]+$/;
    if (token.length > MAX_TOKEN_LENGTH || !isSendable.test(token)) return "refused";
    const { login, whoami: identity } = await this.#logInAndAsk({ subject: "", token });
    if (typeof identity === "string") return identity;
    const isUsable = await api?.hasEnoughRights({ ...login, subject: identity.subject }).catch(unavailable);
    return isUsable ? identity : "forbidden";
  }

  /**
   * Links the token that someone has signed in with, unless their assistants have another that still works: this one
   * may be able to do less. Returns false if that other was kept. A provider's token always replaces its last one.
   */
  async linkUnlessWorking(identity: Identity, member: Member, secret: AccountSecret): Promise<boolean> {
    const old = this.open(identity.subject);
    const isOther = old && old.token !== secret.token && !(old.renewal && secret.renewal);
    if (isOther && (await this.#stillWorks(identity.subject, member))) return false;
    this.link(identity, member, secret);
    return true;
  }

  override unlink(subject: string): boolean {
    this.#sessions.end(subject);
    return super.unlink(subject);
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

  /** Membership with no database. An id is held by whoever last linked a token for it, or whom `whoami` names for it. */
  async memberOf(subject: string): Promise<boolean | MemberDetails> {
    if (this.parts.api?.needsToken) {
      const { since, name, suspendedAt = null } = this.table.find({ subject }) ?? {};
      return suspendedAt === null && (!since || { since, name });
    }
    const identity = this.#named.get(subject) ?? (await this.#askWhoHolds(subject));
    if (identity) return identity;
    if (await this.#namesAnother(subject)) return false;
    throw new HostUnavailable(headersRefused(subject));
  }

  async loginOf(subject: string, member: Member): Promise<Login> {
    const login = await this.#provenLogin(subject, member);
    const { since = member.since } = this.#named.get(subject) ?? {};
    if (since !== member.since) throw new HostUnavailable("this id has just passed to someone else");
    return login;
  }

  async verify(login: Login, rank: Rank = "call"): Promise<void> {
    // By rank too, or a tool call would wait for a `whoami` that is queued behind requests which hang.
    const key = JSON.stringify([login, rank]);
    // A `whoami` that is under way may have been answered before the token died. So callers share only the next one.
    await this.#verifying.get(key)?.catch(() => {});
    await shareRun(this.#verifying, key, () => this.#verify(login, rank));
  }

  /** A person's login for `why`, which must store nothing. It is not verified, and any session in it is a new one. */
  async storedLogin(subject: string, member: Member): Promise<Login> {
    const linked = await this.#linkedLogin(subject, member);
    if (!this.parts.api?.settings.login) return linked;
    const known = this.health.errorFor(linked);
    if (known) throw known;
    const { login, whoami } = await this.#logInAndAsk(linked);
    if (typeof whoami !== "string") return login;
    const isRefusal = whoami !== "nameless";
    const error = isRefusal
      ? new NotLinked("refused", this.parts.linkUrl)
      : new HostUnavailable("a web page refuses the login");
    this.health.noteFailure(linked, error, { isRefusal });
    throw error;
  }

  async #provenLogin(subject: string, member: Member): Promise<Login> {
    const { api } = this.parts;
    const linked = await this.#linkedLogin(subject, member);
    const isUnproven = api?.needsToken
      ? this.table.find({ subject })?.refusedAt !== null
      : (this.#named.get(subject)?.isOld() ?? true);
    // A token that we saw refused, and that the store no longer marks so, has been linked again, perhaps by a command.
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

  async #linkedLogin(subject: string, member: Member): Promise<Login> {
    if (!this.parts.api?.needsToken) return { subject };
    const read = (): OpenedAccount => {
      const account = this.open(subject);
      if (account && belongsTo(account, member)) return account;
      throw this.problemOf(subject, member);
    };
    let account = read();
    if (account.refusedAt === null && account.renewal && account.renewal.renewAt <= this.parts.clock.now()) {
      await this.renewals.renewIfDue(subject);
      account = read();
    }
    return { subject, token: account.token, madeAt: account.linkedAt };
  }

  /** Resolves to the login that the app has named: this one, or this one with a new session if it lacked one. */
  async #verify(login: Login, rank: Rank): Promise<Login> {
    const { clock, linkUrl } = this.parts;
    const { subject, token, session } = login;
    if (token !== undefined && this.open(subject)?.token !== token) throw new LoginReplaced();
    if (session && this.#sessions.of(login)?.session !== session) throw new LoginReplaced();
    const askedAt = performance.now();
    const { login: asked, whoami } = await this.#logInAndAsk(login, rank).catch((error: HostUnavailable) => {
      const mayLockOut = error.cause instanceof LoginUnclear;
      if (!(error.cause instanceof AppBusy))
        this.health.noteFailure(login, error, { isRefusal: false, mayLockOut });
      throw error;
    });
    if (names(whoami, subject)) {
      this.health.noteNamed(login, askedAt);
      const trustMs = (whoami.since ?? subject) === subject ? TRUST_SUBJECT_MS : TRUST_HOLDER_MS;
      if (token === undefined) this.#named.set(subject, { ...whoami, isOld: expiry(clock, trustMs) });
      this.noteVerdict(login, true);
      return asked;
    }
    // The app may only have forgotten the session. The next login shows whether it still takes the token.
    if (session) {
      this.#sessions.end(subject, login);
      this.health.noteSilence();
      throw new LoginReplaced();
    }

    const isRefusal = whoami !== "nameless" || this.health.strikesOf(login) >= NAMELESS_STRIKES;
    let error = new HostUnavailable(
      token === undefined
        ? headersRefused(subject)
        : `whoami does not name the subject "${subject}", nor refuse their token`,
    );
    if (token !== undefined && isRefusal) error = new NotLinked("refused", linkUrl);
    this.health.noteFailure(login, error, {
      isRefusal,
      mayLockOut: isRefusal || asked.session !== undefined,
    });
    // They may have left, which `memberOf` finds out by asking again.
    if (this.#named.get(subject)?.since && (await this.#namesAnother(subject))) this.#named.delete(subject);
    if (!(error instanceof NotLinked)) throw error;
    // A provider's token can die early, and then its successor is what counts.
    if (await this.renewals.renewNow(subject)) throw new LoginReplaced();
    this.noteVerdict(login, false);
    throw error;
  }

  /** The app has just named another token of theirs, so its answer on this one is trusted. Without one, the stored state counts. */
  async #stillWorks(subject: string, member: Member): Promise<boolean> {
    try {
      const { login, whoami } = await this.#logInAndAsk(await this.#linkedLogin(subject, member));
      if (names(whoami, subject)) this.noteVerdict(login, true);
      return names(whoami, subject);
    } catch (error) {
      return ifUnanswered(!this.problemOf(subject, member))(error);
    }
  }

  async #askWhoHolds(subject: string): Promise<Identity | undefined> {
    const { whoami } = await this.#logInAndAsk({ subject });
    if (!names(whoami, subject)) return undefined;
    // Marked as old, so that the login still passes `#verify`, which keeps the app's health up to date.
    this.#named.set(subject, { ...whoami, isOld: () => true });
    return whoami;
  }

  /** A refused `{subject}` has left only if the operator's headers still work. Someone else's `whoami` shows that. */
  async #namesAnother(subject: string): Promise<boolean> {
    const other = this.#named.find((identity) => identity.subject !== subject);
    return other !== undefined && (await this.#askWhoHolds(other.subject)) !== undefined;
  }

  /** Asks `whoami`, after logging in where the app needs a session and the login has none. */
  async #logInAndAsk(login: Login, rank?: Rank): Promise<{ login: Login; whoami: Whoami }> {
    return this.parts.api?.logInAndAsk(login, rank).catch(unavailable) ?? { login, whoami: "refused" };
  }
}

function names(whoami: Whoami, subject: string): whoami is Identity {
  return typeof whoami !== "string" && whoami.subject === subject;
}

function unavailable(cause: unknown): never {
  throw new HostUnavailable(cause);
}

function headersRefused(subject: string): string {
  return `the app does not take source.api.headers for the subject "${subject}"`;
}
