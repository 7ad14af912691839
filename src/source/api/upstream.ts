import type {
  CallToolResult,
  Client,
  StreamableHTTPClientTransport,
  Tool,
} from "@modelcontextprotocol/client";
import { LRUCache } from "lru-cache";
import { type Clock, MINUTE, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import { digest } from "../../runtime/tokens.ts";
import { VERSION } from "../../runtime/version.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import type { AppServer, Login } from "./contract.ts";
import { headersFor, needsOf, withoutSecrets } from "./headers.ts";

export type UpstreamTool = Tool;

const LIST_TIMEOUT_MS = 5 * SECOND;
const CALL_TIMEOUT_MS = 45 * SECOND;
const LIST_FRESH_MS = MINUTE;
const MAX_SESSIONS = 200;

interface Session {
  client: Client;
  transport: StreamableHTTPClientTransport;
}

/** The upstream server gave no result. `wasRejected` says that it answered, and did not run the tool. */
export class UpstreamFailure extends Error {
  override name = "UpstreamFailure";

  constructor(
    message: string,
    readonly wasRejected: boolean,
  ) {
    super(message);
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
  readonly #lists = new LRUCache<string, { tools: UpstreamTool[]; at: number }>({ max: 10 * MAX_SESSIONS });

  constructor(
    readonly settings: AppServer,
    private readonly clock: Clock,
  ) {}

  get needs(): ReturnType<typeof needsOf> {
    return needsOf(this.settings);
  }

  /** The tools that it showed this person last, however long ago. */
  lastTools(login: Login): UpstreamTool[] | undefined {
    return this.#lists.get(keyOf(login))?.tools;
  }

  /** This person's tools. Asking afresh also shows that their session is alive, and replaces one that is not. */
  async tools(login: Login, { afresh = false } = {}): Promise<UpstreamTool[]> {
    const key = keyOf(login);
    const known = this.#lists.get(key);
    if (known && !afresh && Math.abs(this.clock.now() - known.at) < LIST_FRESH_MS) return known.tools;
    const list = () =>
      this.#ask(login, (client) =>
        client.listTools(undefined, { timeout: LIST_TIMEOUT_MS, cacheMode: "bypass" }),
      );
    const hadSession = this.#sessions.has(key);
    const { tools } = await list().catch((error) => {
      if (!hadSession) throw error;
      this.#sessions.delete(key);
      return list();
    });
    this.#lists.set(key, { tools, at: this.clock.now() });
    return tools;
  }

  /** Sends the call once. */
  call(login: Login, tool: UpstreamTool, args: unknown, signal: AbortSignal): Promise<CallToolResult> {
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
    try {
      const answer = await question((await session).client);
      return JSON.parse(withoutSecrets(JSON.stringify(answer), this.settings, login));
    } catch (error) {
      const message = withoutSecrets(messageOf((error as Error).cause ?? error), this.settings, login);
      throw new UpstreamFailure(message.slice(0, 500), isRejection(error));
    }
  }

  async #connect(login: Login): Promise<Session> {
    const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
    const client = new Client(
      { name: "wakeline", version: VERSION },
      { versionNegotiation: { mode: "auto" } },
    );
    const transport = new StreamableHTTPClientTransport(new URL(this.settings.url), {
      requestInit: { headers: headersFor(this.settings, login), redirect: "manual" },
      // We pass on no notifications, so no stream is held open for them.
      fetch: async (url, init) =>
        init?.method === "GET" ? new Response(null, { status: 405 }) : boundedFetch(url, init),
    });
    try {
      await client.connect(transport, { timeout: LIST_TIMEOUT_MS });
    } catch (error) {
      await client.close();
      throw error;
    }
    return { client, transport };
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

/** An HTTP 4xx, or JSON-RPC's errors for a request that was not understood. */
function isRejection(error: unknown): boolean {
  const { code, status = 0 } = error as { code?: unknown; status?: number };
  return (status >= 400 && status < 500) || code === -32600 || code === -32601 || code === -32602;
}
