import { CLIENT_PROFILES, type ClientKind } from "../feed/client-profiles.ts";

/** The MCP revision that the events extension is defined on. */
export const REVISION = "2026-07-28";

/** Checks the headers that mirror an events request for proxies. The SDK's classifier has compared the first two. */
export function headerProblem(
  headers: Headers,
  name: unknown,
  client: ClientKind,
  isModern: boolean,
): string | undefined {
  const missing = ["MCP-Protocol-Version", "Mcp-Method"].find((header) => isModern && !headers.has(header));
  if (missing) return `the ${missing} header is missing`;

  const header = headers.get("mcp-name");
  if (typeof name !== "string") return undefined;
  if (header !== null && decodeHeader(header) !== name) return "the Mcp-Name header is not params.name";
  const isRequired = isModern && CLIENT_PROFILES[client].requiresNameHeader;
  return header === null && isRequired ? "the Mcp-Name header is missing" : undefined;
}

/** MCP's wrapping for a header value that may not be plain ASCII. */
export function encodeHeader(value: string): string {
  return `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

function decodeHeader(value: string): string {
  const encoded = /^=\?base64\?(.*)\?=$/.exec(value)?.[1];
  return encoded === undefined ? value : Buffer.from(encoded, "base64").toString();
}
