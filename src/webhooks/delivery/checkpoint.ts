import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { WebhookParts } from "../parts.ts";
import type { AttemptResult } from "./attempt.ts";

/** Progress is written in batches, to share one fsync. A crash meanwhile only repeats deliveries. */
const MIN_DELAY_MS = 20;
const MAX_DELAY_MS = 500;
/** A slow write earns a longer delay, which keeps writing to about a fortieth of the time. */
const DELAY_PER_WRITE = 40;
/** Sending stops while this many results wait for a store that is locked or full. */
const MAX_UNWRITTEN = 10_000;

/** Something whose progress is part of the checkpoint. */
interface Saveable {
  /** Called inside the transaction, with its results since the last one. */
  save(results: AttemptResult[]): void;
}

/**
 * Writes down how far sending has come: the fan-out's place in the log, every queue that has changed, and the
 * delivery log. It is one transaction, so the store always holds one consistent state to start again from.
 */
export class SendProgress {
  readonly #changed = new Map<Saveable, AttemptResult[]>();
  readonly #listeners: ((results: AttemptResult[]) => void)[] = [];
  #results: AttemptResult[] = [];
  #through: number;
  #timer: NodeJS.Timeout | undefined;
  #delayMs = MIN_DELAY_MS;

  constructor(private readonly parts: Pick<WebhookParts, "store" | "logger">) {
    this.#through = parts.store.table("fanOut").find({})?.throughSeq ?? 0;
  }

  /** The last event that has been offered to every subscription. */
  get through(): number {
    return this.#through;
  }

  get isOverdue(): boolean {
    return this.#results.length >= MAX_UNWRITTEN;
  }

  /** Hears of each batch of results once it is on disk. */
  onWritten(listener: (results: AttemptResult[]) => void): void {
    this.#listeners.push(listener);
  }

  advance(through: number): void {
    this.#through = through;
    this.#schedule();
  }

  /** Has a queue saved with the next checkpoint. */
  include(queue: Saveable, result?: AttemptResult): void {
    if (!this.#changed.has(queue)) this.#changed.set(queue, []);
    if (result) {
      this.#changed.get(queue)?.push(result);
      this.#results.push(result);
    }
    this.#schedule();
  }

  /** Writes now, if anything has changed. If it throws, everything stays for the next try. */
  write(): void {
    if (!this.#timer) return;
    const { store } = this.parts;
    const began = performance.now();
    const log = store.table("attempts");
    const results = this.#results;
    store.transaction(() => {
      // First among the effects, so that what the others include belongs to the next checkpoint.
      store.afterCommit(() => this.#clear());
      store.table("fanOut").update({}, { throughSeq: this.#through });
      for (const { subscriptionId, message, at, outcome, status, error } of results) {
        const { kind, seq, attempts, messageId } = message;
        const [number, testId] = [attempts + 1, kind === "test" ? messageId : null];
        log.insert({ subscriptionId, kind, seq, number, at, outcome, status, error, testId });
      }
      for (const [queue, own] of this.#changed) queue.save(own);
    });
    const delayMs = DELAY_PER_WRITE * (performance.now() - began);
    this.#delayMs = Math.min(Math.max(delayMs, MIN_DELAY_MS), MAX_DELAY_MS);
    for (const listener of this.#listeners) listener(results);
  }

  stop(): void {
    this.#writeOrRetry();
    this.#clear();
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => this.#writeOrRetry(), this.#delayMs);
  }

  #clear(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#changed.clear();
    this.#results = [];
  }

  #writeOrRetry(): void {
    try {
      this.write();
    } catch (error) {
      this.parts.logger.error({ error: messageOf(error) }, "cannot record delivery results; trying again");
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#writeOrRetry(), SECOND);
    }
  }
}
