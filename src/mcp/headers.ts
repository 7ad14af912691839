import type { JSONRPCRequest } from "@modelcontextprotocol/server";
import { CLIENT_PROFILES, type ClientKind, type WireError } from "../feed/client-profiles.ts";

/** The MCP revision that the events extension is defined on. */
export const REVISION = "2026-07-28";

const HEADER_MISMATCH = -32020;

/** Checks the headers that mirror an events request for proxies. The SDK's classifier has compared the first two. */
export function headerProblem(
  headers: Headers,
  message: JSONRPCRequest,
  client: ClientKind,
  isModern: boolean,
): WireError | undefined {
  const mismatch = (problem: string): WireError => ({
    code: HEADER_MISMATCH,
    message: `Bad Request: ${problem}`,
  });
  const missing = ["MCP-Protocol-Version", "Mcp-Method"].find((name) => isModern && !headers.has(name));
  if (missing) return mismatch(`the ${missing} header is missing`);

  const name = message.params?.name;
  const header = headers.get("mcp-name");
  if (typeof name !== "string") return undefined;
  if (header !== null)
    return decodeHeader(header) === name ? undefined : mismatch("the Mcp-Name header is not params.name");
  return isModern && CLIENT_PROFILES[client].requiresNameHeader
    ? mismatch("the Mcp-Name header is missing")
    : undefined;
}

/** MCP's wrapping for a header value that may not be plain ASCII. */
export function encodeHeader(value: string): string {
  return `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

function decodeHeader(value: string): string {
  const encoded = /^=\?base64\?(.*)\?=$/.exec(value)?.[1];
  return encoded === undefined ? value : Buffer.from(encoded, "base64").toString();
}
