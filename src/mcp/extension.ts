import { EVENTS_EXTENSION_ID } from "@modelcontextprotocol/core/ext/events";
import {
  INTERNAL_ERROR,
  ProtocolError,
  readRequestBody,
  type ServerCapabilities,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { type HostCallerParts, hostCaller } from "../auth/host-identity.ts";
import type { EventsExtension, Identify } from "../embedding.ts";
import { CLIENT_PROFILES } from "../feed/client-profiles.ts";
import { Refusal } from "../feed/refusal.ts";
import { type Call, clientKindOf, type EventParts, tidyParams } from "./call.ts";
import { notingOutage, protocolError } from "./errors.ts";
import { EVENT_METHODS } from "./events.ts";
import { encodeHeader } from "./headers.ts";
import { openStream, STREAM_METHOD, streamMeta } from "./stream.ts";

/**
 * The SDK buffers whatever a stream's reader has not taken, and does not say how much. So a stream closes
 * once it has carried this much, and its client comes back with its cursor.
 */
const STREAM_CHARACTERS = 1_000_000;

type Parts = EventParts & HostCallerParts;
type Method = typeof stream;

/** `currentParts` gives nothing while another server has the data folder. */
export function createExtension(
  currentParts: () => Parts | undefined,
  identify: Identify<ServerContext>,
): EventsExtension {
  async function serve(method: Method, params: unknown, context: ServerContext): ReturnType<Method> {
    const client = clientKindOf(context.mcpReq.envelope, context.http?.req);
    const parts = currentParts();
    if (!parts) throw new ProtocolError(INTERNAL_ERROR, "Events are starting. Try again.");
    try {
      const finding = hostCaller(parts, () => identify(context));
      const caller = await notingOutage(parts.subscriptions, finding);
      if (!caller) throw new Refusal("forbidden", "Events need a signed-in caller");
      tidyParams(params);
      return await method(parts, { caller, client, params: params ?? {} }, context);
    } catch (error) {
      throw protocolError(error, client, parts.logger);
    }
  }

  const schemas = { params: z.looseObject({}).optional() };
  return {
    id: EVENTS_EXTENSION_ID,
    setup(server) {
      server.capability({});
      server.mcp.server.registerCapabilities({ events: {} } as ServerCapabilities);
      for (const [name, method] of [...EVENT_METHODS, [STREAM_METHOD, stream] as const])
        server.setRequestHandler(name, schemas, (params, context) => serve(method, params, context));
    },
    prepare: withNameHeader,
  };
}

async function stream(parts: Parts, call: Call, { mcpReq }: ServerContext): Promise<Record<string, unknown>> {
  const over = new AbortController();
  const signal = AbortSignal.any([mcpReq.signal, over.signal]);
  let characters = 0;
  try {
    for await (const notifications of await openStream(parts, call, mcpReq.id, signal)) {
      for (const notification of notifications) await mcpReq.notify(notification);
      characters += JSON.stringify(notifications).length;
      if (characters > STREAM_CHARACTERS) break;
    }
    return { _meta: streamMeta(mcpReq.id) };
  } finally {
    over.abort();
  }
}

async function withNameHeader(request: Request): Promise<Request> {
  if (request.headers.has("mcp-name") || !request.headers.get("mcp-method")?.startsWith("events/"))
    return request;
  const body = await readRequestBody(request.clone());
  try {
    const { name, _meta } = JSON.parse(body.tooLarge ? "" : body.text).params;
    if (CLIENT_PROFILES[clientKindOf(_meta, request)].requiresNameHeader) return request;
    const { url, method, signal } = request;
    const headers = new Headers(request.headers);
    headers.set("mcp-name", encodeHeader(name));
    return new Request(url, { method, headers, body: await request.text(), signal });
  } catch {
    // It has no name to mirror. If that is a fault, the SDK says so.
    return request;
  }
}
