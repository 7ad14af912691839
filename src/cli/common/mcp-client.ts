import { REVISION } from "../../mcp/headers.ts";

// The SDK names these keys too, but loading it would double the time that `watch` takes to start.
const META = {
  "io.modelcontextprotocol/protocolVersion": REVISION,
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** Sends one MCP request. The protocol is stateless, so this is all the client that `demo` and `watch` need. */
export function sendRequest(
  endpoint: string,
  token: string | undefined,
  method: string,
  params: { name?: string } & Record<string, unknown>,
  signal?: AbortSignal,
): Promise<Response> {
  return fetch(endpoint, {
    method: "POST",
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      "mcp-protocol-version": REVISION,
      "mcp-method": method,
      ...(params.name && { "mcp-name": params.name }),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta: META } }),
    signal,
  });
}
