import { messageOf } from "../../runtime/errors.ts";
import { CommitFailure, type Sweep } from "../sweep.ts";
import type { Definition } from "./checkpoint.ts";

/**
 * After an edit, gives the earlier definition its last sweep. Says whether that could be done. It is given up
 * only if it fails twice while the edited one runs, so that a passing fault does not cost the changes that are due.
 */
export async function finishEarlier<Detection>(
  { logger, kind, signal }: Sweep,
  detection: { earlier?(version: string): Detection },
  { version }: Definition,
  steps: { lastSweep(earlier: Detection): Promise<unknown>; tryEdited(): Promise<unknown> },
): Promise<boolean> {
  logger.info({ event: kind.name }, "its detection was edited; taking a new baseline");
  if (!detection.earlier || version === undefined) return false;
  let failure: unknown;
  for (let attempt = 0; attempt < 2; attempt++) {
    try {
      await steps.lastSweep(detection.earlier(version));
      return true;
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof CommitFailure) throw error;
      failure = error;
    }
    await steps.tryEdited();
  }
  logger.warn(
    { event: kind.name, error: messageOf(failure) },
    "the query from before the edit no longer runs; changes since its last sweep may be missed",
  );
  return false;
}
