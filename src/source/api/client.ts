import { LRUCache } from "lru-cache";
import { MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Row } from "../contract.ts";
import { idText } from "../ids.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import type { ApiSettings, Login, RequestTemplate } from "./contract.ts";
import { headersFor, needsOf, takesBasic, withoutSecrets } from "./headers.ts";
import { pick } from "./pick.ts";
import { AppBusy, RequestQueue } from "./queue.ts";
import { fillBody, fillPath } from "./template.ts";

const TIMEOUT_MS = 10 * SECOND;
const MAX_PAUSE_MS = 5 * MINUTE;
const MAX_REASON_LENGTH = 500;
/** What a request for an item is refused with. A 401 counts only once the token is known to be alive. */
const REFUSALS = [401, 403, 404, 410];
/** The connection was never made, so the app cannot have seen the request. */
const NOT_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** What came of one request. No secret is in it. */
export type ApiOutcome =
  /** `value` is undefined where a write was answered with no body. */
  | { type: "ok"; status: number; value: unknown }
  /** A no, or `pick` found nothing. A dead token gets one too, as a visitor would, and it may be a proxy's. */
  | { type: "refused"; status: number; reason: string; isJson: boolean }
  /** Neither yes nor no. A write that `wasSent` may or may not have been carried out. */
  | { type: "unanswered"; reason: string; wasSent: boolean };

/** Whose a token is. */
export interface Identity {
  subject: string;
  name?: string;
}

/** A request with its arguments. As a function, they are worked out when its turn has come; nothing means no request. */
type Arguments = Row | (() => Promise<Row | undefined>);

/** The app's HTTP API. Every request waits its turn, is sent once, and is bounded in time and size. */
export class ApiClient {
  readonly #queue: RequestQueue;
  /** Person → when the app said that it may be asked again. */
  readonly #pausedUntil = new LRUCache<string, number>({ max: 10_000 });
  readonly #closing = new AbortController();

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

  /** Who the app takes a login for, or undefined for nobody. Throws if the app does not say. */
  async whoami(login: Login): Promise<Identity | undefined> {
    const { get, subject, name } = this.settings.whoami;
    const outcome = await this.send(login, { method: "get", path: get, segments: {} }, {});
    if (outcome.type === "refused" && [401, 403].includes(outcome.status)) return undefined;
    if (outcome.type !== "ok") throw new Error(`${get}: ${outcome.reason}`);
    const id = idText(await pick(subject, outcome.value));
    return id ? { subject: id, name: name && idText(await pick(name, outcome.value)) } : undefined;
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
  async send(login: Login, template: RequestTemplate, args: Arguments): Promise<ApiOutcome> {
    const person = login.subject || digest(login.token ?? "");
    let isOverloaded = false;
    const attempt = async (): Promise<ApiOutcome> => {
      if (this.clock.elapsed() < (this.#pausedUntil.get(person) ?? 0))
        return { type: "unanswered", reason: "the app has asked for a pause", wasSent: false };
      const given = typeof args === "function" ? await args() : args;
      if (!given) return { type: "refused", status: 404, reason: "There is no such item", isJson: false };
      const values = { ...given, subject: login.subject };
      const path = fillPath(template, values);
      try {
        const response = await this.#fetch(login, template.method, path, fillBody(template.body, values));
        isOverloaded = response.status === 429 || response.status === 503;
        if (isOverloaded) this.#pause(person, response);
        const text = withoutSecrets(await response.text(), this.settings, login);
        return await outcomeOf(template, values, response, text);
      } catch (error) {
        return failureOf(error);
      }
    };
    return this.#queue
      .run(person, attempt, () => isOverloaded)
      .catch((error) => (error instanceof AppBusy ? failureOf(error) : Promise.reject(error)));
  }

  /** Gives up on the requests that are under way. */
  close(): void {
    this.#closing.abort(new Error("Wakeline is stopping"));
  }

  #fetch(login: Login, method: string, path: string, body: unknown): Promise<Response> {
    const headers = new Headers({ accept: "application/json", "user-agent": "wakeline" });
    if (body !== undefined) headers.set("content-type", "application/json");
    for (const [name, value] of Object.entries(headersFor(this.settings, login))) headers.set(name, value);
    const deadline = new AbortController();
    setTimeout(
      () => deadline.abort(new Error(`no answer in ${TIMEOUT_MS / SECOND} seconds`)),
      TIMEOUT_MS,
    ).unref();
    return boundedFetch(this.settings.url + path, {
      method: method.toUpperCase(),
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.any([deadline.signal, this.#closing.signal]),
    });
  }

  // Apps limit by token, so only this person waits.
  #pause(person: string, { status, headers }: Response): void {
    const asked = headers.get("retry-after") ?? "";
    const ms =
      Number(asked) * SECOND || Date.parse(asked) - this.clock.now() || (status === 429 ? SECOND : 0);
    this.#pausedUntil.set(person, this.clock.elapsed() + Math.min(ms, MAX_PAUSE_MS));
  }
}

async function outcomeOf(
  template: RequestTemplate,
  values: Row,
  { status, headers }: Response,
  text: string,
): Promise<ApiOutcome> {
  const writes = template.method !== "get";
  const json = parseJson(text);
  const isClientError = status >= 400 && status < 500;
  if (writes ? isClientError && status !== 429 && status !== 408 : REFUSALS.includes(status)) {
    const words =
      json === undefined && text.trimStart().startsWith("<") ? "" : text.slice(0, MAX_REASON_LENGTH);
    const isJson = headers.get("content-type")?.includes("json") ?? false;
    return { type: "refused", status, reason: `HTTP ${status} ${words}`.trim(), isJson };
  }
  if (status >= 300) {
    const reason = `HTTP ${status}${status < 400 ? ", a redirect, which is not followed" : ""}`;
    return { type: "unanswered", reason, wasSent: !isClientError };
  }
  if (json === undefined && !(writes && text.trim() === ""))
    return { type: "unanswered", reason: `HTTP ${status}, with an answer that is not JSON`, wasSent: true };

  const value = template.pick && json !== undefined ? await pick(template.pick, json, values) : json;
  // A write has happened, whatever its answer holds.
  if (value === undefined && !writes)
    return { type: "refused", status: 404, reason: "Not found", isJson: true };
  return { type: "ok", status, value };
}

function failureOf(error: unknown): ApiOutcome {
  const cause = (error as Error).cause ?? error;
  const wasSent =
    !(error instanceof AppBusy) && !NOT_SENT.includes(String((cause as NodeJS.ErrnoException).code));
  return { type: "unanswered", reason: messageOf(cause), wasSent };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
