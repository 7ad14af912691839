import type {
  CallToolResult,
  Client,
  StreamableHTTPClientTransport,
  Tool,
} from "@modelcontextprotocol/client";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { expiry, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { digest } from "../../runtime/tokens.ts";
import { VERSION } from "../../runtime/version.ts";
import type { AppServer } from "./config.ts";
import type { Login } from "./contract.ts";
import { headersFor, needsOf } from "./credentials.ts";
import { connectionProblem, isLastingStatus } from "./outcome.ts";
import { hiding, tokenSecrets } from "./secrets.ts";
import { AnswerTooLarge, upstreamFetch } from "./upstream-fetch.ts";
import { type Listing, readListing } from "./upstream-listing.ts";

export type UpstreamTool = Tool;

const LIST_TIMEOUT_MS = 5 * SECOND;
const CALL_TIMEOUT_MS = 45 * SECOND;
const LIST_FRESH_MS = MINUTE;
const MAX_SESSIONS = 200;
const MAX_PAGES = 64;
/**
 * On the 2026 revision, the SDK joins each request's signal to its transport's with AbortSignal.any(), and on Node 20
 * that keeps memory for as long as the transport lives. That revision has no sessions, so a new one costs nothing.
 */
const MAX_REQUESTS = 200;

/** A page of a listing. Its tools are checked one by one later, since the SDK would refuse them all for one flaw. */
const pageSchema = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

interface Session {
  client: Client;
  transport: StreamableHTTPClientTransport;
  requests: { begun: number; ended: number };
}

/** The upstream server gave no result. */
export class UpstreamFailure extends Error {
  override name = "UpstreamFailure";
  readonly status: number | undefined;
  /** It answered, and did not run the tool. */
  readonly wasRejected: boolean;
  /** Asking again would bring the same. */
  readonly isLasting: boolean;

  constructor(message: string, error: unknown) {
    super(message);
    const { code, status } = error as { code?: unknown; status?: number };
    this.status = status;
    // JSON-RPC's errors for a request that was not understood.
    this.wasRejected = status
      ? status >= 400 && status < 500
      : code === -32600 || code === -32601 || code === -32602;
    // A numeric code is the server's own error. The SDK's are words.
    this.isLasting = status
      ? isLastingStatus(status)
      : typeof code === "number" || code === "INVALID_RESULT" || error instanceof AnswerTooLarge;
  }
}

/** A tool counts as writing unless it says that it is read-only. */
export function upstreamWrites(tool: UpstreamTool): boolean {
  return tool.annotations?.readOnlyHint !== true;
}

/** The product's own MCP server, through the official client, with a session and a list of tools for each person. */
export class Upstream {
  readonly #sessions = new LRUCache<string, Promise<Session>>({
    max: MAX_SESSIONS,
    dispose: (session) => void hangUp(session),
  });
  readonly #lists = new LRUCache<string, Listing & { isOld(): boolean }>({ max: 10 * MAX_SESSIONS });

  constructor(
    readonly settings: AppServer,
    private readonly clock: MonotonicClock,
  ) {}

  get needs(): ReturnType<typeof needsOf> {
    return needsOf(this.settings);
  }

  /** The tools that it showed this person last, however long ago. */
  lastTools(login: Login): UpstreamTool[] | undefined {
    return this.#lists.get(keyOf(login))?.tools;
  }

  /** This person's tools. Asking afresh also shows that their session is alive, and replaces one that is not. */
  async tools(login: Login, { afresh = false } = {}): Promise<Listing> {
    const key = keyOf(login);
    const known = this.#lists.get(key);
    if (known && !afresh && !known.isOld()) return known;
    const list = async () => readListing(await this.#ask(login, listedBy));
    const hadSession = this.#sessions.has(key);
    const listing = await list().catch((error) => {
      if (!hadSession) throw error;
      this.#sessions.delete(key);
      return list();
    });
    this.#lists.set(key, { ...listing, isOld: expiry(this.clock, LIST_FRESH_MS) });
    return listing;
  }

  /** Sends the call once. */
  call(login: Login, tool: UpstreamTool, args: unknown, signal?: AbortSignal): Promise<CallToolResult> {
    // Its result is passed on as it is: a tool that has run must not fail here for missing its own schema.
    const options = {
      toolDefinition: { ...tool, outputSchema: undefined },
      timeout: CALL_TIMEOUT_MS,
      signal,
    };
    const params = { name: tool.name, arguments: args as Record<string, unknown> };
    return this.#ask(login, (client) => client.callTool(params, options));
  }

  async close(): Promise<void> {
    const sessions = [...this.#sessions.values()];
    await Promise.all(sessions.map(hangUp));
  }

  async #ask<Answer>(login: Login, question: (client: Client) => Promise<Answer>): Promise<Answer> {
    const key = keyOf(login);
    const session = this.#sessions.get(key) ?? this.#connect(login);
    this.#sessions.set(key, session);
    session.catch(() => this.#sessions.peek(key) === session && this.#sessions.delete(key));
    const hide = hiding(tokenSecrets(this.settings.headers, login));
    try {
      const { client, requests } = await session;
      requests.begun++;
      const answer = await question(client).finally(() => requests.ended++);
      const isSpent =
        requests.ended >= MAX_REQUESTS &&
        requests.ended === requests.begun &&
        client.getProtocolEra() === "modern";
      if (isSpent && this.#sessions.peek(key) === session) this.#sessions.delete(key);
      return hide(answer);
    } catch (error) {
      throw new UpstreamFailure(hide(connectionProblem(error)).slice(0, 500), error);
    }
  }

  async #connect(login: Login): Promise<Session> {
    // Loaded late, since few configs have an upstream.
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const client = new Client(
      { name: "wakeline", version: VERSION },
      { versionNegotiation: { mode: "auto" } },
    );
    const transport = new StreamableHTTPClientTransport(new URL(this.settings.url), {
      requestInit: { headers: headersFor(this.settings, login), redirect: "manual" },
      fetch: upstreamFetch,
    });
    try {
      await client.connect(transport, { timeout: LIST_TIMEOUT_MS });
    } catch (error) {
      await client.close();
      throw error;
    }
    return { client, transport, requests: { begun: 0, ended: 0 } };
  }
}

function keyOf({ subject, token }: Login): string {
  return digest(JSON.stringify([subject, token]));
}

async function hangUp(opening: Promise<Session>): Promise<void> {
  const session = await opening.catch(() => undefined);
  await within(SECOND, session?.transport.terminateSession().catch(() => {}) ?? Promise.resolve());
  await session?.client.close();
}

async function listedBy(client: Client): Promise<unknown[]> {
  const tools: unknown[] = [];
  if (!client.getServerCapabilities()?.tools) return tools;
  for (let pages = 0, cursor: string | undefined; pages < MAX_PAGES; pages++) {
    const page = await client.request(
      { method: "tools/list", params: cursor ? { cursor } : {} },
      pageSchema,
      { timeout: LIST_TIMEOUT_MS },
    );
    tools.push(...page.tools);
    if (!page.nextCursor || page.nextCursor === cursor) break;
    cursor = page.nextCursor;
  }
  return tools;
}
