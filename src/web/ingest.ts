import { type H3Event, HTTPError } from "h3";
import { z } from "zod";
import type { Connections } from "../auth/connections.ts";
import { requireKey } from "../auth/keys.ts";
import { MAX_ID_LENGTH, type PushedEvent, type Pusher } from "../detect/record/push.ts";
import { firstIssue } from "../feed/refusal.ts";
import type { Admission } from "../runtime/admission.ts";
import { InvalidEvent, messageOf } from "../runtime/errors.ts";
import { readJson } from "../runtime/json-body.ts";
import type { Logger } from "../runtime/logger.ts";

const MAX_BATCH = 5000;
export const BODY_LIMITS = { bytes: 16 * 1024 * 1024, values: 100 * MAX_BATCH };

const itemSchema = z.strictObject({
  name: z.string().max(128),
  id: z.union([z.string().min(1).max(MAX_ID_LENGTH), z.int().transform(String)], {
    error: "needs an id of your own, of at most 256 characters, so that sending it again is safe",
  }),
  data: z.record(z.string(), z.unknown()).default({}),
});

type Parts = { connections: Connections; admission: Admission; pusher: Pusher; logger: Logger };

/** `POST /ingest`: one event or a list. 202 means that all of them are on disk. */
export async function ingest(parts: Parts, event: H3Event): Promise<Response> {
  const permit = parts.admission.admit(senderOf(parts, event.req), event);
  try {
    return await store(parts, [await readJson(event, BODY_LIMITS, permit)].flat());
  } finally {
    permit.release();
  }
}

function senderOf({ connections, admission }: Parts, request: Request): string {
  try {
    return requireKey(connections, request, "ingest").id;
  } catch (error) {
    admission.noteStranger(request, "Bearer");
    throw error;
  }
}

async function store({ pusher, logger }: Parts, items: unknown[]): Promise<Response> {
  if (items.length > MAX_BATCH)
    throw new HTTPError({ status: 413, message: `A batch holds at most ${MAX_BATCH} events` });
  try {
    return Response.json(await pusher.push(items.map(parseItem)), { status: 202 });
  } catch (error) {
    if (!(error instanceof InvalidEvent)) throw notStored(logger, error);
    const { message, index, field } = error;
    throw new HTTPError({ status: 400, message, body: { index, field } });
  }
}

export function notStored(logger: Logger, error: unknown): HTTPError {
  logger.error({ error: messageOf(error) }, "cannot store pushed events");
  return new HTTPError({
    status: 503,
    message: "Nothing was stored. Send it again.",
    headers: { "retry-after": "1" },
  });
}

function parseItem(item: unknown, index: number): PushedEvent {
  const parsed = itemSchema.safeParse(item);
  if (parsed.success) return parsed.data;
  const [field, problem] = firstIssue(parsed.error);
  throw new InvalidEvent(index, field || "the event", problem);
}
