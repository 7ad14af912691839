import { rowRefOf } from "../feed/event.ts";
import type { CustomDetection } from "../source/detection.ts";
import type { Sweep } from "./sweep.ts";

/** Runs a source's own detector, and commits its events with its checkpoint. */
export async function sweepCustom(sweep: Sweep, detection: CustomDetection): Promise<void> {
  const { snapshot, recorder, kind } = sweep;
  const saved = snapshot.checkpoint<{ checkpoint: unknown }>("custom");
  // Taken now, since a detector may change the checkpoint that it is given.
  const before = JSON.stringify(saved);
  if (!saved) await sweep.forgetAll();
  const origin = { finder: "comparison", foundAt: sweep.clock.now() } as const;
  const { events, checkpoint } = await detection.sweep(saved?.checkpoint);
  if (events.length > 0 || JSON.stringify({ checkpoint }) !== before) {
    await sweep.commit(() => {
      if (saved)
        for (const { row, key } of events) recorder.record(kind, row, key && rowRefOf([], key), origin);
      snapshot.saveCheckpoint("custom", { checkpoint });
    });
  }
  await sweep.decide("comparison");
}
