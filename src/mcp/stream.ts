import { StreamEventsRequestParamsSchema } from "@modelcontextprotocol/core/ext/events";
import { type RequestId, SUBSCRIPTION_ID_META_KEY } from "@modelcontextprotocol/server";
import { type LoggedEvent, type Occurrence, toOccurrence } from "../feed/event.ts";
import type { Update } from "../feed/followers.ts";
import { parseParams, Refusal } from "../feed/refusal.ts";
import { SECOND } from "../runtime/clock.ts";
import type { Call, ReadParts } from "./call.ts";
import { errorOnWire } from "./errors.ts";

export const STREAM_METHOD = "events/stream";

const DEFAULT_HEARTBEAT_MS = 30 * SECOND;
const MIN_HEARTBEAT_MS = 250;
/** Proxies commonly close a connection that has been silent for a minute. */
const MAX_HEARTBEAT_MS = 55 * SECOND;

/** Made once for all the streams that get the same object. */
const streamed = new WeakMap<LoggedEvent, Occurrence & { cursor: string }>();

interface Notification {
  method: string;
  params: Record<string, unknown>;
}

/** Notifications in bursts. An empty one keeps the connection alive. */
export type Bursts = AsyncGenerator<Notification[]>;

/** What every message of a stream carries, so that a client with several can tell them apart. */
export function streamMeta(id: RequestId): object {
  return { [SUBSCRIPTION_ID_META_KEY]: id };
}

/**
 * `events/stream`, as bursts of notifications. A bad request rejects here, before any stream exists. The stream holds one of its
 * connection's places until `signal` aborts, which the caller must see to however the stream ends.
 */
export async function openStream(
  parts: ReadParts,
  { caller, client, params }: Call,
  id: RequestId,
  signal: AbortSignal,
): Promise<Bursts> {
  const { feed, access, history, watchList, followers, logger } = parts;
  const request = parseParams(StreamEventsRequestParamsSchema, params);
  const watch = await feed.open(access.newCheck(), caller, request, { starting: request.cursor == null });
  const start = feed.startOf(caller, watch, request);
  const { heartbeatMs: askedMs = DEFAULT_HEARTBEAT_MS } = request;
  const heartbeatMs = Math.min(Math.max(askedMs, MIN_HEARTBEAT_MS), MAX_HEARTBEAT_MS);
  watchList.note(caller, watch, "stream", start.after);
  followers.reserve(caller, signal);

  const _meta = streamMeta(id);
  const notice = (type: string, fields: object): Notification => ({
    method: `notifications/events/${type}`,
    params: { ...fields, _meta },
  });
  const active = (after: number, truncated: boolean): Notification =>
    notice("active", { cursor: history.cursorAt(after), truncated, heartbeatMs });

  function noticeOfEvent(event: LoggedEvent): Notification {
    const known = streamed.get(event) ?? {
      ...toOccurrence(watch.kind, event),
      cursor: history.cursorAt(event.seq),
    };
    streamed.set(event, known);
    // Spelled out, since spreading took a fifth of the time with many streams.
    const { eventId, name, timestamp, data, cursor } = known;
    return {
      method: "notifications/events/event",
      params: { eventId, name, timestamp, data, cursor, _meta },
    };
  }

  function noticesOf(update: Update): Notification[] {
    switch (update.type) {
      case "events":
        return update.events.map(noticeOfEvent);
      case "quiet":
        return [notice("heartbeat", { cursor: history.cursorAt(update.after) })];
      case "gap":
        return [active(update.after, true)];
      case "unanswered":
        return [notice("error", { error: errorOnWire(update.error, client, logger) })];
    }
  }

  async function* notifications(): Bursts {
    yield [active(start.after, start.truncated)];
    try {
      for await (const update of followers.follow({ caller, watch, start, quietMs: heartbeatMs, signal })) {
        watchList.note(caller, watch, "stream", start.after);
        if (update.type === "events") watchList.noteSent(caller, watch, update.events);
        yield noticesOf(update);
      }
    } catch (error) {
      // After a failure of ours the stream just closes, and the client comes back with its cursor.
      const type = error instanceof Refusal ? "terminated" : "error";
      yield [notice(type, { error: errorOnWire(error, client, logger) })];
    }
  }
  return notifications();
}
