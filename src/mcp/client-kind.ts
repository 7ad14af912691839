import { EVENTS_EXTENSION_ID } from "@modelcontextprotocol/core/ext/events";
import { CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY } from "@modelcontextprotocol/server";
import type { ClientKind } from "../feed/client-profiles.ts";

/** The `_meta` of a request. Nothing in it is trusted beyond choosing a profile. */
export interface Envelope {
  [CLIENT_CAPABILITIES_META_KEY]?: { extensions?: Record<string, unknown> };
  [CLIENT_INFO_META_KEY]?: { name?: unknown };
}

export function clientKindOf(
  envelope: Envelope | undefined,
  userAgent: string | null | undefined,
): ClientKind {
  if (envelope?.[CLIENT_CAPABILITIES_META_KEY]?.extensions?.[EVENTS_EXTENSION_ID]) return "declaring";
  const names = [envelope?.[CLIENT_INFO_META_KEY]?.name, userAgent];
  return names.some((name) => typeof name === "string" && name.startsWith("openai-mcp"))
    ? "chatgpt"
    : "other";
}
