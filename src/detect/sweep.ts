import { setImmediate } from "node:timers/promises";
import { type MonotonicClock, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Pace } from "../runtime/pacer.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Store } from "../store/store.ts";
import type { Finder, Holds } from "./record/holds.ts";
import type { Recorder } from "./record/recorder.ts";
import type { Snapshot } from "./snapshot.ts";
import { STEP } from "./step.ts";

const PROGRESS_EVERY = 5 * SECOND;

/** Finds one event type's events. */
export interface Detector {
  /** Finds all that is due. A thorough sweep also looks for rows without a key, to show them to the operator. */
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
  clock: MonotonicClock;
  logger: Logger;
  kind: EventKind;
  snapshot: Snapshot;
  signal: AbortSignal;
  pace: Pace;
  /** Whatever happened before this time has been found already. */
  coveredUntil: number;
  /** Asks for another sweep at that time. */
  againAt(time: number): void;
  /** Call it once looks can find new rows, so that the server's start need not wait for the rest of this sweep. */
  onWatching(): void;
}

/** Our own file could not be written, which says nothing about the host or the query. */
export class CommitFailure extends Error {
  override name = "CommitFailure";
}

export type Sweep = ReturnType<typeof beginSweep>;

/** One sweep or look of one event type: how a detector waits and writes. Both throw once the sweeper has stopped. */
export function beginSweep(parts: SweepParts) {
  const { store, holds, clock, logger, kind, snapshot, signal, pace } = parts;
  const spanMs = clock.now() - parts.coveredUntil;
  let [rowsRead, reportedAt] = [0, clock.now()];

  /** Yields to the event loop. Waits for our own thread and disk are not counted, or a busy server would sweep rarely. */
  async function nextTurn(): Promise<void> {
    pace.count();
    await setImmediate();
    pace.skip();
    signal.throwIfAborted();
  }

  /** Between two reads: also rests, if this sweep has had more than its share of time. */
  async function pause(rows = 0): Promise<void> {
    rowsRead += rows;
    if (rows > 0 && rowsRead >= STEP && clock.now() - reportedAt >= PROGRESS_EVERY) {
      reportedAt = clock.now();
      logger.info({ event: kind.name, rows: rowsRead }, "still reading the host's rows");
    }
    pace.count();
    await pace.rest();
    pace.skip();
    await nextTurn();
  }

  async function commit<Result>(work: () => Result): Promise<Result> {
    signal.throwIfAborted();
    pace.count();
    const onItsTurn = (): Result => {
      pace.skip();
      const result = work();
      pace.count();
      return result;
    };
    const failed = (cause: unknown) => Promise.reject(new CommitFailure(messageOf(cause), { cause }));
    return store.commit(onItsTurn).catch(failed).finally(pace.skip);
  }

  /** Publishes or holds the events that were set aside to be counted. */
  async function decide(finder: Finder, mostRepeated?: number): Promise<void> {
    if (holds.isCounting(kind, finder)) await commit(() => holds.decide(kind, finder, spanMs, mostRepeated));
  }

  /** Clears whatever a detector of another mode, or a half-finished cleaning, left behind. */
  async function forgetAll(): Promise<void> {
    while (!(await commit(() => snapshot.forget(STEP))));
  }

  return { ...parts, nextTurn, pause, commit, decide, forgetAll };
}
