// Holds new events until they are handed to the command, which is called a run. There is one run at a time. It begins
// when a batch is full, or when no event has come for the quiet time, and at the latest ten quiet times after its first
// event. The saved cursors move only after the run. If it failed, `retries.ts` has its events from then on.
import { EventEmitter, once } from "node:events";
import type { MonotonicClock } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { advise, inert } from "../common/output.ts";
import type { Handler } from "./handlers.ts";
import type { Retries } from "./retries.ts";
import type { State, WatchEvent } from "./state.ts";

const MAX_BATCH_BYTES = 1024 * 1024;
const MAX_QUIET_TIMES = 10;

interface Item {
  name: string;
  /** The cursor to save once it has had its run. */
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
  /** With `--once` the watch ends when too many events have failed, and does not wait for the command to recover. */
  isOnce: boolean;
}

export class Inbox {
  readonly #items: Item[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #bytes = 0;
  #isGathering = false;
  #isClosed = false;
  #failure: unknown;

  constructor(private readonly parts: Parts) {}

  /** While it is full, the watch reads no more, and newer events stay on the server. */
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
    advise(inert(`Some ${name} events may have been skipped.`));
  }

  /** Notes that no further event lies before `cursor`. It is saved once the events before it have had their run. */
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

  /** Nothing more will arrive. If a `failure` is the reason, `run` throws it after the last run. */
  close(failure?: unknown): void {
    this.#isClosed = true;
    this.#failure ??= failure;
    this.#changes.emit("change");
  }

  /** Makes runs until it is closed, and every event is handled or has had its last tries. */
  async run(): Promise<void> {
    const { retries, isOnce } = this.parts;
    for (;;) {
      const isLast = this.#isClosed ? this.#items.length === 0 : isOnce && retries.isFull;
      if (isLast && retries.isSpent) break;
      const [retried, retryInMs, batchInMs] = [retries.next?.event, retries.dueInMs, this.#batchDueInMs];
      if (retried && retryInMs <= 0) retries.noteRun([retried], await this.#failureOf([retried]));
      else if (batchInMs <= 0) await this.#runBatch();
      else await this.#rest(Math.min(retryInMs, batchInMs));
      this.#changes.emit("change");
    }
    if (this.#failure) throw this.#failure;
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
    retries.noteRun(events, cause);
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
