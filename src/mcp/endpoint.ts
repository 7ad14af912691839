import { setImmediate as nextTurn } from "node:timers/promises";
import {
  INVALID_REQUEST,
  isJsonContentType,
  type JSONRPCRequest,
  type McpHttpHandler,
  PARSE_ERROR,
} from "@modelcontextprotocol/server";
import { type H3Event, HTTPError, HTTPResponse } from "h3";
import type { Authenticator } from "../auth/authenticate.ts";
import { type Caller, ownerOf } from "../feed/caller.ts";
import { type Admission, LARGE_ANSWERS_AT_ONCE, type Permit, tooMany } from "../runtime/admission.ts";
import type { Clock } from "../runtime/clock.ts";
import { readJson } from "../runtime/json-body.ts";
import { RateLimit } from "../runtime/rate-limit.ts";
import { WAIT_TOOL } from "../source/catalog.ts";
import { type Call, clientKindOf, type ToolParts, tidyParams } from "./call.ts";
import { eraOf } from "./era.ts";
import { errorOnWire, notingOutage } from "./errors.ts";
import { EVENT_METHODS } from "./events.ts";
import { headerProblem } from "./headers.ts";
import { LISTEN_METHOD, type ListChanges } from "./listen.ts";
import { createSdkHandler } from "./sdk-server.ts";
import { sseResponse } from "./sse.ts";
import { openStream, STREAM_METHOD } from "./stream.ts";

const BODY_LIMITS = { bytes: 256 * 1024, values: 20_000 };
/** How many connections' worth of requests one subject gets, however many connections it makes. */
const SUBJECT_SHARES = 2;
/** Only 2025-era clients send batches. A longer one would wait for turns that it holds itself. */
const MAX_BATCH = LARGE_ANSWERS_AT_ONCE;
const WAIT_ANSWER_BYTES = 1024 * 1024;
const HEADER_MISMATCH = -32020;

type Parts = ToolParts & { admission: Admission; clock: Clock };
type Answer = Response | HTTPResponse;

/** `POST /mcp`. Events methods are dispatched here, since the SDK makes a server per request. The SDK serves the rest. */
export class Endpoint {
  readonly #sdk: McpHttpHandler;
  readonly #requests: RateLimit;
  readonly #subjectRequests: RateLimit;
  #arrivals: Promise<void> | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly authenticator: Authenticator,
    private readonly listChanges: ListChanges,
  ) {
    const perSecond = parts.settings.limits.requestsPerSecond;
    this.#sdk = createSdkHandler(parts);
    const limitOf = (rate: number) => new RateLimit({ burst: 4 * rate, perSecond: rate }, parts.clock);
    this.#requests = limitOf(perSecond);
    this.#subjectRequests = limitOf(SUBJECT_SHARES * perSecond);
  }

  async handle(event: H3Event): Promise<Answer> {
    const { admission, logger } = this.parts;
    let permit: Permit | undefined;
    try {
      await this.#withOthers();
      const caller = await this.#admit(event.req);
      permit = admission.admit(ownerOf(caller), event);
      const body = await readJson(event, BODY_LIMITS, permit);
      const messages = [body].flat();
      for (const message of messages) tidyParams((message as JSONRPCRequest | null)?.params);
      await this.#makeRoom(messages, caller, permit);
      return await this.#route(event.req, caller, body);
    } catch (error) {
      if (!HTTPError.isError(error))
        return answer(503, { id: null, error: errorOnWire(error, "other", logger) }, { "retry-after": "5" });
      const code = error.status === 400 ? PARSE_ERROR : INVALID_REQUEST;
      const headers = Object.fromEntries(error.headers ?? []);
      return answer(error.status, { id: null, error: { code, message: error.message } }, headers);
    } finally {
      permit?.release();
    }
  }

  close(): Promise<void> {
    return this.#sdk.close();
  }

  /** Waits for the requests that arrived with this one. Taking each step together halves the processor time of a poll. */
  #withOthers(): Promise<void> {
    this.#arrivals ??= nextTurn().then(() => {
      this.#arrivals = undefined;
    });
    return this.#arrivals;
  }

  async #admit(request: Request): Promise<Caller> {
    const caller = await notingOutage(this.parts.subscriptions, this.authenticator.authenticate(request));
    if (!caller) {
      const challenge = this.authenticator.challenge(request);
      this.parts.admission.noteStranger(request, challenge);
      throw refuse(401, "Sign in, or send a key as a bearer token", { "www-authenticate": challenge });
    }
    this.#count(caller);
    if (request.method !== "POST") throw refuse(405, "Use POST", { allow: "POST" });
    if (!isJsonContentType(request.headers.get("content-type")))
      throw refuse(415, "Content-Type must be application/json");
    return caller;
  }

  /** Counts each message of a batch, and waits until the caller may have the answers made. */
  async #makeRoom(messages: unknown[], caller: Caller, permit: Permit): Promise<void> {
    if (messages.length > MAX_BATCH) throw refuse(413, `A batch holds at most ${MAX_BATCH} messages`);
    let turns = 0;
    for (const [i, message] of messages.entries()) {
      const { method, params } = (message ?? {}) as JSONRPCRequest;
      if (i > 0) this.#count(caller);
      // The wait tool would hold a turn while it waits. It takes none, and its answer's memory is counted now.
      if (method === "tools/call" && params?.name === WAIT_TOOL) permit.charge(WAIT_ANSWER_BYTES);
      else if (method === "tools/call" || method === "events/poll") turns++;
    }
    await Promise.all(Array.from({ length: turns }, permit.takeTurn));
  }

  #count(caller: Caller): void {
    if (!this.#requests.take(caller.connectionId)) throw tooMany("Too many requests on this connection");
    if (!this.#subjectRequests.take(ownerOf(caller))) throw tooMany("Too many requests from this account");
  }

  async #route(request: Request, caller: Caller, body: unknown): Promise<Answer> {
    const message = (body ?? {}) as JSONRPCRequest;
    const { id, method, params } = message;
    const client = clientKindOf(params?._meta, request);
    const call: Call = { caller, client, params: params ?? {} };
    const era = isOurs(message) && eraOf(request.headers, message);
    // The SDK also words the errors for what is not a well-formed request.
    if (!era) {
      const authInfo = { token: "", clientId: "", scopes: [], extra: { ...call, method } };
      return this.#sdk.fetch(request, { parsedBody: body, authInfo });
    }

    const problem = headerProblem(request.headers, params?.name, client, era === "modern");
    if (problem)
      return answer(400, { id, error: { code: HEADER_MISMATCH, message: `Bad Request: ${problem}` } });
    try {
      const result = await EVENT_METHODS.get(method)?.(this.parts, call);
      if (result) return answer(200, { id, result: { resultType: "complete", ...result } });
      const open = method === STREAM_METHOD ? openStream : this.listChanges.listen;
      return await sseResponse(request, id, (signal) => open(this.parts, call, id, signal));
    } catch (error) {
      return answer(200, { id, error: errorOnWire(error, client, this.parts.logger) });
    }
  }
}

function isOurs({ id, method }: JSONRPCRequest): boolean {
  return (
    id !== undefined && (EVENT_METHODS.has(method) || method === STREAM_METHOD || method === LISTEN_METHOD)
  );
}

function refuse(status: number, message: string, headers?: Record<string, string>): HTTPError {
  return new HTTPError({ status, message, headers });
}

function answer(status: number, message: object, headers?: Record<string, string>): HTTPResponse {
  return new HTTPResponse(JSON.stringify({ jsonrpc: "2.0", ...message }), {
    status,
    headers: { "content-type": "application/json", "cache-control": "no-store", ...headers },
  });
}
