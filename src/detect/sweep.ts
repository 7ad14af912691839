import { setImmediate as nextTurn } from "node:timers/promises";
import { type Clock, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import type { Rows } from "../source/detection.ts";
import type { Store } from "../store/store.ts";
import type { Memory } from "./memory.ts";
import type { Recorder } from "./recorder.ts";

/** Rows handled per turn of the event loop, and per transaction. */
export const STEP = 1000;

const PROGRESS_EVERY = 5 * SECOND;

export interface SweepParts {
  store: Store;
  recorder: Recorder;
  clock: Clock;
  logger: Logger;
  kind: EventKind;
  memory: Memory;
  signal: AbortSignal;
}

/** Our own file could not be written, which says nothing about the host or the query. */
export class CommitFailure extends Error {
  override name = "CommitFailure";
}

/** One sweep of one event type: how a detector reads and writes. Both throw once the sweeper has stopped. */
export class Sweep {
  #rowsRead = 0;
  #reportedAt: number;

  constructor(readonly parts: SweepParts) {
    this.#reportedAt = parts.clock.now();
  }

  /** Whatever a reader returned, in steps that leave the endpoint time to answer. */
  async *steps(rows: Rows): AsyncIterable<Row[]> {
    const result = await rows;
    for await (const page of Array.isArray(result) ? [result] : result) {
      for (let start = 0; start < page.length; start += STEP) {
        await this.pause();
        const step = page.slice(start, start + STEP);
        yield step;
        this.#report(step.length);
      }
    }
    this.parts.signal.throwIfAborted();
  }

  /** The first step alone. */
  async peek(rows: Rows): Promise<Row[]> {
    for await (const step of this.steps(rows)) return step;
    return [];
  }

  async pause(): Promise<void> {
    await nextTurn();
    this.parts.signal.throwIfAborted();
  }

  async commit<Result>(work: () => Result): Promise<Result> {
    this.parts.signal.throwIfAborted();
    return this.parts.store.commit(work).catch((cause) => {
      throw new CommitFailure(messageOf(cause), { cause });
    });
  }

  /** Clears whatever a detector of another mode, or a half-finished cleaning, left behind. */
  async forgetAll(): Promise<void> {
    const { memory } = this.parts;
    while (memory.after("", 1).length > 0) await this.commit(() => memory.forget(STEP));
  }

  #report(rows: number): void {
    const { clock, logger, kind } = this.parts;
    this.#rowsRead += rows;
    if (this.#rowsRead < STEP || clock.now() - this.#reportedAt < PROGRESS_EVERY) return;
    this.#reportedAt = clock.now();
    logger.info({ event: kind.name, rows: this.#rowsRead }, "still reading the host's rows");
  }
}
