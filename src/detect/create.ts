import { Causes } from "../agents/causes.ts";
import { Writes } from "../agents/writes.ts";
import type { Moves } from "../feed/access/moves.ts";
import type { EventLog } from "../feed/log.ts";
import type { MonotonicClock } from "../runtime/clock.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import type { Store } from "../store/store.ts";
import { Coalescer } from "./record/coalesce.ts";
import { Holds } from "./record/holds.ts";
import { Pusher } from "./record/push.ts";
import { Recorder } from "./record/recorder.ts";
import { Sweeper } from "./sweeper.ts";

interface Parts {
  store: Store;
  source: Source;
  catalog: Catalog;
  log: EventLog;
  moves: Moves;
  clock: MonotonicClock;
  logger: Logger;
  sweepSeconds: number;
}

/** Wires everything that puts events into the log. */
export function createDetection({ store, source, catalog, log, moves, clock, logger, sweepSeconds }: Parts) {
  const coalescer = new Coalescer({ store, log, catalog, clock, logger });
  const writes = new Writes(store, clock);
  const causes = new Causes({ store, catalog, writes, coalescer, clock, logger });
  const holds = new Holds({ store, catalog, causes, clock, logger });
  const recorder = new Recorder({ store, holds, moves, clock, logger });
  const sweeper = new Sweeper({
    store,
    catalog,
    source,
    recorder,
    holds,
    causes,
    clock,
    logger,
    sweepSeconds,
  });
  // So that every write has a sweep that covers it soon, also one that changed nothing.
  writes.onEnd(() => sweeper.wake());
  const pusher = new Pusher({ store, catalog, holds, clock });
  return { coalescer, writes, causes, holds, sweeper, pusher };
}
