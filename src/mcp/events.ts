import {
  type DeliveryStatus,
  ListEventsRequestParamsSchema,
  PollEventsRequestParamsSchema,
  SubscribeEventsRequestParamsSchema,
  UnsubscribeEventsRequestParamsSchema,
} from "@modelcontextprotocol/core/ext/events";
import { z } from "zod";
import { CLIENT_PROFILES } from "../feed/client-profiles.ts";
import { toOccurrence } from "../feed/event.ts";
import type { ReadPage } from "../feed/feed.ts";
import { gather, PATIENCE_MS } from "../feed/gather.ts";
import { invalidParams, type NotLinked, parseParams, Refusal } from "../feed/refusal.ts";
import { argumentsSchema } from "../feed/watch.ts";
import { isoTime, isoTimeOrNull, SECOND } from "../runtime/clock.ts";
import { payloadSchemaOf } from "../source/catalog.ts";
import type { Subscription } from "../webhooks/subscriptions/subscription.ts";
import type { Call, EventParts } from "./call.ts";

export const DEFAULT_POLL_EVENTS = 100;
const MAX_POLL_EVENTS = 1000;

type Method = (parts: EventParts, call: Call) => Promise<Record<string, unknown>>;

/** The events methods that have one answer. `events/stream` is in stream.ts. */
export const EVENT_METHODS = new Map<string, Method>([
  ["events/list", list],
  ["events/poll", poll],
  ["events/subscribe", subscribe],
  ["events/unsubscribe", unsubscribe],
]);

// A lease is clamped, never refused.
const SubscribeParamsSchema = SubscribeEventsRequestParamsSchema.extend({ ttlMs: z.number().nullish() });
const OtherModeSchema = z.object({ delivery: z.object({ mode: z.enum(["push", "poll"]) }) });

async function list({ feed }: EventParts, { caller, params }: Call): ReturnType<Method> {
  if (parseParams(ListEventsRequestParamsSchema, params).cursor)
    throw invalidParams("cursor", "the list has one page");
  const { events } = await feed.offer(caller);
  return {
    events: events.map((kind) => ({
      name: kind.name,
      description: kind.description,
      delivery: ["poll", "push", "webhook"],
      inputSchema: argumentsSchema(kind),
      payloadSchema: payloadSchemaOf(kind),
    })),
    // The list differs by caller, and changes with their access.
    ttlMs: 0,
    cacheScope: "private",
  };
}

async function poll(parts: EventParts, { caller, params }: Call): ReturnType<Method> {
  const { feed, access, history, watchList, followers, settings } = parts;
  const request = parseParams(PollEventsRequestParamsSchema, params);
  const check = access.newCheck();
  const watch = await feed.open(check, caller, request, { starting: request.cursor == null });
  const { after, truncated, at } = feed.startOf(caller, watch, request);
  watchList.note(caller, watch, "poll", after);
  const limit = Math.min(request.maxEvents ?? DEFAULT_POLL_EVENTS, MAX_POLL_EVENTS);
  const [page] = await gather(parts, {
    check,
    caller,
    places: [{ watch, after }],
    limit,
    patienceMs: PATIENCE_MS,
  });
  const { events, through, hasMore } = page as ReadPage;
  // The host may have taken a while, and the person has been told that nothing more is sent.
  if (events.length > 0) followers.confirm(caller, watch);
  watchList.noteSent(caller, watch, events);
  return {
    events: events.map((event) => toOccurrence(watch.kind, event)),
    cursor: history.cursorAt(through, at),
    hasMore,
    nextPollMs: settings.sweepSeconds * SECOND,
    truncated: truncated || page?.truncated === true,
  };
}

async function subscribe(parts: EventParts, { caller, client, params }: Call): ReturnType<Method> {
  const { registrar, accounts } = parts;
  const mode = OtherModeSchema.safeParse(params).data?.delivery.mode;
  if (mode) {
    const message = `events/subscribe is for webhooks. For "${mode}", call events/${mode === "push" ? "stream" : mode}.`;
    throw new Refusal("unsupported", message, { feature: "deliveryMode", value: mode });
  }
  const request = parseParams(SubscribeParamsSchema, params);
  const subscribed = await registrar.subscribe(caller, client, request);
  const { subscription, cursor, truncated, isRefresh, throttledMs } = subscribed;
  const unlinked =
    subscription.watch.kind.confirmedBy &&
    accounts.problemOf(caller.subject as string, { since: caller.since ?? "" });
  return {
    id: subscription.id,
    refreshBefore: isoTime(subscription.expiresAt),
    cursor,
    truncated,
    ...((isRefresh || unlinked) && { deliveryStatus: deliveryStatusOf(subscription, throttledMs, unlinked) }),
  };
}

async function unsubscribe({ registrar }: EventParts, { caller, client, params }: Call): ReturnType<Method> {
  const existed = registrar.unsubscribe(caller, parseParams(UnsubscribeEventsRequestParamsSchema, params));
  if (existed || !CLIENT_PROFILES[client].strictUnsubscribe) return {};
  throw new Refusal("notFound", "There is no such subscription", { kind: "subscription" });
}

function deliveryStatusOf(
  { lastDeliveryAt, lastError, failedSince }: Subscription,
  throttledMs: number,
  unlinked: NotLinked | undefined,
): DeliveryStatus {
  return {
    // A failing receiver suspends nothing, since each event keeps its own schedule. Only a missing token does.
    active: !unlinked,
    ...(unlinked && { reason: unlinked.reason, message: unlinked.message }),
    lastDeliveryAt: isoTimeOrNull(lastDeliveryAt),
    lastError,
    ...(failedSince !== null && { failedSince: isoTime(failedSince) }),
    ...(throttledMs > 0 && { throttled: true, retryAfterMs: Math.ceil(throttledMs) }),
  };
}
