// Holds what has arrived until it has been handled, and only then moves the saved place. A batch is handed over one
// at a time and again until it succeeds, so a kill at any moment repeats events and never skips one.
//
// Example: A and B arrive, and the handler gets both. While it runs, C arrives. It fails, so after a pause it gets
// A, B and C. It succeeds, and the place moves to C.
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { advise } from "../common/output.ts";
import type { Places } from "./places.ts";

const MAX_BATCH_LINES = 100;
const MAX_BATCH_BYTES = 1024 * 1024;
const MAX_PAUSE_MS = 5 * MINUTE;

/** An event or a gap, as a line of JSON, and the place in its name's stream that follows it. */
interface Item {
  name: string;
  cursor: string;
  line: string;
}

export interface Handler {
  /** How long to wait for the rest of a burst. */
  gatherMs: number;
  /** Whether gaps are among its lines. */
  takesGaps: boolean;
  handle(lines: string): Promise<void>;
}

export class Inbox {
  readonly #items: Item[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #isClosed = false;

  constructor(
    private readonly places: Places,
    private readonly handler: Handler,
  ) {}

  /** Whether more than a batch is waiting. Streams then stop reading, and the rest waits on the server. */
  get isFull(): boolean {
    return this.#nextBatch().length < this.#items.length;
  }

  async hasRoom(): Promise<true> {
    while (this.isFull) await once(this.#changes, "change");
    return true;
  }

  addEvent(name: string, cursor: string, event: object): void {
    if (this.#isClosed) return;
    this.#items.push({ name, cursor, line: `${JSON.stringify(event)}\n` });
    this.#changes.emit("change");
  }

  addGap(name: string, cursor: string): void {
    if (this.handler.takesGaps) this.addEvent(name, cursor, { type: "gap", name });
    else this.skipTo(name, cursor);
  }

  /** Nothing has happened up to `cursor`. The place moves there as soon as all before it is handled. */
  skipTo(name: string, cursor: string): void {
    if (this.#isClosed) return;
    const last = this.#items.findLast((item) => item.name === name);
    if (last) last.cursor = cursor;
    else this.places.advance([{ name, cursor }]);
  }

  /** Nothing more will arrive. What has arrived gets one more try. */
  close(): void {
    this.#isClosed = true;
    this.#changes.emit("change");
  }

  /** Hands over batches until it is closed and empty. */
  async run(): Promise<void> {
    for (let failures = 0; ; ) {
      while (this.#items.length === 0 && !this.#isClosed) await once(this.#changes, "change");
      if (this.#items.length === 0) return;
      if (!this.isFull) await sleep(this.handler.gatherMs);
      const batch = this.#nextBatch();
      try {
        await this.handler.handle(batch.map(({ line }) => line).join(""));
      } catch (error) {
        if (error instanceof UsageError) throw error;
        if (this.#isClosed) return advise(`${messageOf(error)}.`);
        const pauseMs = Math.min(SECOND * 2 ** failures++, MAX_PAUSE_MS);
        advise(`${messageOf(error)}. Trying again in ${pauseMs / SECOND} s.`);
        await sleep(pauseMs);
        continue;
      }
      failures = 0;
      this.places.advance(this.#items.splice(0, batch.length));
      this.#changes.emit("change");
    }
  }

  #nextBatch(): Item[] {
    let bytes = 0;
    return this.#items.slice(0, MAX_BATCH_LINES).filter(({ line }, index) => {
      bytes += Buffer.byteLength(line);
      return index === 0 || bytes <= MAX_BATCH_BYTES;
    });
  }
}
