import { LRUCache } from "lru-cache";
import { expiry, HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { digest, randomToken } from "../../runtime/tokens.ts";
import type { Row } from "../contract.ts";
import { idText } from "../ids.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import type { ApiSettings, Login, RequestTemplate } from "./contract.ts";
import { headersFor, needsOf, takesBasic, withoutSecrets } from "./headers.ts";
import { type ApiOutcome, failureOf, isFromCache, outcomeOf, unanswered } from "./outcome.ts";
import { pick } from "./pick.ts";
import { AppBusy, type Rank, RequestQueue } from "./queue.ts";
import { fillBody, fillPath } from "./template.ts";

const TIMEOUT_MS = 10 * SECOND;
const MAX_PAUSE_MS = 5 * MINUTE;
const LOOK_FOR_CACHE_MS = HOUR;
const VISITOR: Login = { subject: "" };

/** Whose a token is. */
export interface Identity {
  subject: string;
  name?: string;
}

/**
 * Whom `whoami` names. "refused" is the app's own word that a login is nobody's. "nameless" may be that too, or a
 * firewall's page or a notice of maintenance.
 */
export type Whoami = Identity | "refused" | "nameless";

/** A request's arguments. As a function, they are worked out when its turn has come. */
type Arguments = Row | (() => Promise<Row>);

/** The app's HTTP API. Every request waits its turn, and is bounded in time and size. A write is sent once. */
export class ApiClient {
  readonly #queue: RequestQueue;
  /** Person → until when the app has asked to be left alone, and with which status. */
  readonly #pauses = new LRUCache<string, { until: number; status: number }>({ max: 10_000 });
  readonly #underWay = new Set<AbortController>();
  #isClosed = false;
  /** Once a cache has been seen to answer for the app, every read gets an address of its own. */
  #isBehindCache = false;
  #visitor: { whoami: Promise<Whoami>; isOld(): boolean } | undefined;

  constructor(
    readonly settings: ApiSettings,
    private readonly clock: MonotonicClock,
  ) {
    this.#queue = new RequestQueue(settings.concurrency);
  }

  /** False where the headers name people by `{subject}`, so that nobody links anything. */
  get needsToken(): boolean {
    return needsOf(this.settings) === "token";
  }

  /** Whether a token is `user:password`. */
  get takesBasic(): boolean {
    return takesBasic(this.settings);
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
   * A page cache that ignores the login need not mark its answers. It shows by giving a visitor the same name.
   */
  async whoami(login: Login, rank: Rank = "call"): Promise<Whoami> {
    const wasBehindCache = this.#isBehindCache;
    const named = await this.#whoami(login, rank);
    if (typeof named === "string") return named;
    if (!this.#visitor || this.#visitor.isOld()) {
      const whoami = this.#whoami(VISITOR, rank).catch((): Whoami => "nameless");
      this.#visitor = { whoami, isOld: expiry(this.clock, LOOK_FOR_CACHE_MS) };
    }
    const visitor = await this.#visitor.whoami;
    if (typeof visitor === "string" || visitor.subject !== named.subject) return named;
    this.#visitor = undefined;
    if (wasBehindCache)
      throw new Error(`${this.settings.whoami.get} names user ${named.subject} even to a visitor`);
    this.#isBehindCache = true;
    return this.whoami(login, rank);
  }

  /** Whether a login is allowed all that `whoami.alsoGet` names. Throws if the app does not say. */
  async hasEnoughRights(login: Login): Promise<boolean> {
    for (const path of this.settings.whoami.alsoGet ?? []) {
      const outcome = await this.send(login, { method: "get", path, segments: {} }, {});
      if (outcome.type === "unanswered") throw new Error(`${path}: ${outcome.reason}`);
      if (outcome.type === "refused") return false;
    }
    return true;
  }

  /** Makes one request. Throws only for its arguments: a BadArgument, or what working them out threw. */
  async send(
    login: Login,
    template: RequestTemplate,
    args: Arguments,
    rank: Rank = "call",
  ): Promise<ApiOutcome> {
    const person = login.subject || digest(login.token ?? "");
    let isOverloaded = false;
    const attempt = async (): Promise<ApiOutcome> => {
      if (this.#isClosed) return unanswered("Wakeline is stopping");
      if (this.isPaused(person))
        return unanswered("the app has asked for a pause", {
          isBusy: this.#pauses.get(person)?.status === 429,
        });
      const values = { ...(typeof args === "function" ? await args() : args), subject: login.subject };
      const path = fillPath(template, values);
      try {
        const { response, text } = await this.#fetch(login, template, path, fillBody(template.body, values));
        isOverloaded = response.status === 429 || response.status === 503;
        if (isOverloaded) this.#pause(person, response);
        const answer = { status: response.status, text: withoutSecrets(text, this.settings, login) };
        return await outcomeOf(this.settings, template, values, answer);
      } catch (error) {
        return failureOf(error);
      }
    };
    return this.#queue
      .run({ person, rank }, attempt, () => isOverloaded)
      .catch((error) => (error instanceof AppBusy ? failureOf(error) : Promise.reject(error)));
  }

  /** Gives up on the requests that are under way. */
  close(): void {
    this.#isClosed = true;
    for (const request of this.#underWay) request.abort(new Error("Wakeline is stopping"));
  }

  async #whoami(login: Login, rank: Rank): Promise<Whoami> {
    const { get, subject, name } = this.settings.whoami;
    const outcome = await this.send(login, { method: "get", path: get, segments: {} }, {}, rank);
    if (outcome.type === "ok") {
      const id = idText(await pick(subject, outcome.value));
      return id ? { subject: id, name: name && idText(await pick(name, outcome.value)) } : "nameless";
    }
    // A 404 says nothing of the login: it is what a proxy answers while the app is being deployed.
    if (outcome.type === "refused" && outcome.status <= 403)
      return outcome.isPage && outcome.status === 403 ? "nameless" : "refused";
    throw new (outcome.type === "unanswered" && outcome.isBusy ? AppBusy : Error)(
      `${get}: ${outcome.reason}`,
    );
  }

  async #fetch(
    login: Login,
    template: RequestTemplate,
    path: string,
    body: unknown,
  ): Promise<{ response: Response; text: string }> {
    const headers = new Headers({
      accept: "application/json",
      "cache-control": "no-cache, no-store",
      "user-agent": "wakeline",
    });
    if (body !== undefined) headers.set("content-type", "application/json");
    for (const [name, value] of Object.entries(login === VISITOR ? {} : headersFor(this.settings, login)))
      headers.set(name, value);
    const isRead = template.method === "get";
    const unique = isRead && this.#isBehindCache ? `${path.includes("?") ? "&" : "?"}_=${randomToken()}` : "";

    const request = new AbortController();
    const timeout = () => request.abort(new Error(`no answer in ${TIMEOUT_MS / SECOND} seconds`));
    const deadline = setTimeout(timeout, TIMEOUT_MS);
    this.#underWay.add(request);
    try {
      const response = await boundedFetch(this.settings.url + path + unique, {
        method: template.method.toUpperCase(),
        headers,
        body: JSON.stringify(body),
        signal: request.signal,
      });
      const text = await response.text();
      if (!isRead || !isFromCache(response.headers)) return { response, text };
    } finally {
      clearTimeout(deadline);
      this.#underWay.delete(request);
    }
    if (unique) throw new Error("a cache answers in the app's place, whatever the address");
    this.#isBehindCache = true;
    return this.#fetch(login, template, path, body);
  }

  // Apps limit by token, so only this person waits.
  #pause(person: string, { status, headers }: Response): void {
    const asked = headers.get("retry-after") ?? "";
    const askedMs = Number(asked) * SECOND || Date.parse(asked) - this.clock.now() || 0;
    const ms = Math.max(askedMs, status === 429 ? SECOND : 0);
    this.#pauses.set(person, { until: this.clock.elapsed() + Math.min(ms, MAX_PAUSE_MS), status });
  }
}
