// Holds new events until their run, and makes one run at a time. A run begins when a batch is full, or when no event has
// come for the quiet time, and at the latest ten quiet times after its first event. Only after the run does the place
// move. If it failed, `retries.ts` has its events from then on.
import { EventEmitter, once } from "node:events";
import type { MonotonicClock } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Handler } from "./handlers.ts";
import type { Retries } from "./retries.ts";
import type { State, WatchEvent } from "./state.ts";

const MAX_BATCH_BYTES = 1024 * 1024;
const MAX_QUIET_TIMES = 10;

interface Item {
  name: string;
  /** The place that follows it. */
  cursor: string;
  event: WatchEvent;
  bytes: number;
  arrivedAt: number;
}

interface Parts {
  state: State;
  retries: Retries;
  handler: Handler;
  clock: MonotonicClock;
  batch: number;
  quietMs: number;
  /** It ends, rather than wait for a command that fails on everything. */
  isOnce: boolean;
}

export class Inbox {
  readonly #items: Item[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #isGathering = false;
  #isClosed = false;

  constructor(private readonly parts: Parts) {}

  /** Readers then stop, and the rest waits on the server. */
  get isFull(): boolean {
    return this.#hasWholeBatch || this.parts.retries.isFull;
  }

  async hasRoom(): Promise<true> {
    while (this.isFull) await once(this.#changes, "change");
    return true;
  }

  addEvent(name: string, cursor: string, event: WatchEvent): void {
    if (this.#isClosed) return;
    const bytes = Buffer.byteLength(JSON.stringify(event)) + 1;
    this.#items.push({ name, cursor, event, bytes, arrivedAt: this.parts.clock.elapsed() });
    this.#bytes += bytes;
    this.#changes.emit("change");
  }

  addGap(name: string, cursor: string): void {
    if (this.parts.handler.takesGaps) this.addEvent(name, cursor, { type: "gap", name });
    else this.skipTo(name, cursor);
  }

  /** Nothing has happened up to `cursor`. The place moves there as soon as all before it has had its run. */
  skipTo(name: string, cursor: string): void {
    if (this.#isClosed) return;
    const last = this.#items.findLast((item) => item.name === name);
    if (last) {
      last.cursor = cursor;
      return;
    }
    this.parts.state.cursors.set(name, cursor);
    this.parts.state.save();
  }

  /** Makes as few runs as can be of what `read` adds, and resolves after them. */
  async gather(read: () => Promise<unknown>): Promise<void> {
    this.#isGathering = true;
    await read().finally(() => {
      this.#isGathering = false;
      this.#changes.emit("change");
    });
    while (this.#items.length > 0) await once(this.#changes, "change");
  }

  /** Nothing more will arrive. */
  close(): void {
    this.#isClosed = true;
    this.#changes.emit("change");
  }

  /** Makes runs until it is closed, and every event is handled or has had its last tries. */
  async run(): Promise<void> {
    const { retries, isOnce } = this.parts;
    for (;;) {
      const isLast = this.#isClosed ? this.#items.length === 0 : isOnce && retries.isFull;
      if (isLast && retries.isSpent) return;
      const [retryInMs, batchInMs] = [retries.dueInMs, this.#batchDueInMs];
      if (retryInMs <= 0) await this.#runRetry();
      else if (batchInMs <= 0) await this.#runBatch();
      else await this.#rest(Math.min(retryInMs, batchInMs));
      this.#changes.emit("change");
    }
  }

  get #hasWholeBatch(): boolean {
    return this.#items.length >= this.parts.batch || this.#bytes >= MAX_BATCH_BYTES;
  }

  get #batchDueInMs(): number {
    const { quietMs, clock } = this.parts;
    const [first, last] = [this.#items[0], this.#items.at(-1)];
    if (!first || !last) return Number.POSITIVE_INFINITY;
    if (this.#hasWholeBatch || this.#isClosed) return 0;
    if (this.#isGathering) return Number.POSITIVE_INFINITY;
    return Math.min(last.arrivedAt + quietMs, first.arrivedAt + MAX_QUIET_TIMES * quietMs) - clock.elapsed();
  }

  async #runBatch(): Promise<void> {
    const { state, retries, batch } = this.parts;
    let total = 0;
    const fitting = this.#items.slice(0, batch).filter(({ bytes }, index) => {
      total += bytes;
      return index === 0 || total <= MAX_BATCH_BYTES;
    });
    const events = fitting.map(({ event }) => event);
    const cause = await this.#failureOf(events);
    for (const { name, cursor, bytes } of this.#items.splice(0, events.length)) {
      state.cursors.set(name, cursor);
      this.#bytes -= bytes;
    }
    if (cause === undefined) retries.succeeded();
    else retries.failedFirst(events, cause);
  }

  async #runRetry(): Promise<void> {
    const { retries } = this.parts;
    const { next } = retries;
    if (!next) return;
    const cause = await this.#failureOf([next.event]);
    if (cause === undefined) retries.succeeded(next);
    else retries.failedAlone(next, cause);
  }

  async #failureOf(events: WatchEvent[]): Promise<string | undefined> {
    try {
      await this.parts.handler.handle(events);
    } catch (error) {
      if (error instanceof UsageError) throw error;
      return messageOf(error);
    }
  }

  /** Until something changes, or for `ms`. */
  async #rest(ms: number): Promise<void> {
    const wake = (): void => void this.#changes.emit("change");
    const cancel = Number.isFinite(ms) ? this.parts.clock.after(ms, wake) : undefined;
    await once(this.#changes, "change");
    cancel?.();
  }
}
