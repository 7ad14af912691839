import { Causes } from "../agents/causes.ts";
import { Writes } from "../agents/writes.ts";
import type { Moves } from "../feed/access/moves.ts";
import type { EventLog } from "../feed/log.ts";
import type { Timers } from "../runtime/timers.ts";
import { Coalescer } from "./record/coalesce.ts";
import { Holds } from "./record/holds.ts";
import { Hooks } from "./record/hooks.ts";
import { Pusher } from "./record/push.ts";
import { Recorder } from "./record/recorder.ts";
import { Sweeper, type SweeperParts } from "./sweeper.ts";

interface Parts extends Omit<SweeperParts, "recorder" | "holds" | "causes"> {
  log: EventLog;
  moves: Moves;
  timers: Timers;
}

/** Wires everything that puts events into the log. */
export function createDetection(parts: Parts) {
  const coalescer = new Coalescer(parts);
  const writes = new Writes(parts.store, parts.clock);
  const causes = new Causes({ ...parts, writes, coalescer });
  const holds = new Holds({ ...parts, causes });
  const recorder = new Recorder({ ...parts, holds });
  const sweeper = new Sweeper({ ...parts, recorder, holds, causes });
  // So that every write has a sweep that covers it soon, also one that changed nothing.
  writes.onEnd(() => sweeper.wake());
  const pusher = new Pusher({ ...parts, holds });
  const hooks = new Hooks({ ...parts, pusher, recorder });
  return { coalescer, writes, causes, holds, sweeper, pusher, hooks };
}
