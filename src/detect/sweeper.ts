import { setMaxListeners } from "node:events";
import { type Cancel, DAY } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { TimeShare } from "../runtime/time-share.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import { CLEAN_STEP, type Cleaner } from "../store/retention.ts";
import { below } from "../store/table.ts";
import { RowState, Snapshot } from "./snapshot.ts";
import { TypeWatcher, type WatcherParts } from "./watcher.ts";

/** The part of the time that all sweeps may take. With change notices and garbage collection, it is under a sixth. */
const SHARE = 1 / 10;
/** The part of the time for comparisons that nobody is known to wait for. */
const BACKGROUND_SHARE = 1 / 30;
/** A row that returns unchanged within this time is not new. */
const KEEP_GONE_ROWS = 30 * DAY;
/** An event type that is taken out of the config and put back within this time carries on where it was. */
const KEEP_UNCONFIGURED = 7 * DAY;

export interface SweeperParts extends Omit<WatcherParts, "shares" | "signal"> {
  catalog: Catalog;
  source: Source;
  sweepSeconds: number;
}

/** Runs every event type's detector: on a schedule, and when the host changes. No type waits for another. */
export class Sweeper {
  readonly cleaners: Cleaner[];
  readonly #watchers: TypeWatcher[];
  readonly #stopping = new AbortController();
  #cancels: Cancel[] = [];

  constructor(private readonly parts: SweeperParts) {
    const { store, catalog, clock } = parts;
    const { signal } = this.#stopping;
    const shares = { all: new TimeShare(clock, SHARE), background: new TimeShare(clock, BACKGROUND_SHARE) };
    this.#watchers = [...catalog.events.values()].flatMap((kind) =>
      kind.detect ? new TypeWatcher({ ...parts, shares, signal }, kind, kind.detect) : [],
    );
    const goneBy = (now: number) => ({ leftAt: below(now - KEEP_GONE_ROWS), rangeId: RowState.gone });
    this.cleaners = [
      (now) => this.#forgetUnconfigured(now),
      (now) => store.table("seenRows").removeSome(goneBy(now), CLEAN_STEP),
    ];
    setMaxListeners(0, signal);
  }

  /** Resolves once every event type's first sweep has been attempted, or is finding new rows while it goes on. */
  async start(): Promise<void> {
    const { store, catalog, clock, source, holds, sweepSeconds, logger } = this.parts;
    if (this.#stopping.signal.aborted) return;
    holds.start();
    // A detector that came back would find again all that a hook has brought meanwhile.
    for (const { name, hook } of catalog.events.values())
      if (hook && store.table("sweeps").find({ name })) store.transaction(() => this.#forget(name, 0));
    if (this.#watchers.length === 0) return;
    const started = this.#watchers.map((watcher) => watcher.start());
    this.#cancels = [
      clock.every(sweepSeconds, () => {
        for (const watcher of this.#watchers) void watcher.keepAlive();
      }),
      ...this.#watchers.map((watcher) => clock.every(sweepSeconds, () => watcher.onSchedule())),
    ];
    try {
      const unsubscribe = source.onChange?.(() => this.wake());
      if (unsubscribe) this.#cancels.push(unsubscribe);
    } catch (error) {
      logger.error(
        { error: messageOf(error) },
        "cannot watch the host for changes; sweeping on schedule only",
      );
    }
    await Promise.all(started);
  }

  /** Says that the host's data may have changed. */
  wake(): void {
    for (const watcher of this.#watchers) watcher.onChange();
  }

  /** Resolves after a sweep of every event type that began after this call. */
  async sweepNow(): Promise<void> {
    await Promise.all(this.#watchers.map((watcher) => watcher.sweepNow()));
  }

  async stop(): Promise<void> {
    for (const cancel of this.#cancels.splice(0)) cancel();
    this.#stopping.abort();
    this.parts.holds.stop();
    await Promise.all(this.#watchers.map((watcher) => watcher.stop()));
  }

  /** A cleaner for all that is kept of the event types that have long been out of the config. */
  #forgetUnconfigured(now: number): number {
    const { store, catalog } = this.parts;
    const sweeps = store.table("sweeps");
    const idle = sweeps.all({ attemptedAt: below(now - KEEP_UNCONFIGURED) });
    // A type that was killed during its first sweep has a checkpoint and no outcome.
    const hasNoOutcome = ({ name }: { name: string }): boolean => !sweeps.find({ name });
    for (const { name } of [...idle, ...store.table("checkpoints").all().filter(hasNoOutcome)])
      if (!catalog.events.get(name)?.detect && !this.#forget(name, CLEAN_STEP)) return CLEAN_STEP;
    return 0;
  }

  /** Makes a type take a new baseline when it is next detected. The cleaner deletes the rows past `limit`. */
  #forget(name: string, limit: number): boolean {
    const { store } = this.parts;
    const isDone = new Snapshot(store, name).forget(limit);
    if (isDone) store.table("sweeps").remove({ name });
    else store.table("sweeps").insert({ name, attemptedAt: 0 }, "replace");
    return isDone;
  }
}
