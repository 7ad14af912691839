import { setImmediate as nextTurn } from "node:timers/promises";
import { type Clock, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Store } from "../store/store.ts";
import type { Pace } from "./pacer.ts";
import type { Finder, Holds } from "./record/holds.ts";
import type { Recorder } from "./record/recorder.ts";
import type { Snapshot } from "./snapshot.ts";

/** Rows handled per turn of the event loop, and per transaction. */
export const STEP = 1000;

const PROGRESS_EVERY = 5 * SECOND;

/** Finds one event type's events. */
export interface Detector {
  /** Finds all that is due. A thorough sweep also looks for rows that can only be the operator's concern. */
  sweep(sweep: Sweep, isThorough: boolean): Promise<void>;
  /** Whether `look` can be called at present, and how likely it is to find what a commit added. */
  shortcut?(): "none" | "doubtful" | "good";
  /** Finds the newest rows quickly. It may run while a sweep does. */
  look?(sweep: Sweep): Promise<void>;
}

export interface SweepParts {
  store: Store;
  recorder: Recorder;
  holds: Holds;
  clock: Clock;
  logger: Logger;
  kind: EventKind;
  snapshot: Snapshot;
  signal: AbortSignal;
  pace: Pace;
  coveredUntil: number;
  againAt(time: number): void;
  onWatching(): void;
}

/** Our own file could not be written, which says nothing about the host or the query. */
export class CommitFailure extends Error {
  override name = "CommitFailure";
}

/** One sweep or look of one event type: how a detector waits and writes. Both throw once the sweeper has stopped. */
export class Sweep {
  readonly kind: EventKind;
  readonly snapshot: Snapshot;
  readonly recorder: Recorder;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly signal: AbortSignal;
  readonly pace: Pace;
  /** Whatever happened before this time has been found already. */
  readonly coveredUntil: number;
  /** Asks for another sweep at that time. */
  readonly againAt: (time: number) => void;
  /** Says that new rows are found from now on, however long the rest of this sweep takes. */
  readonly onWatching: () => void;
  readonly #began: number;
  #rowsRead = 0;
  #reportedAt: number;

  constructor(private readonly parts: SweepParts) {
    this.kind = parts.kind;
    this.snapshot = parts.snapshot;
    this.recorder = parts.recorder;
    this.clock = parts.clock;
    this.logger = parts.logger;
    this.signal = parts.signal;
    this.pace = parts.pace;
    this.coveredUntil = parts.coveredUntil;
    this.#began = parts.clock.now();
    this.againAt = parts.againAt;
    this.onWatching = parts.onWatching;
    this.#reportedAt = parts.clock.now();
  }

  /** Leaves the endpoint time to answer. Waits for our own thread and disk are not counted, or a busy server would sweep rarely. */
  async nextTurn(): Promise<void> {
    this.pace.count();
    await nextTurn();
    this.pace.skip();
    this.signal.throwIfAborted();
  }

  /** Between two reads: also rests, if this sweep has had more than its share of time. */
  async pause(rowsRead = 0): Promise<void> {
    this.#report(rowsRead);
    this.pace.count();
    await this.pace.rest();
    this.pace.skip();
    await this.nextTurn();
  }

  async commit<Result>(work: () => Result): Promise<Result> {
    this.signal.throwIfAborted();
    this.pace.count();
    const onItsTurn = (): Result => {
      this.pace.skip();
      const result = work();
      this.pace.count();
      return result;
    };
    const failed = (cause: unknown) => Promise.reject(new CommitFailure(messageOf(cause), { cause }));
    return this.parts.store.commit(onItsTurn).catch(failed).finally(this.pace.skip);
  }

  isCounting(finder: Finder): boolean {
    return this.parts.holds.isCounting(this.kind, finder);
  }

  /** Publishes or holds the events that were set aside to be counted. */
  async decide(finder: Finder, mostRepeated?: number): Promise<void> {
    const { holds } = this.parts;
    const spanMs = this.#began - this.coveredUntil;
    if (this.isCounting(finder))
      await this.commit(() => holds.decide(this.kind, finder, spanMs, mostRepeated));
  }

  /** Clears whatever a detector of another mode, or a half-finished cleaning, left behind. */
  async forgetAll(): Promise<void> {
    while (!(await this.commit(() => this.snapshot.forget(STEP))));
  }

  #report(rows: number): void {
    const { clock, logger, kind } = this;
    this.#rowsRead += rows;
    if (rows === 0 || this.#rowsRead < STEP || clock.now() - this.#reportedAt < PROGRESS_EVERY) return;
    this.#reportedAt = clock.now();
    logger.info({ event: kind.name, rows: this.#rowsRead }, "still reading the host's rows");
  }
}
