import { earliestNewTime, idBefore, isAfter, isStray, isTime, toCursor } from "../../source/cursor-values.ts";
import { type AppendDetection, type Cursor, keyColumns } from "../../source/detection.ts";
import type { RowPage } from "../../source/table.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type Changes, pagesOf, type ReaderParts, type RowReader } from "./reader.ts";

/** A baseline looks this many ids back, for rows that are being written while it is taken. */
const BASELINE_IDS = 100;

interface Parts extends ReaderParts {
  detection: AppendDetection;
  cursor: string;
  snapshot: Snapshot;
}

/**
 * Reads an append of a source in code, whose older rows are too costly to compare. Cursors do not arrive in order,
 * so each sweep reads a window, from a floor on, as its one range. The floor rises to the greatest cursor of
 * `lateSeconds` ago. A row that appears below it is never seen.
 */
export function windowReader({ detection, cursor, lateMs, snapshot, clock, checkpoint }: Parts): RowReader {
  const isTimeCursor = (value: Cursor): boolean => isTime(value, keyColumns(detection).join() === cursor);
  /** The greatest cursor of the last reading. */
  let greatest: Cursor | undefined;

  async function* read(
    from: Cursor | undefined,
    { oldThrough, vanished }: Partial<Checkpoint> = {},
  ): AsyncIterable<RowPage> {
    greatest = undefined;
    for await (const { rows } of pagesOf(detection.read(from))) {
      const cursors = rows.map((row) => toCursor(row[cursor]));
      for (const value of cursors) if (isAfter(value, greatest)) greatest = value;
      const isNews = cursors.map((value) => isAfter(value, oldThrough) && !isStray(oldThrough));
      yield {
        rows,
        isNews,
        isOld: cursors.map((value) => vanished !== undefined && !isAfter(value, vanished.through)),
      };
    }
  }

  async function latest(): Promise<Cursor | undefined> {
    if (detection.latest) return toCursor(await detection.latest());
    for await (const _ of read(undefined));
    return greatest;
  }

  /** The floor that a latest cursor allows: for a time, the earliest to come, and for an id, `ids` before it. */
  async function floorBelow(value: Cursor | undefined, ids: number): Promise<Cursor | undefined> {
    if (value === undefined || isStray(value)) return undefined;
    if (!isTimeCursor(value)) return idBefore(value, ids);
    return earliestNewTime(value, clock.now(), lateMs, await detection.comparesText?.());
  }

  async function baselineAt(oldThrough: Cursor | undefined): Promise<Changes> {
    const floor = await floorBelow(oldThrough, BASELINE_IDS);
    return { floor, floorAt: clock.now(), next: undefined, oldThrough };
  }

  return {
    async begin(carriesOn) {
      const oldThrough = await latest();
      return carriesOn ? { oldThrough } : baselineAt(oldThrough);
    },
    async prepare() {
      const { floor, floorAt = 0, oldThrough } = checkpoint();
      // A floor that was set while the clock ran ahead would hide every row until that time came.
      if (floor === undefined || !isTimeCursor(floor) || floorAt <= clock.now()) return {};
      return {
        ...(await baselineAt(floor)),
        baseline: true,
        oldThrough: isAfter(oldThrough, floor) ? oldThrough : floor,
      };
    },
    read: () => read(checkpoint().floor, checkpoint()),
    async advance({ began }) {
      let { floor, floorAt, next, vanished } = checkpoint();
      const last = greatest;
      if (last === undefined && floor !== undefined && !isTimeCursor(floor)) {
        // The newest rows were deleted, or an older copy was restored. New ids continue from what is left.
        const left = await latest();
        const through = [next?.floor, vanished?.through].reduce(
          (a, b) => (isAfter(b, a) ? b : a),
          floor,
        ) as Cursor;
        if (isAfter(floor, left))
          return { ...(await baselineAt(left)), baseline: true, vanished: { through } };
      }
      const proposal = await floorBelow(last, 0);
      // The next floor is dropped if its ids are gone and may be used again, or if the clock was set back.
      const isUnfounded = next && !isTimeCursor(next.floor) && isAfter(next.floor, proposal);
      if (next && (isUnfounded || next.since > began)) next = undefined;
      const dueAt = (next?.since ?? 0) + lateMs;
      if (next && began >= dueAt && !snapshot.hasSettlingBefore(dueAt + 1))
        [floor, floorAt, next] = [next.floor, next.since, undefined];
      if (!next && proposal !== undefined && isAfter(proposal, floor))
        next = { floor: proposal, since: clock.now() };
      if (!isAfter(vanished?.through, last)) vanished = undefined;
      return { floor, floorAt, next, vanished, oldThrough: undefined };
    },
  };
}
