import { HOUR, MINUTE } from "../../runtime/clock.ts";
import { RowState, type SeenRow } from "../snapshot.ts";
import { STEP } from "../sweep.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type IntakeParts, recordRemoval } from "./intake.ts";

/** A table is taken to be reloading when over half of its rows, and more than this, leave within `DECLINE_MS`. */
export const FEW_ROWS = 24;
const DECLINE_MS = 5 * MINUTE;
/** Their removal then waits this long, and as long again after each row that comes back, up to the limit. */
const DELAY_MS = 10 * MINUTE;
const LONGEST_DELAY_MS = HOUR;

/**
 * After a complete comparison: the rows that it found nowhere have left. An append remembers them, so that they
 * are silent if they return unchanged. A diff reports them, unless so many have left that they may well be back.
 * Returns how many have left, and what the checkpoint is to keep of it.
 */
export async function settleDepartures(
  parts: IntakeParts,
  checkpoint: Checkpoint,
  { firstRangeId, rows, isLastSweep }: { firstRangeId: number; rows: number; isLastSweep: boolean },
): Promise<{ left: number; changes: Partial<Checkpoint> }> {
  const { sweep, detection, judge, tally } = parts;
  const { snapshot } = sweep;
  const now = sweep.clock.now();
  const left = snapshot.countMissing(firstRangeId);
  const known = checkpoint.rows ?? rows + left;
  const isDeclining = checkpoint.decline && Math.abs(now - checkpoint.decline.since) < DECLINE_MS;
  const decline = isDeclining || left === 0 ? checkpoint.decline : { from: known, since: now };
  const lost = decline ? Math.max(decline.from, known) - (known - left) : 0;
  const isReloading = lost > FEW_ROWS && lost > known - left;

  if (isReloading && left > 0 && judge.onRemoval.length > 0)
    sweep.logger.warn(
      { event: sweep.kind.name, rows: left },
      "most rows have left the query; their removal waits ten minutes, in case they are being reloaded",
    );

  const eachStep = async (next: () => SeenRow[], settle: (seen: SeenRow) => void): Promise<void> => {
    while (next().length > 0) await sweep.commit(() => next().forEach(settle));
  };
  await eachStep(
    () => snapshot.missing(firstRangeId, STEP),
    (seen) => {
      const isInvalid = !seen.key.startsWith("[");
      if (isInvalid || (detection.mode === "diff" && checkpoint.baseline === "afterEdit"))
        snapshot.remove(seen.id);
      else if (detection.mode === "append") snapshot.move(seen.id, RowState.gone, now);
      else if (isReloading)
        snapshot.move(seen.id, judge.onRemoval.length > 0 ? RowState.delayed : RowState.gone, now);
      else remove(seen);
    },
  );

  const returnedAt = tally.returned > 0 ? now : checkpoint.returnedAt;
  const areReturning = returnedAt !== undefined && Math.abs(now - returnedAt) < DELAY_MS;
  const leftBy = isLastSweep ? Number.MAX_SAFE_INTEGER : now - (areReturning ? LONGEST_DELAY_MS : DELAY_MS);
  await eachStep(() => snapshot.delayed(leftBy, STEP), remove);
  return { left, changes: detection.mode === "diff" ? { decline, returnedAt } : {} };

  function remove(seen: SeenRow): void {
    snapshot.remove(seen.id);
    recordRemoval(parts, seen);
  }
}
