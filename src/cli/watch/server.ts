import { setTimeout as sleep } from "node:timers/promises";
import { INTERNAL_ERROR } from "@modelcontextprotocol/server";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { CLIENT_PROFILES, type WireError } from "../../feed/client-profiles.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { sendRequest } from "../common/mcp-client.ts";
import { advise, inert } from "../common/output.ts";
import type { WatchCredential } from "./credential.ts";

const HEARTBEAT_MS = 15 * SECOND;
const MAX_SILENCE_MS = 3 * HEARTBEAT_MS;
const MAX_PAUSE_MS = 15 * SECOND;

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

/** The two methods that a watch calls. They throw a UsageError where trying again cannot help. */
export class EventServer {
  #isDown = false;

  constructor(
    readonly endpoint: string,
    private readonly credential: WatchCredential,
  ) {}

  async list(): Promise<Offer[]> {
    const response = await this.#send("events/list", {}, () => AbortSignal.timeout(MAX_SILENCE_MS));
    const { result, error } = await answerOf(response);
    if (!result?.events) throw refusalOf(response, error);
    return result.events;
  }

  async *stream(params: {
    name: string;
    arguments: unknown;
    cursor: string | undefined;
  }): AsyncGenerator<Notice> {
    const silence = new AbortController();
    const deadline = setTimeout(() => silence.abort(new Error("the server fell silent")), MAX_SILENCE_MS);
    try {
      const response = await this.#send(
        "events/stream",
        { ...params, heartbeatMs: HEARTBEAT_MS },
        () => silence.signal,
      );
      if (!response.body || !response.headers.get("content-type")?.startsWith("text/event-stream"))
        throw refusalOf(response, (await answerOf(response)).error);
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
        if (!this.#isDown) advise(inert(`No connection to ${this.endpoint} (${cause}). Trying again.`));
        this.#isDown = true;
        await backOff(failures);
      }
    }
  }

  async #send(method: string, params: Record<string, unknown>, signal: () => AbortSignal): Promise<Response> {
    const token = this.credential.current();
    let response = await sendRequest(this.endpoint, token, method, params, signal());
    if (response.status === 401) {
      await response.body?.cancel();
      await this.credential.renew(token, response);
      response = await sendRequest(this.endpoint, this.credential.current(), method, params, signal());
    }
    if (response.ok) {
      this.#isDown = false;
      this.credential.accepted?.();
    }
    return response;
  }
}

/** With jitter, so that a restart does not bring every client back in the same instant. */
export function backOff(failures: number): Promise<void> {
  return sleep(Math.min(250 * 2 ** failures, MAX_PAUSE_MS) * (0.5 + Math.random() / 2));
}

function answerOf(response: Response): Promise<{ result?: { events?: Offer[] }; error?: WireError }> {
  return response.json().catch(() => ({})) as ReturnType<typeof answerOf>;
}

function refusalOf({ status, url }: Response, error: WireError | undefined): Error {
  // After a drop, the old stream may count against the limit for a moment.
  const passing = [INTERNAL_ERROR, CLIENT_PROFILES.other.errorCodes.resourceExhausted];
  if (status >= 500 || status === 429 || passing.includes(error?.code ?? 0))
    return new Error(error?.message ?? `HTTP ${status}`);
  if (status === 401) return new UsageError("The server does not accept the sign-in.");
  return error?.message
    ? new Refused(inert(error.message))
    : new UsageError(inert(`${url} answered ${status} and is not an MCP endpoint. Check --url.`));
}
