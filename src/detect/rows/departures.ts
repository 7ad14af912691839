/**
 * The rows that a complete comparison found nowhere have left. A diff reports them. An append remembers them, so
 * that they are silent if they return unchanged.
 *
 * When many leave at once, the table may be in the middle of a reload or a migration, so they wait first. One that
 * comes back meanwhile never left. The wait goes on while rows keep coming back, up to a limit.
 */

import { HOUR, isWithin, MINUTE } from "../../runtime/clock.ts";
import { FEW_ROWS } from "../record/holds.ts";
import { RowState, type SeenRow } from "../snapshot.ts";
import { STEP } from "../step.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type IntakeParts, isReloading, lastSeen, recordRemoval, storedKey } from "./intake.ts";

const WAIT_MS = 10 * MINUTE;

const isInvalid = ({ key }: SeenRow): boolean => key.startsWith("!");

export async function settleDepartures(
  parts: IntakeParts,
): Promise<{ hasLostRows: boolean } & Pick<Checkpoint, "returnedAt" | "isReloading">> {
  const { sweep, detection, judge, tally, checkpoint, witnesses } = parts;
  const { snapshot, kind } = sweep;
  const now = sweep.clock.now();
  const left = snapshot.missing(FEW_ROWS + 1).length;
  // Waiting needs a later sweep, which the query from before an edit does not get. In a doubt, many removals are held anyway.
  const canWait = kind.detect === detection && !checkpoint.doubt;
  const isReported = judge.onRemoval.length > 0;
  const returnedAt = tally.returned > 0 ? now : checkpoint.returnedAt;
  const areReturning = returnedAt !== undefined && isWithin(sweep.clock, returnedAt, WAIT_MS);

  function leave(seen: SeenRow): void {
    // The scope that it was last seen in goes on governing its earlier events.
    if (detection.mode === "diff" && kind.scope !== "everyone")
      sweep.recorder.moved(kind, ...lastSeen(detection, seen));
    if (detection.mode === "append" || (!isReported && seen.rangeId === RowState.waiting))
      snapshot.move(seen.id, RowState.gone, seen.leftAt ?? now);
    else {
      snapshot.remove(seen.id);
      recordRemoval(parts, seen, checkpoint.doubt);
    }
  }

  if (canWait && left > FEW_ROWS && isReported)
    sweep.logger.warn(
      { event: kind.name },
      "many rows have left; their removal waits ten minutes for a reload",
    );
  for (let rows = snapshot.missing(STEP); rows.length > 0; rows = snapshot.missing(STEP)) {
    // What an earlier query still returns was left out by the edit.
    const keys = () => rows.map((seen) => (isInvalid(seen) ? [] : storedKey(detection, seen)));
    const kept = isReported ? await Promise.all(witnesses.map(({ table }) => table.find(keys()))) : [];
    await sweep.commit(() => {
      for (const [index, seen] of rows.entries()) {
        if (isInvalid(seen) || kept.some((found) => found[index])) snapshot.remove(seen.id);
        else if (canWait && left > FEW_ROWS) snapshot.move(seen.id, RowState.waiting, now);
        else leave(seen);
      }
    });
  }

  const leftBy = kind.detect === detection ? now - (areReturning ? HOUR : WAIT_MS) : Number.MAX_SAFE_INTEGER;
  while (snapshot.waiting(leftBy, 1).length > 0)
    await sweep.commit(() => snapshot.waiting(leftBy, STEP).forEach(leave));
  return {
    hasLostRows: left > 0,
    returnedAt,
    isReloading: (areReturning && isReloading(parts)) || undefined,
  };
}
