// What a method is handed, whether its request came to our endpoint or to a host's own server.
import { EVENTS_EXTENSION_ID } from "@modelcontextprotocol/core/ext/events";
import { CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY } from "@modelcontextprotocol/server";
import type { Core } from "../core.ts";
import type { Caller } from "../feed/caller.ts";
import type { ClientKind } from "../feed/client-profiles.ts";
import { isRecord, parseJson } from "../runtime/json.ts";

/** What a poll, a stream and the wait tool read events with. */
export type ReadParts = Pick<Core, "feed" | "access" | "history" | "watchList" | "followers" | "logger">;
/** What serves the `events/…` methods. */
export type EventParts = ReadParts & Pick<Core, "settings" | "accounts" | "registrar" | "subscriptions">;
/** What serves the greeting and the `tools/…` methods. */
export type ToolParts = EventParts & Pick<Core, "members" | "catalog" | "toolbox" | "approvals">;

export interface Call {
  caller: Caller;
  client: ClientKind;
  params: unknown;
}

/** The `_meta` of a request. Nothing in it is trusted beyond choosing a profile. */
interface Envelope {
  [CLIENT_CAPABILITIES_META_KEY]?: { extensions?: Record<string, unknown> };
  [CLIENT_INFO_META_KEY]?: { name?: unknown };
}

export function clientKindOf(meta: unknown, request: Request | undefined): ClientKind {
  const envelope = meta as Envelope | undefined;
  if (envelope?.[CLIENT_CAPABILITIES_META_KEY]?.extensions?.[EVENTS_EXTENSION_ID]) return "declaring";
  const names = [envelope?.[CLIENT_INFO_META_KEY]?.name, request?.headers.get("user-agent")];
  const isChatGpt = names.some((name) => typeof name === "string" && name.startsWith("openai-mcp"));
  return isChatGpt ? "chatgpt" : "other";
}

/**
 * Many clients write `null` for a parameter that they leave out, so this removes those from a request's params, and
 * opens `arguments` that came as JSON in a string. What is inside them is left as it is: there, null may be meant.
 */
export function tidyParams(params: unknown): void {
  if (!isRecord(params)) return;
  if (typeof params.arguments === "string")
    params.arguments = parseJson(params.arguments) ?? params.arguments;
  for (const name in params) if (params[name] === null) delete params[name];
}
