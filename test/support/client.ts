import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";

const META = "io.modelcontextprotocol";

/** A hand-made MCP client of one of the three kinds: "declaring", "other" or "chatgpt". */
export function mcpClient(endpoint: string, key: string, { kind = "other", fetch = globalThis.fetch } = {}) {
  const _meta = {
    [`${META}/protocolVersion`]: "2026-07-28",
    [`${META}/clientCapabilities`]: kind === "declaring" ? { extensions: { [`${META}/events`]: {} } } : {},
    [`${META}/clientInfo`]: { name: kind === "chatgpt" ? "openai-mcp" : "test", version: "1" },
  };

  /** The raw response. A header that is set to undefined is left out. */
  const send = (method, params = {}, { headers = {}, signal = undefined } = {}) => {
    const all = {
      authorization: `Bearer ${key}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": "2026-07-28",
      "mcp-method": method,
      "mcp-name": params.name,
      ...headers,
    };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } });
    const present = Object.entries(all).filter(([, value]) => value !== undefined);
    return fetch(new Request(endpoint, { method: "POST", headers: present, body, signal }));
  };

  /** The result. An error is thrown with its `code`, `data` and HTTP `status`. */
  const call = async (method, params?, options?) => {
    const response = await send(method, params, options);
    const { result, error } = await response.json();
    if (error) throw Object.assign(new Error(error.message), error, { status: response.status });
    return result;
  };

  return {
    send,
    call,
    eventNames: async () => (await call("events/list")).events.map(({ name }) => name),
    toolNames: async () => (await call("tools/list")).tools.map(({ name }) => name),
    poll: (name, cursor = null, more = {}) => call("events/poll", { name, cursor, ...more }),
    subscribe: (name, delivery, more = {}) => call("events/subscribe", { name, delivery, ...more }),
    unsubscribe: (name, { url }, more = {}) =>
      call("events/unsubscribe", { name, delivery: { url }, ...more }),
    /** A read tool's rows. */
    async rows(name, input = {}) {
      const { isError, content, structuredContent } = await call("tools/call", { name, arguments: input });
      if (isError) throw new Error(content[0].text);
      return structuredContent.rows;
    },
  };
}

/** The official client, with its events extension. It is closed when test `t` ends. */
export async function officialClient(t, endpoint: string, key: string, options = {}) {
  const events = new EventsClientExtension({ pollIntervalFloorMs: 50, ...options });
  const client = new Client(
    { name: "official", version: "1" },
    { versionNegotiation: { mode: "auto" }, extensions: [events] },
  );
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(endpoint), { requestInit }));
  t.after(() => client.close());
  return { client, events };
}
