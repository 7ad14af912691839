import { EventEmitter, once } from "node:events";
import type { RequestId } from "@modelcontextprotocol/server";
import { z } from "zod";
import type { Caller } from "../feed/caller.ts";
import { parseParams } from "../feed/refusal.ts";
import { SECOND } from "../runtime/clock.ts";
import { type Notification, streamMeta } from "./stream.ts";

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

  /** Throws for bad params, before any stream exists. An empty burst keeps the connection alive. */
  listen(
    caller: Caller,
    params: unknown,
    id: RequestId,
    signal: AbortSignal,
  ): AsyncGenerator<Notification[]> {
    const { notifications } = parseParams(paramsSchema, params);
    const lists = Object.entries(LISTS).filter(([flag]) => notifications[flag] === true);
    return this.#notifications(caller, lists, { _meta: streamMeta(id) }, signal);
  }

  async *#notifications(
    caller: Caller,
    lists: [flag: string, list: string][],
    params: Notification["params"],
    signal: AbortSignal,
  ): AsyncGenerator<Notification[]> {
    let told = this.#changes;
    const notifications = Object.fromEntries(lists.map(([flag]) => [flag, true]));
    yield [{ method: "notifications/subscriptions/acknowledged", params: { ...params, notifications } }];

    while (lists.length > 0 && !signal.aborted && !this.#isClosed && this.isLive(caller)) {
      if (told === this.#changes) await this.#wait(signal);
      const hasChanged = told !== this.#changes;
      told = this.#changes;
      yield hasChanged
        ? lists.map(([, list]) => ({ method: `notifications/${list}/list_changed`, params }))
        : [];
    }
  }

  async #wait(signal: AbortSignal): Promise<void> {
    const over = new AbortController();
    const end = (): void => over.abort();
    const timer = setTimeout(end, KEEP_ALIVE_MS);
    signal.addEventListener("abort", end, { signal: over.signal });
    await once(this.#news, "news", { signal: over.signal }).catch(() => {});
    clearTimeout(timer);
    end();
  }
}
