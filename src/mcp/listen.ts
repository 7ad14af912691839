import { EventEmitter, once } from "node:events";
import { z } from "zod";
import type { Caller } from "../feed/caller.ts";
import { parseParams } from "../feed/refusal.ts";
import { SECOND } from "../runtime/clock.ts";
import { type Bursts, type openStream, streamMeta } from "./stream.ts";

export const LISTEN_METHOD = "subscriptions/listen";

const KEEP_ALIVE_MS = 15 * SECOND;
const LISTS = { toolsListChanged: "tools", eventsListChanged: "events" };

const paramsSchema = z.object({ notifications: z.record(z.string(), z.unknown()) });

/** `subscriptions/listen`, which outlives a change of config. The SDK's own does not know `eventsListChanged`. */
export class ListChanges {
  readonly #news = new EventEmitter().setMaxListeners(0);
  #changes = 0;
  #isClosed = false;

  constructor(private readonly isLive: (caller: Caller) => boolean) {}

  /** Tells every listener to list again. */
  announce(): void {
    this.#changes++;
    this.#news.emit("news");
  }

  close(): void {
    this.#isClosed = true;
    this.#news.emit("news");
  }

  /** Opens as `events/stream` does, and takes one of the same places. */
  readonly listen: typeof openStream = async ({ followers }, { caller, params }, id, signal) => {
    const { notifications } = parseParams(paramsSchema, params);
    followers.reserve(caller, signal);
    return this.#bursts(caller, notifications, streamMeta(id), signal);
  };

  async *#bursts(caller: Caller, asked: Record<string, unknown>, _meta: object, signal: AbortSignal): Bursts {
    let told = this.#changes;
    const lists = Object.entries(LISTS).filter(([flag]) => asked[flag] === true);
    const notifications = Object.fromEntries(lists.map(([flag]) => [flag, true]));
    yield [{ method: "notifications/subscriptions/acknowledged", params: { _meta, notifications } }];

    while (lists.length > 0 && !signal.aborted && !this.#isClosed && this.isLive(caller)) {
      if (told === this.#changes) await this.#wait(signal);
      const changed = told === this.#changes ? [] : lists;
      told = this.#changes;
      yield changed.map(([, list]) => ({ method: `notifications/${list}/list_changed`, params: { _meta } }));
    }
  }

  /** The first listener that is due a keep-alive wakes them all, so from then on they are due together. */
  async #wait(signal: AbortSignal): Promise<void> {
    const timer = setTimeout(() => this.#news.emit("news"), KEEP_ALIVE_MS);
    await once(this.#news, "news", { signal }).catch(() => {});
    clearTimeout(timer);
  }
}
