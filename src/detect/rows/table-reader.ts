import { type Position, type Table, TRAIL_ROWS } from "../../source/table.ts";
import type { ReaderParts, RowReader } from "./reader.ts";

/** Reads a database's table by ranges, and keeps the marks by which its cursor tells old rows from recent ones. */
export function tableReader(table: Table, { lateMs, clock, checkpoint }: ReaderParts): RowReader {
  const { cursor } = table;
  const read: RowReader["read"] = (range) => table.read(range, checkpoint().marks);
  if (!cursor) return { read, begin: async () => ({ marks: undefined, latest: undefined }) };
  /** Where the next look starts. It is null until that is first worked out. */
  let trail: Position | undefined | null = null;

  return {
    read,
    async begin(carriesOn) {
      const newAfter = await cursor.last();
      trail = null;
      return { marks: { newAfter, ...(carriesOn && checkpoint().marks) }, latest: undefined };
    },
    async advance({ began, hasLostRows }) {
      let { marks: { newAfter, oldBefore = newAfter } = {}, latest } = checkpoint();
      if (latest && Math.abs(began - latest.since) >= lateMs)
        [oldBefore, latest] = [latest.position, undefined];
      // The newest rows may be gone, as after a restore. Those that then take their ids are not old.
      if (hasLostRows) {
        oldBefore &&= await cursor.last(oldBefore);
        const position = latest && (await cursor.last(latest.position));
        latest = latest && position ? { ...latest, position } : undefined;
        trail &&= await cursor.last(trail);
      }
      if (!latest) {
        const position = await cursor.last();
        if (position !== undefined && position !== oldBefore) latest = { position, since: clock.now() };
      }
      return { marks: { oldBefore }, latest };
    },
    async look(take) {
      const { marks = {} } = checkpoint();
      const known = marks.oldBefore ?? marks.newAfter;
      if (trail === null) trail = known && (await cursor.last(known, TRAIL_ROWS));
      let isFinished = true;
      for await (const page of cursor.since(trail, marks)) {
        isFinished = (await take(page)) && isFinished;
        if (isFinished && page.trail) trail = page.trail;
      }
    },
  };
}
