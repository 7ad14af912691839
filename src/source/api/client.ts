import { LRUCache } from "lru-cache";
import { expiry, HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { upTo } from "../../runtime/lru.ts";
import { retryAfterMs } from "../../runtime/retry-after.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Row } from "../contract.ts";
import { idText } from "../ids.ts";
import type { Answer } from "./answer.ts";
import { isRead } from "./config.ts";
import type { ApiSettings, Login, RequestTemplate } from "./contract.ts";
import { credentialsOf, needsOf, takesUser } from "./credentials.ts";
import {
  type ApiOutcome,
  failureOf,
  type Refused,
  type Unanswered,
  unanswered,
  whyNoJson,
} from "./outcome.ts";
import { pick } from "./pick.ts";
import { AppBusy, type Rank, RequestQueue } from "./queue.ts";
import { Run, VISITOR } from "./run.ts";
import { pathToShow } from "./secrets.ts";
import { newSession, type Session } from "./session.ts";
import { Transport } from "./transport.ts";

const MAX_PAUSE_MS = 5 * MINUTE;
const LOOK_FOR_CACHE_MS = HOUR;

/** Whose a token is. */
export interface Identity {
  subject: string;
  name?: string;
  /** What tells two holders of this id apart, where the config has `whoami.since`. */
  since?: string;
}

/**
 * Why `whoami` names nobody. "refused" is the app's own word that the login is not valid, and "forbidden" that the token
 * may not even ask. "nameless" may be either of those, or a firewall's page, or a notice of maintenance.
 */
type Nobody = "refused" | "forbidden" | "nameless";

export type Whoami = Identity | Nobody;

/** The app has been sent a person's secret, and has not said whether it takes it. */
export class LoginUnclear extends Error {
  override name = "LoginUnclear";
}

/** A request's arguments. As a function, they are worked out when its turn has come. */
type Arguments = Row | (() => Promise<Row>);

/** The app's HTTP API. Every request waits its turn, and is bounded in time and size. A write is sent once. */
export class ApiClient {
  readonly #queue: RequestQueue;
  /** Person → until when the app has asked to be left alone, and with which status. */
  readonly #pauses = new LRUCache<string, { until: number; status: number }>(upTo(10_000));
  readonly #transport: Transport;
  #visitor: { whoami: Promise<Whoami>; isOld(): boolean } | undefined;

  constructor(
    readonly settings: ApiSettings,
    private readonly clock: MonotonicClock,
    private readonly limits = { maxPauseMs: MAX_PAUSE_MS },
  ) {
    this.#queue = new RequestQueue(settings.concurrency);
    this.#transport = new Transport(settings.url);
  }

  /** False where people are named by `{subject}`, so that nobody links anything. */
  get needsToken(): boolean {
    return needsOf(this.settings) === "token";
  }

  /** Whether a token is `user:password`. */
  get takesUser(): boolean {
    return takesUser(this.settings);
  }

  get tokenPage(): string | undefined {
    const { url, tokenPage } = this.settings;
    return tokenPage?.startsWith("/") ? url + tokenPage : tokenPage;
  }

  /** Whether the app has asked that nothing be sent as this person for now. */
  isPaused(subject: string): boolean {
    return this.clock.elapsed() < (this.#pauses.get(subject)?.until ?? 0);
  }

  /**
   * Who the app takes a login for. Throws if it does not say: an AppBusy, if that is only for its rate limit.
   * A page cache that ignores the login need not mark its answers. It is found out by giving a visitor the same name.
   */
  async whoami(login: Login, rank: Rank = "call"): Promise<Whoami> {
    const wasBehindCache = this.#transport.isBehindCache;
    const named = await this.#whoami(login, rank);
    if (typeof named === "string") return named;
    if (!this.#visitor || this.#visitor.isOld()) {
      const whoami = this.#whoami(VISITOR, rank).catch((): Whoami => "nameless");
      this.#visitor = { whoami, isOld: expiry(this.clock, LOOK_FOR_CACHE_MS) };
    }
    const visitor = await this.#visitor.whoami;
    if (typeof visitor === "string" || visitor.subject !== named.subject) return named;
    this.#visitor = undefined;
    if (!wasBehindCache) {
      this.#transport.isBehindCache = true;
      return this.whoami(login, rank);
    }
    // Some apps give every visitor an id, such as 0, and so a login that they have forgotten gets it too.
    if (login.session && named.subject !== login.subject) return "nameless";
    throw new Error(`${pathToShow(this.settings.whoami)} names user ${named.subject} even to a visitor`);
  }

  /** `whoami`, and the login that it was asked with: this one, with a new session if `api.login` needs one. */
  async logInAndAsk(given: Login, rank: Rank = "call"): Promise<{ login: Login; whoami: Whoami }> {
    if (!this.settings.login || given.session)
      return { login: given, whoami: await this.whoami(given, rank) };
    const login = { ...given, session: await newSession() };
    const refusal = await this.#logIn(login, rank);
    if (refusal) return { login, whoami: refusal };
    // Many a form answers a wrong password as it does a right one. The session that it leaves is then nobody's.
    const whoami = await this.whoami(login, rank).catch((error: Error) =>
      Promise.reject(error instanceof AppBusy ? error : new LoginUnclear(error.message)),
    );
    return { login, whoami: whoami === "nameless" ? "refused" : whoami };
  }

  /** Whether a login is allowed all that `whoami.alsoGet` names. Throws if the app does not say. */
  async hasEnoughRights(login: Login): Promise<boolean> {
    for (const get of this.settings.whoami.alsoGet ?? []) {
      const outcome = await this.send(login, { get }, {});
      if (outcome.type === "refused") return false;
      if (outcome.type !== "ok") throw noAnswer(pathToShow({ get }), outcome);
    }
    return true;
  }

  /** Makes one request. Throws only for its arguments: a BadArgument, or what working them out threw. */
  send(login: Login, request: RequestTemplate, args: Arguments, rank: Rank = "call"): Promise<ApiOutcome> {
    const workOut = async (): Promise<Row> => (typeof args === "function" ? args() : args);
    // Working out the arguments also checks that the call is still allowed, so a write repeats that after its steps.
    const recheck = isRead(request) ? undefined : workOut;
    return this.#inTurn(login, rank, async (run) => run.request(request, await workOut(), recheck));
  }

  /** What a visitor gets at a path, whatever its status. */
  visit(path: string): Promise<Answer | Unanswered> {
    return this.#inTurn(VISITOR, "call", (run) => run.exchange({ get: path }, {}, async (answer) => answer));
  }

  /** Gives up on the requests that are under way. */
  close(): void {
    this.#transport.close();
  }

  async #inTurn<Outcome>(
    login: Login,
    rank: Rank,
    work: (run: Run) => Promise<Outcome>,
  ): Promise<Outcome | Unanswered> {
    const person = login.subject || digest(login.token ?? "");
    const run = new Run(this.settings, this.#transport, login);
    const attempt = async (): Promise<Outcome | Unanswered> => {
      if (this.#transport.isClosed) return unanswered("Wakeline is stopping");
      const isBusy = this.#pauses.get(person)?.status === 429;
      if (this.isPaused(person)) return unanswered("the app has asked for a pause", { isBusy });
      const outcome = await work(run);
      if (run.overload) this.#pause(person, run.overload);
      return outcome;
    };
    return this.#queue
      .run({ person, rank }, attempt, () => run.overload !== undefined)
      .catch((error) => (error instanceof AppBusy ? failureOf(error) : Promise.reject(error)));
  }

  /** Fills a new session, and returns nothing unless the secret is turned away. Throws as `whoami` does. */
  async #logIn(login: Login & { session: Session }, rank: Rank): Promise<Nobody | undefined> {
    let hasSentSecret = false;
    for (const [name, step] of Object.entries(this.settings.login ?? {})) {
      const outcome = await this.#inTurn(login, rank, (run) => run.step(step, credentialsOf(login)));
      hasSentSecret ||= needsOf({ headers: this.settings.headers, login: { step } }) !== "nothing";
      if (outcome.type === "unanswered") throw noAnswer(`login.${name}`, outcome);
      if (outcome.type === "refused") {
        if (hasSentSecret && ![404, 405, 410].includes(outcome.status)) return refusalIn(outcome);
        // The app's words are left out, since they may quote a password that is too short to be blanked.
        throw new (hasSentSecret ? LoginUnclear : Error)(
          `login.${name}: HTTP ${outcome.status}, and not what the step needs`,
        );
      }
      if (step.pick) login.session.values[name] = outcome.value;
    }
    return undefined;
  }

  async #whoami(login: Login, rank: Rank): Promise<Whoami> {
    const { subject, name, since, ...request } = this.settings.whoami;
    const outcome = await this.send(login, request, {}, rank);
    if (outcome.type === "ok") {
      const id = idText(await pick(subject, outcome.answer));
      if (!id) return "nameless";
      const identity = { subject: id, name: name && idText(await pick(name, outcome.value)) };
      if (!since) return identity;
      const held = idText(await pick(since, outcome.answer));
      if (!held) throw new Error("whoami.since finds nothing in the answer");
      return { ...identity, since: held };
    }
    if (outcome.type === "refused" && outcome.status === 403 && !outcome.isPage && !login.session)
      return "forbidden";
    // A 404 says nothing of the login: it is what a proxy answers while the app is being deployed.
    if (outcome.type === "refused" && outcome.status <= 403) return refusalIn(outcome);
    // An app that has forgotten a session may answer in any way, such as with its page to sign in on.
    if (login.session && (outcome.type !== "unanswered" || outcome.isLasting)) return "nameless";
    throw noAnswer(pathToShow(request), outcome);
  }

  // Apps limit by token, so only this person waits.
  #pause(person: string, { status, headers }: Answer): void {
    const askedMs = retryAfterMs(headers.get("retry-after"), this.clock.now()) ?? 0;
    const ms = Math.max(askedMs, status === 429 ? SECOND : 0);
    this.#pauses.set(person, { until: this.clock.elapsed() + Math.min(ms, this.limits.maxPauseMs), status });
  }
}

/** A 403 that is a web page may be a firewall's. */
function refusalIn({ isPage, status }: Refused): Nobody {
  return isPage && status === 403 ? "nameless" : "refused";
}

function noAnswer(what: string, outcome: Exclude<ApiOutcome, { type: "ok" }>): Error {
  const isBusy = outcome.type === "unanswered" && outcome.isBusy;
  return new (isBusy ? AppBusy : Error)(`${what}: ${whyNoJson(outcome)}`);
}
