import { z } from "zod";
import type { Caller } from "../feed/caller.ts";
import type { Start } from "../feed/cursor.ts";
import { cursorOf, joinCursors } from "../feed/cursor-list.ts";
import { type LoggedEvent, toOccurrence } from "../feed/event.ts";
import type { ReadPage } from "../feed/feed.ts";
import type { Update } from "../feed/followers.ts";
import { gather, PATIENCE_MS } from "../feed/gather.ts";
import { argumentNames, EXCEPT_ARGUMENT, TEXT_ARGUMENT, type Watch } from "../feed/watch.ts";
import { SECOND } from "../runtime/clock.ts";
import { isRecord, parseJson } from "../runtime/json.ts";
import type { EventKind } from "../source/catalog.ts";
import type { ReadParts } from "./call.ts";
import { DEFAULT_POLL_EVENTS } from "./events.ts";

/** Clients commonly give up on a tool call after a minute. */
const MAX_WAIT_SECONDS = 50;

type Arguments = Record<string, unknown>;
type Request = z.output<typeof waitInputSchema>;

export const waitInputSchema = z.strictObject({
  // Some clients send a list as JSON in a string, and no name has a bracket.
  event: z.preprocess(
    (given) => (typeof given === "string" && given.startsWith("[") && parseJson(given)) || given,
    z.union([z.string(), z.array(z.string()).min(1)]),
  ),
  arguments: z.looseObject({}).optional(),
  cursor: z.string().optional().describe("From the last call. Without it, starts now"),
  waitSeconds: z.number().min(0).default(25).describe(`At most ${MAX_WAIT_SECONDS}`),
});

export const waitResultSchema = z.object({
  events: z.array(z.looseObject({})),
  cursor: z.string(),
  hasMore: z.boolean(),
  truncated: z.boolean().describe("Events may have been missed"),
});

export function describeWaitTool(kinds: EventKind[]): string {
  const names = kinds.map(argumentNames);
  const common = (names[0] ?? []).filter((name) => names.every((own) => own.includes(name)));
  const lines = kinds.map(({ name, description }, i) => {
    const own = (names[i] ?? []).filter((argument) => !common.includes(argument));
    return `- ${name}: ${description}${own.length > 0 ? ` (${own.join(", ")})` : ""}`;
  });
  return [
    "Returns the events since the cursor, or waits for one.",
    `Arguments of all: ${common.join(", ")}. text is words to find; except holds filters, negated.`,
    ...lines,
  ].join("\n");
}

/** A poll of one or more event types that, finding nothing, follows them until there is something or the wait is over. */
export async function runWaitTool(
  parts: ReadParts,
  caller: Caller,
  request: Request,
  cancelled: AbortSignal,
): Promise<z.output<typeof waitResultSchema>> {
  const { feed, access, history, watchList, followers } = parts;
  const starts = (await openWatches(parts, caller, request)).map((watch) => {
    const cursor = request.cursor && cursorOf(request.cursor, watch.kind.name);
    return { watch, start: feed.startOf(caller, watch, { cursor }) };
  });
  for (const { watch, start } of starts) watchList.note(caller, watch, "wait", start.after);
  const hasGap = starts.some(({ start }) => start.truncated);
  const quietMs = hasGap ? 0 : Math.min(request.waitSeconds, MAX_WAIT_SECONDS) * SECOND;
  const { watch: woken, update } = await firstUpdate(parts, caller, starts, quietMs, cancelled);

  // A discard may have come during the wait, and the other types have not been told of it.
  const places = starts.map(({ watch, start }) => ({
    watch,
    ...feed.resume(watch, watch === woken && update ? startAfter(start, update) : start),
  }));
  const patienceMs = update?.type === "events" ? PATIENCE_MS : update ? PATIENCE_MS - quietMs : 0;
  const limit = Math.ceil(DEFAULT_POLL_EVENTS / places.length);
  const pages = await gather(parts, { check: access.newCheck(), caller, places, limit, patienceMs });
  const reads = places.map(({ watch }, i) => ({ watch, ...(pages[i] as ReadPage) }));
  for (const { watch } of reads) followers.confirm(caller, watch);
  for (const { watch, events } of reads) watchList.noteSent(caller, watch, events);
  return {
    events: reads
      .flatMap(({ watch, events }) => events.map((event) => ({ kind: watch.kind, event })))
      .sort((a, b) => a.event.seq - b.event.seq)
      .map(({ kind, event }) => ({ ...toOccurrence(kind, event) })),
    cursor: joinCursors(
      history,
      new Map(reads.map(({ watch, through }) => [watch.kind.name, through])),
      Math.max(...places.map(({ at = 0 }) => at)),
    ),
    hasMore: reads.some(({ hasMore }) => hasMore),
    truncated: [...places, ...reads].some(({ truncated }) => truncated),
  };
}

async function openWatches({ feed, access }: ReadParts, caller: Caller, request: Request): Promise<Watch[]> {
  const check = access.newCheck();
  // Every name comes before any argument, so that no error tells of a type that is not offered.
  const kinds: EventKind[] = [];
  for (const name of new Set([request.event].flat()))
    kinds.push((await feed.watchOf(check, caller, { name }, { starting: false })).kind);
  const starting = request.cursor === undefined;
  const requests = kinds.map((kind) => ({ name: kind.name, arguments: argumentsFor(kind, kinds, request) }));
  return Promise.all(requests.map((one) => feed.open(check, caller, one, { starting })));
}

/** An argument applies to the types that take it. One that none takes is left in, to be refused. */
function argumentsFor(kind: EventKind, kinds: EventKind[], { arguments: given = {} }: Request): Arguments {
  const share = (all: Arguments, namesOf: (one: EventKind) => readonly string[]): Arguments => {
    const [own, anyones] = [namesOf(kind), kinds.flatMap(namesOf)];
    return Object.fromEntries(
      Object.entries(all).filter(([name]) => own.includes(name) || !anyones.includes(name)),
    );
  };
  const own = share(given, (one) =>
    argumentNames(one).filter(
      (name) => name !== TEXT_ARGUMENT || one.textFields.length > 0 || one.filters.includes(name),
    ),
  );
  const except = own[EXCEPT_ARGUMENT];
  return isRecord(except) ? { ...own, [EXCEPT_ARGUMENT]: share(except, ({ filters }) => filters) } : own;
}

/** Follows every watch, in one of the connection's places, until one has something to say. */
async function firstUpdate(
  { followers }: ReadParts,
  caller: Caller,
  starts: { watch: Watch; start: Start }[],
  quietMs: number,
  cancelled: AbortSignal,
): Promise<{ watch: Watch; update: Update | undefined }> {
  const finished = new AbortController();
  const signal = AbortSignal.any([cancelled, finished.signal]);
  try {
    followers.reserve(caller, finished.signal);
    return await Promise.race(
      starts.map(async ({ watch, start }) => {
        const { value: update } = await followers.follow({ caller, watch, start, quietMs, signal }).next();
        // One type that gets no answer must not keep back the others' events.
        if (update?.type === "unanswered" && starts.length === 1) throw update.error;
        return { watch, update };
      }),
    );
  } finally {
    finished.abort();
  }
}

function startAfter(start: Start, update: Update): Start {
  if (update.type === "unanswered") return start;
  const after = update.type === "events" ? (update.events[0] as LoggedEvent).seq - 1 : update.after;
  return { after, truncated: start.truncated || update.type === "gap" };
}
