import { setTimeout as sleep } from "node:timers/promises";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { CLIENT_PROFILES, type WireError } from "../../feed/client-profiles.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { isRecord } from "../../runtime/json.ts";
import { sendRequest } from "../common/mcp-client.ts";
import { advise, inert } from "../common/output.ts";
import type { WatchCredential } from "./credential.ts";

const HEARTBEAT_MS = 15 * SECOND;
const MAX_SILENCE_MS = 3 * HEARTBEAT_MS;
const MAX_PAUSE_MS = 15 * SECOND;
/** JSON-RPC's internal error, and a limit: after a drop, the old stream may count against that for a moment. */
const PASSING_ERRORS = [-32603, CLIENT_PROFILES.other.errorCodes.resourceExhausted];

/** The server will not give this caller this event. Trying again cannot help. */
export class Refused extends UsageError {}

export interface Offer {
  name: string;
  inputSchema: { properties?: object };
}

/** One notification of a stream. */
export interface Notice {
  type: string;
  fields: { cursor?: string; truncated?: boolean; error?: WireError };
}

type Request = { name: string; arguments: unknown; cursor: string | undefined };

interface Page {
  events: Record<string, unknown>[];
  cursor: string;
  hasMore: boolean;
  truncated: boolean;
}

interface Answer {
  result?: unknown;
  error?: WireError;
}

interface Patience {
  /** Whether the endpoint has answered before. If so, an answer that is not MCP is taken for a proxy's, and waited out. */
  isKnown: boolean;
  maxFailures: number;
}

/** The methods that a watch calls. They throw a UsageError where trying again cannot help. */
export class EventServer {
  #isDown = false;

  constructor(
    readonly endpoint: string,
    private readonly credential: WatchCredential,
    private readonly patience: Patience,
  ) {}

  async list(): Promise<Offer[]> {
    return (await this.#call<{ events: Offer[] }>("events/list", {})).events;
  }

  poll(params: Request): Promise<Page> {
    return this.#call("events/poll", params);
  }

  async *stream(params: Request): AsyncGenerator<Notice> {
    const silence = new AbortController();
    const deadline = setTimeout(() => silence.abort(new Error("the server fell silent")), MAX_SILENCE_MS);
    try {
      const request = { ...params, heartbeatMs: HEARTBEAT_MS };
      const response = await this.#send("events/stream", request, () => silence.signal);
      if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream"))
        throw this.#refusalOf(response, await answerOf(response));
      this.#isDown = false;
      const messages = response.body
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream());
      for await (const { data } of messages) {
        deadline.refresh();
        const { method = "", params: { _meta, ...fields } = {} } = JSON.parse(data);
        yield { type: method.replace("notifications/events/", ""), fields };
      }
    } finally {
      clearTimeout(deadline);
      silence.abort();
    }
  }

  /** Runs `work` until it gets through, with growing pauses. */
  async retrying<Result>(work: () => Promise<Result>): Promise<Result> {
    for (let failures = 0; ; failures++) {
      try {
        return await work();
      } catch (error) {
        if (error instanceof UsageError) throw error;
        const cause = messageOf((error as Error).cause ?? error);
        if (failures >= this.patience.maxFailures)
          throw new UsageError(inert(`No connection to ${this.endpoint} (${cause}).`));
        if (!this.#isDown) advise(inert(`No connection to ${this.endpoint} (${cause}). Trying again.`));
        this.#isDown = true;
        await backOff(failures);
      }
    }
  }

  async #call<Result>(method: string, params: Record<string, unknown>): Promise<Result> {
    const response = await this.#send(method, params, () => AbortSignal.timeout(MAX_SILENCE_MS));
    const answer = await answerOf(response);
    if (!answer.result) throw this.#refusalOf(response, answer);
    this.#isDown = false;
    this.patience.isKnown = true;
    this.credential.accepted?.();
    return answer.result as Result;
  }

  async #send(method: string, params: Record<string, unknown>, signal: () => AbortSignal): Promise<Response> {
    const token = this.credential.current();
    const response = await sendRequest(this.endpoint, token, method, params, signal());
    if (!refusesToken(response)) return response;
    await response.body?.cancel();
    await this.credential.renew(token, response);
    return sendRequest(this.endpoint, this.credential.current(), method, params, signal());
  }

  #refusalOf(response: Response, { error }: Answer): Error {
    const { status, url } = response;
    if (status >= 500 || status === 429 || PASSING_ERRORS.includes(error?.code ?? 0))
      return new Error(error?.message ?? `HTTP ${status}`);
    if (refusesToken(response)) return new UsageError("The server does not accept the sign-in.");
    if (error) return new Refused(inert(error.message));
    return this.patience.isKnown
      ? new Error(`HTTP ${status}, and not from an MCP endpoint`)
      : new UsageError(inert(`${url} answered ${status} and is not an MCP endpoint. Check --url.`));
  }
}

/** With jitter, so that a restart does not bring every client back in the same instant. */
export function backOff(failures: number): Promise<void> {
  return sleep(Math.min(250 * 2 ** failures, MAX_PAUSE_MS) * (0.5 + Math.random() / 2));
}

function refusesToken({ status, headers }: Response): boolean {
  return status === 401 && /\bBearer\b/i.test(headers.get("www-authenticate") ?? "");
}

/** Empty, unless it is JSON-RPC. A gateway's own errors may be JSON too. */
async function answerOf(response: Response): Promise<Answer> {
  const body: unknown = await response.json().catch(() => undefined);
  return isRecord(body) && body.jsonrpc === "2.0" ? body : {};
}
