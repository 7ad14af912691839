import type { Clock } from "../../runtime/clock.ts";
import type { CursorOrder, Position, Table } from "../../source/table.ts";
import type { Checkpoint } from "./checkpoint.ts";
import type { Changes, RowReader } from "./reader.ts";

interface Parts {
  table: Table;
  /** What else the stored rows depend on. */
  followed: string[];
  lateMs: number;
  clock: Clock;
  checkpoint(): Checkpoint;
}

/** Reads a database's table by ranges, and keeps the marks by which its cursor tells old rows from recent ones. */
export function tableReader(parts: Parts): RowReader {
  const { table, followed, checkpoint } = parts;
  const layoutOf = async (): Promise<string> => `${await table.layout()}${JSON.stringify(followed)}`;
  const plain: RowReader = {
    begin: async () => ({ layout: await layoutOf() }),
    prepare: async () => ({ layout: await layoutOf() }),
    digests: (ranges) => table.digests(ranges),
    read: (range) => table.read(range, checkpoint().marks),
    unkeyed: () => table.unkeyed(),
    advance: async () => ({}),
  };
  return table.cursor ? { ...plain, ...withCursor(parts, table.cursor, layoutOf) } : plain;
}

function withCursor(parts: Parts, cursor: CursorOrder, layoutOf: () => Promise<string>): Partial<RowReader> {
  const { lateMs, clock, checkpoint } = parts;
  /** Where the next look starts. Losing it costs one longer look. */
  let trail: Position | undefined;

  async function begin(): Promise<Changes> {
    const layout = await layoutOf();
    const last = await cursor.last();
    trail = undefined;
    return { layout, marks: { newAfter: last, oldBefore: last }, latest: undefined };
  }

  async function fromRelease({ floor, oldThrough, vanished }: Checkpoint): Promise<Changes> {
    const old = vanished?.through ?? floor;
    const oldBefore = old === undefined ? undefined : await cursor.positionOf(old);
    const released = {
      floor: undefined,
      floorAt: undefined,
      next: undefined,
      oldThrough: undefined,
      vanished: undefined,
    };
    return { ...released, marks: { window: { floor, oldThrough }, oldBefore } };
  }

  return {
    begin,
    async prepare() {
      const saved = checkpoint();
      const layout = await layoutOf();
      if (saved.layout === undefined) return { layout, ...(await fromRelease(saved)) };
      // A position of another type could not even be compared.
      return saved.layout === layout ? {} : begin();
    },
    async advance({ began, hasLostRows }) {
      let { marks: { oldBefore } = {}, latest } = checkpoint();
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
    async *recent() {
      const saved = checkpoint();
      const { marks = {} } = saved.layout === undefined ? await fromRelease(saved) : saved;
      yield* cursor.since(marks.oldBefore, marks);
    },
    carryOn() {
      const { marks, layout } = checkpoint();
      return { layout, marks: { newAfter: marks?.oldBefore, ...marks } };
    },
    async look(take) {
      const { marks = {} } = checkpoint();
      let isFinished = true;
      for await (const page of cursor.since(trail ?? marks.oldBefore, marks)) {
        isFinished = (await take(page)) && isFinished;
        if (isFinished && page.trail) trail = page.trail;
      }
    },
  };
}
