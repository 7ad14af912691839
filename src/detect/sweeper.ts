import { setMaxListeners } from "node:events";
import { type Cancel, DAY } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { TimeShare } from "../runtime/time-share.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import type { Cleaner } from "../store/retention.ts";
import { Outcomes } from "./outcomes.ts";
import { expireGoneRows } from "./snapshot.ts";
import { TypeWatcher, type WatcherParts } from "./watcher.ts";

/** The part of the time that all sweeps may take. With change notices and garbage collection, it is under a sixth. */
const SHARE = 1 / 10;
/** The part of the time for comparisons that nobody is known to wait for. */
const BACKGROUND_SHARE = 1 / 30;
/** A row that returns unchanged within this time is not new. */
const KEEP_GONE_ROWS = 30 * DAY;

export interface SweeperParts
  extends Pick<WatcherParts, "store" | "recorder" | "holds" | "causes" | "clock" | "logger"> {
  catalog: Catalog;
  source: Source;
  sweepSeconds: number;
}

/** Runs every event type's detector: on a schedule, and when the host changes. No type waits for another. */
export class Sweeper {
  readonly cleaners: Cleaner[];
  readonly #watchers: TypeWatcher[];
  readonly #outcomes: Outcomes;
  readonly #stopping = new AbortController();
  #cancels: Cancel[] = [];

  constructor(private readonly parts: SweeperParts) {
    const { store, catalog, clock } = parts;
    const { signal } = this.#stopping;
    const outcomes = new Outcomes({ store, catalog, clock });
    this.#outcomes = outcomes;
    const shares = { all: new TimeShare(clock, SHARE), background: new TimeShare(clock, BACKGROUND_SHARE) };
    const common = { ...parts, outcomes, shares, signal };
    this.#watchers = [...catalog.events.values()].flatMap((kind) =>
      kind.detect ? new TypeWatcher(common, kind, kind.detect) : [],
    );
    this.cleaners = [outcomes.forgetUnconfigured, expireGoneRows(store, KEEP_GONE_ROWS)];
    setMaxListeners(0, signal);
  }

  /** Resolves once every event type's first sweep has been attempted, or is finding new rows while it goes on. */
  async start(): Promise<void> {
    const { clock, source, holds, sweepSeconds, logger } = this.parts;
    if (this.#stopping.signal.aborted) return;
    holds.start();
    // A detector that came back would find again all that a hook has brought meanwhile.
    for (const { name, hook } of this.parts.catalog.events.values()) if (hook) this.#outcomes.abandon(name);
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
}
