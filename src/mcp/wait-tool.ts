import { z } from "zod";
import type { Core } from "../core.ts";
import type { Caller } from "../feed/caller.ts";
import { type LoggedEvent, toOccurrence } from "../feed/event.ts";
import { PATIENCE_MS } from "../feed/feed.ts";
import { parseParams } from "../feed/refusal.ts";
import { argumentsSchema } from "../feed/watch.ts";
import { SECOND } from "../runtime/clock.ts";
import type { EventKind } from "../source/catalog.ts";
import { DEFAULT_POLL_EVENTS } from "./events.ts";

/** Clients commonly give up on a tool call after a minute. */
const MAX_WAIT_SECONDS = 50;

export const waitInputSchema = z.strictObject({
  event: z.string().describe("The name of the event"),
  arguments: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Narrows the events, as listed for each one"),
  cursor: z.string().describe("The cursor from the last call. Leave it out to start from now").nullish(),
  waitSeconds: z
    .number()
    .min(0)
    .default(25)
    .describe(`How long to wait for an event, at most ${MAX_WAIT_SECONDS}`),
});

export const waitResultSchema = z.object({
  events: z.array(
    z.object({
      eventId: z.string(),
      name: z.string(),
      timestamp: z.string(),
      data: z.record(z.string(), z.unknown()),
    }),
  ),
  cursor: z.string().describe("Pass this to the next call, and nothing is missed in between"),
  hasMore: z.boolean(),
  truncated: z.boolean().describe("Whether events may have been skipped, because the cursor was too old"),
});

export function describeWaitTool(kinds: EventKind[]): string {
  const lines = kinds.map((kind) => {
    const names = Object.keys(argumentsSchema(kind).properties ?? {});
    return `- ${kind.name}: ${kind.description}${names.length > 0 ? ` (arguments: ${names.join(", ")})` : ""}`;
  });
  return [
    "Waits until something happens, and returns the events since the cursor. For clients that cannot subscribe.",
    ...lines,
  ].join("\n");
}

/** A poll that, finding nothing, follows the feed until there is something or the wait is over. */
export async function runWaitTool(
  core: Core,
  caller: Caller,
  args: unknown,
  cancelled: AbortSignal,
): Promise<z.output<typeof waitResultSchema>> {
  const { feed, access, history, watchList, followers } = core;
  const { event: name, cursor, waitSeconds, ...request } = parseParams(waitInputSchema, args, "arguments");
  const watch = await feed.open(
    access.newCheck(),
    caller,
    { ...request, name },
    { starting: cursor == null },
  );
  const start = feed.startOf(caller, watch, { cursor });
  let { after, truncated } = start;
  watchList.note(caller, watch, "wait");

  let patienceMs = PATIENCE_MS;
  const finished = new AbortController();
  const signal = AbortSignal.any([cancelled, finished.signal]);
  const quietMs = truncated ? 0 : Math.min(waitSeconds, MAX_WAIT_SECONDS) * SECOND;
  try {
    followers.reserve(caller, finished.signal);
    const { value: update } = await followers.follow({ caller, watch, start, quietMs, signal }).next();
    if (update?.type === "unanswered") throw update.error;
    if (update) after = update.type === "events" ? (update.events[0] as LoggedEvent).seq - 1 : update.after;
    truncated ||= update?.type === "gap";
    if (update?.type !== "events") patienceMs = update ? patienceMs - quietMs : 0;
  } finally {
    finished.abort();
  }

  const page = await feed.read(access.newCheck(), caller, watch, {
    after,
    limit: DEFAULT_POLL_EVENTS,
    patienceMs,
  });
  const { events, through, hasMore } = page;
  followers.confirm(caller, watch);
  return {
    events: events.map((event) => toOccurrence(watch.kind, event)),
    cursor: history.cursorAt(through),
    hasMore,
    truncated: truncated || page.truncated === true,
  };
}
