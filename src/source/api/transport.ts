// Sends one filled request to the app, within a time limit. Nothing leaves api.url, so neither does a token or a cookie.
//
// A write is sent once. A read follows a redirect that stays under api.url, and is not believed if a cache says that it
// gave the answer, which may be the one that somebody else got. From then on every read has an address of its own.
import { unescape as percentDecoded } from "node:querystring";
import { SECOND } from "../../runtime/clock.ts";
import { randomToken } from "../../runtime/tokens.ts";
import { type Answer, readAnswer } from "./answer.ts";
import type { Session } from "./session.ts";
import type { FilledRequest } from "./template.ts";

const TIMEOUT_MS = 10 * SECOND;
const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];
const USUAL_HEADERS = {
  accept: "application/json",
  "cache-control": "no-cache, no-store",
  "user-agent": "wakeline",
};

type Outgoing = FilledRequest & { session: Session | undefined; followsRedirects?: boolean };

export class Transport {
  isBehindCache = false;
  isClosed = false;
  readonly #underWay = new Set<AbortController>();

  constructor(private readonly baseUrl: string) {}

  async send(request: Outgoing): Promise<Answer> {
    const isUnique = request.reads && this.isBehindCache;
    // A controller of its own: on Node 20, AbortSignal.any() with a long-lived signal keeps memory for every request.
    const controller = new AbortController();
    const timeout = () => controller.abort(new Error(`no answer in ${TIMEOUT_MS / SECOND} seconds`));
    const deadline = setTimeout(timeout, TIMEOUT_MS);
    this.#underWay.add(controller);
    try {
      const answer = await this.#follow(request, isUnique, controller.signal);
      if (!request.reads || !isFromCache(answer.headers)) return answer;
    } finally {
      clearTimeout(deadline);
      this.#underWay.delete(controller);
    }
    if (isUnique) throw new Error("a cache answers in the app's place, whatever the address");
    this.isBehindCache = true;
    return this.send(request);
  }

  /** Gives up on the requests that are under way. */
  close(): void {
    this.isClosed = true;
    for (const request of this.#underWay) request.abort(new Error("Wakeline is stopping"));
  }

  async #follow(request: Outgoing, isUnique: boolean, signal: AbortSignal): Promise<Answer> {
    const { path, reads, session, followsRedirects = true } = request;
    let { method, body } = request;
    for (let url = this.baseUrl + path, redirects = 0; ; redirects++) {
      const headers = new Headers({ ...USUAL_HEADERS, ...request.headers });
      const cookies = session?.cookieHeader(url);
      if (cookies) headers.append("cookie", cookies);
      const unique = isUnique ? `${url.includes("?") ? "&" : "?"}_=${randomToken()}` : "";
      const response = await fetch(url + unique, {
        method: method.toUpperCase(),
        headers,
        body,
        signal,
        redirect: "manual",
      });
      // What a cache gives may be somebody else's: a cookie or a redirect too.
      const isOwn = !reads || !isFromCache(response.headers);
      if (isOwn) session?.keepCookies(url, response.headers);

      const { status } = response;
      const mayFollow =
        reads && followsRedirects && REDIRECTS.includes(status) && redirects < MAX_REDIRECTS && isOwn;
      const next = mayFollow && this.#under(response.headers.get("location"), url);
      if (!next) return readAnswer(response);
      await response.body?.cancel();
      if (status === 303) [method, body] = ["get", undefined];
      url = next;
    }
  }

  /** Where a redirect leads, if that is under api.url also to a server that decodes a path before it resolves dots. */
  #under(location: string | null, from: string): string | undefined {
    if (location === null || !URL.canParse(location, from)) return undefined;
    const [{ origin, pathname, search }, base] = [new URL(location, from), new URL(this.baseUrl)];
    const isUnder = origin === base.origin && `${pathname}/`.startsWith(base.pathname.replace(/\/?$/, "/"));
    return isUnder && !/[/\\]\.\.([/\\;]|$)/.test(percentDecoded(pathname))
      ? origin + pathname + search
      : undefined;
  }
}

function isFromCache(headers: Headers): boolean {
  const isHit = ([name, value]: [string, string]): boolean =>
    name.includes("cache") && !name.endsWith("control") && /(?<![a-z-])(hit|stale)\b/i.test(value);
  return Number(headers.get("age")) > 0 || [...headers].some(isHit);
}
