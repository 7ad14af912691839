import { StreamEventsRequestParamsSchema } from "@modelcontextprotocol/core/ext/events";
import { type RequestId, SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import type { Core } from "../core.ts";
import { toOccurrence } from "../feed/event.ts";
import { parseParams, Refusal } from "../feed/refusal.ts";
import { SECOND } from "../runtime/clock.ts";
import { errorOnWire } from "./errors.ts";
import type { Call } from "./events.ts";

export const STREAM_METHOD = "events/stream";

const DEFAULT_HEARTBEAT_MS = 30 * SECOND;
const MIN_HEARTBEAT_MS = 250;
/** Proxies commonly close a connection that has been silent for a minute. */
const MAX_HEARTBEAT_MS = 55 * SECOND;

export interface Notification {
  method: string;
  params: Record<string, unknown>;
}

/** What every message of a stream carries, so that a client with several can tell them apart. */
export function streamMeta(id: RequestId): object {
  return { [SUBSCRIPTION_ID_META_KEY]: id };
}

/**
 * `events/stream`. A bad request rejects here, before any stream exists. The stream holds one of its
 * connection's places until `signal` aborts, which the caller must see to however the stream ends.
 */
export async function openStream(
  core: Core,
  call: Call,
  id: RequestId,
  signal: AbortSignal,
): Promise<AsyncGenerator<Notification>> {
  const { feed, access, history, followers, logger } = core;
  const { caller, client } = call;
  const request = parseParams(StreamEventsRequestParamsSchema, call.params);
  const watch = await feed.open(access.inquire(), caller, request, { starting: request.cursor == null });
  const { after, truncated } = feed.startOf(caller, watch, request);
  const heartbeatMs = Math.min(
    Math.max(request.heartbeatMs ?? DEFAULT_HEARTBEAT_MS, MIN_HEARTBEAT_MS),
    MAX_HEARTBEAT_MS,
  );
  followers.reserve(caller, signal);

  const notice = (type: string, params: object): Notification => ({
    method: `notifications/events/${type}`,
    params: { ...params, _meta: streamMeta(id) },
  });

  async function* notifications(): AsyncGenerator<Notification> {
    yield notice("active", { cursor: history.cursorAt(after), truncated, heartbeatMs });
    try {
      for await (const update of followers.follow({ caller, watch, after, quietMs: heartbeatMs, signal })) {
        if (update.type === "unanswered") {
          yield notice("error", { error: errorOnWire(update.error, client, logger) });
          continue;
        }
        const cursor = history.cursorAt(update.after);
        if (update.type === "event")
          yield notice("event", { ...toOccurrence(watch.kind, update.event), cursor });
        else if (update.type === "gap") yield notice("active", { cursor, truncated: true, heartbeatMs });
        else yield notice("heartbeat", { cursor });
      }
    } catch (error) {
      // After a failure of ours the stream just closes, and the client comes back with its cursor.
      yield notice(error instanceof Refusal ? "terminated" : "error", {
        error: errorOnWire(error, client, logger),
      });
    }
  }
  return notifications();
}
