import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { json } from "node:stream/consumers";
import type { Dice } from "./dice.ts";
import {
  type Arrival,
  type Event,
  factOf,
  type History,
  isWitness,
  labelOf,
  now,
  type Span,
} from "./history.ts";

type Body = Event & { type?: string; challenge?: string; cursor?: string };
type Reply = number | "hang" | "reset";

const REPLIES: Reply[] = [...Array(14).fill(200), 500, 503, 404, "reset", "hang", 410, 429];
/** One event in this many fails at every attempt, and so has to be given up. */
const DOOMED = 12;

/** Every subscription's receiver. A witness's always answers; the others fail, hang, reset and ask to wait. */
export async function startReceiver(history: History, dice: Dice, onWitnessed: (event: Event) => void) {
  const answeredOn = new WeakSet<Socket>();
  const tries = new Map<string, number>();

  function replyTo(delivery: string): Reply {
    const attempt = (tries.get(delivery) ?? 0) + 1;
    tries.set(delivery, attempt);
    const own = dice.for(delivery);
    return own.below(DOOMED) === 0 ? 500 : own.for(String(attempt)).pick(REPLIES);
  }

  function receive({ url, headers, socket }: IncomingMessage, body: Body, response: ServerResponse): void {
    const isKeptAlive = answeredOn.has(socket);
    answeredOn.add(socket);
    const follower = history.followers.find((candidate) => `/${labelOf(candidate)}` === url);
    if (!follower) throw new Error(`Nobody subscribed at ${url}`);
    const { run, ...span }: Span & { run: number } = JSON.parse(String(headers["x-chaos-stamp"]));
    if (body.cursor)
      follower.marks.push({
        cursor: body.cursor,
        since: 0,
        at: span.at,
        carrier: body.eventId,
        isGap: body.type === "gap",
      });
    if (body.type === "terminated") follower.endedAt ??= span.at;
    if (body.type) return void response.end(body.challenge);

    const webhook: Arrival["webhook"] = { id: String(headers["webhook-id"]), run };
    const arrival: Arrival = { ...span, event: body, webhook };
    follower.arrivals.push(arrival);
    if (isWitness(follower)) onWitnessed(body);
    const reply = isWitness(follower) ? 200 : replyTo(`${url} ${factOf(body)}`);
    if (reply === 200 || reply === 410) arrival.settledAt = now();
    if (reply === 429) webhook.excuse = "throttled";
    if (reply === "reset" && isKeptAlive) webhook.excuse = "stale";
    if (reply === "reset") socket.resetAndDestroy();
    else if (reply !== "hang") response.writeHead(reply, reply === 429 ? { "retry-after": "1" } : {}).end();
  }

  // It never closes an idle connection, which could cost an attempt that it does not see.
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (body) receive(request, body as Body, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    stop: () => server.close().closeAllConnections(),
  };
}
