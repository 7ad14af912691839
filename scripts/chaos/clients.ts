import { EventSourceParserStream } from "eventsource-parser/stream";
import { mcpClient } from "../../test/support/client.ts";
import { newSecret } from "../../test/support/receiver.ts";
import type { Dice } from "./dice.ts";
import { type Event, type Follower, factOf, type History, labelOf, now, Timeline } from "./history.ts";
import { OPENED, PUSHED, TEAMS } from "./host.ts";
import type { Server } from "./server.ts";

/** Only its path is used. */
const ORIGIN = "http://127.0.0.1";
const INTERNAL_ERROR = -32603;
const NOT_LINKED = "account_not_linked";

export function clientOf(server: Server, key: string) {
  return mcpClient(`${ORIGIN}/mcp`, key, { kind: "declaring", fetch: server.fetch });
}

/** A client that keeps one follower going. Each turn is one request, which may fail. */
export class Agent {
  readonly #secret = newSecret();
  #turnsToSleep = 0;

  constructor(
    readonly follower: Follower,
    private readonly client: ReturnType<typeof clientOf>,
    private readonly parts: { history: History; origin: string },
    /** A poller that has caught up lets so many turns pass. */
    private sleepTurns = 0,
  ) {}

  async begin(): Promise<void> {
    await (this.follower.mode === "webhook" ? this.#subscribe() : this.#poll());
  }

  async turn(): Promise<void> {
    const { mode, endedAt } = this.follower;
    if (endedAt !== undefined || this.#turnsToSleep-- > 0) return;
    const request = mode === "webhook" ? this.#subscribe() : mode === "poll" ? this.#poll() : this.#stream();
    await request.catch((error) => this.#refused(error));
  }

  stayAwake(): void {
    this.sleepTurns = 0;
    this.#turnsToSleep = 0;
  }

  get cursor(): string | undefined {
    return this.follower.marks.at(-1)?.cursor;
  }

  /** Scopes are asked afresh for each request. The app's yes stands for a second, however long a request has been open. */
  get #isAppDecided(): boolean {
    return this.follower.name === OPENED;
  }

  get #watch() {
    const { name, priority } = this.follower;
    return { name, arguments: { priority } };
  }

  async #subscribe(): Promise<void> {
    const { marks, unlinkedAt } = this.follower;
    const url = `${this.parts.origin}/${labelOf(this.follower)}`;
    const delivery = { mode: "webhook", url, secret: this.#secret };
    const result = await this.client.call("events/subscribe", { ...this.#watch, delivery });
    if (result.deliveryStatus?.reason === NOT_LINKED) unlinkedAt.push(now());
    if (marks.length > 0 && !result.deliveryStatus) this.#surprise("its subscription had been forgotten");
    this.#take([], result, 0);
  }

  async #poll(): Promise<void> {
    const askedAt = now();
    const request = { ...this.#watch, cursor: this.cursor ?? null, maxEvents: 20 };
    const response = await this.client.send("events/poll", request);
    const { result, error } = await response.json();
    if (error) throw error;
    const stamp = JSON.parse(response.headers.get("x-chaos-stamp"));
    this.#take(result.events, result, this.#isAppDecided ? stamp.since : askedAt);
    if (!result.hasMore) this.#turnsToSleep = this.sleepTurns;
  }

  async #stream(): Promise<void> {
    const openedAt = now();
    const request = { ...this.#watch, cursor: this.cursor, heartbeatMs: 500 };
    const response = await this.client.send("events/stream", request);
    if (response.headers.get("content-type") !== "text/event-stream") throw (await response.json()).error;
    let quietSince = openedAt;
    for await (const frame of response.body
      .pipeThrough(new TextDecoderStream())
      .pipeThrough(new EventSourceParserStream())) {
      const { method, params } = JSON.parse(frame.data);
      const stamp = JSON.parse(frame.id);
      const since = this.#isAppDecided ? stamp.since : Math.max(openedAt, stamp.since);
      if (params?.error) this.#refused(params.error);
      if (!params?.cursor) continue;
      if (method.endsWith("/event"))
        this.follower.arrivals.push({ event: params, since, at: stamp.at, settledAt: stamp.at });
      this.#take([], params, quietSince);
      quietSince = since;
    }
  }

  #take(
    events: Event[],
    { cursor, truncated }: { cursor: string; truncated?: boolean },
    since: number,
  ): void {
    const at = now();
    for (const event of events) this.follower.arrivals.push({ event, since, at, settledAt: at });
    this.follower.marks.push({ cursor, since, at, truncated });
  }

  // A broken connection, a server that is stopping and "try again" are all fair while a fault lasts.
  #refused({
    code,
    message,
    data,
  }: {
    code?: unknown;
    message?: string;
    data?: { reason?: string };
  } = {}): void {
    if (data?.reason === "not_a_member") this.follower.endedAt ??= now();
    else if (data?.reason === NOT_LINKED) this.follower.unlinkedAt.push(now());
    else if (typeof code === "number" && code !== INTERNAL_ERROR) this.#surprise(`${code} ${message}`);
  }

  #surprise(text: string): void {
    this.parts.history.surprises.push(`${text} (${labelOf(this.follower)})`);
  }
}

/** Sends batches to `/ingest`, each again and again until it is acknowledged, and never after. */
export class Pusher {
  /** How often the server has said that it stored nothing. */
  refusals = 0;
  #count = 0;
  #batch: (Pick<Event, "name" | "data"> & { id: string })[] = [];

  constructor(private readonly parts: { server: Server; history: History; dice: Dice; key: string }) {}

  get isIdle(): boolean {
    return this.#batch.length === 0;
  }

  async turn(): Promise<void> {
    const { server, history, dice, key } = this.parts;
    if (this.isIdle) this.#batch = Array.from({ length: 1 + dice.below(2) }, () => this.#invent());
    const init = {
      method: "POST",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify(this.#batch),
    };
    const response = await server.fetch(new Request(`${ORIGIN}/ingest`, init)).catch(() => undefined);
    const text = await response?.text().catch(() => "");
    if (response?.status === 202) this.#batch = [];
    else if (response?.status === 503) this.refusals++;
    else if (response) history.surprises.push(`/ingest answered ${response.status} ${text}`);
  }

  #invent() {
    const data = { id: String(++this.#count), team: this.parts.dice.pick(TEAMS) };
    const event = { name: PUSHED, id: data.id, data };
    this.parts.history.facts.set(factOf(event), { name: PUSHED, at: now(), team: new Timeline(data.team) });
    return event;
  }
}
