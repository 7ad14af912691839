import { SECOND } from "../runtime/clock.ts";
import type { Row } from "../source/contract.ts";
import { type AppendDetection, type Cursor, keyColumns, type RowKey } from "../source/detection.ts";
import { Comparison, type Definition, definitionOf, finishEarlier, keyOf, toJson } from "./comparison.ts";
import { compareCursors, earliestNewTime, idBefore, isTime, laterOf, toCursor } from "./cursor-values.ts";
import type { Sweep } from "./sweep.ts";

const DEFAULT_LATE_SECONDS = 300;
/** A baseline looks this many ids back, for rows that are being written while it is taken. */
const BASELINE_IDS = 100;
/** With more rows than this in the window, a sweep that a commit started reads only its newest end. */
const SMALL_WINDOW = 500;
/** After an edit whose earlier query cannot be asked, more unseen rows than this are taken for old ones. */
const FLOOD = 100;

/**
 * Cursors do not arrive in order, so "after the last one" would lose rows. Instead each sweep reads a window,
 * from `floor` on, and reports the rows that it has not seen. The floor rises once nothing can appear below it.
 */
interface Checkpoint {
  definition: Definition;
  floor?: Cursor;
  /** The next floor, with the time at which it was proposed and the transactions that were open then. */
  next?: { floor: Cursor; since: number; open: string[] };
  /** Set while a baseline is taken: rows up to here are old. */
  oldThrough?: Cursor;
}

/** Finds the new rows of a growing collection. */
export class AppendDetector {
  /** Where to read from while the window is too large to read after every commit. */
  #shortcut: Cursor | undefined;

  constructor(private readonly detection: AppendDetection) {}

  async sweep(sweep: Sweep, thorough: boolean): Promise<void> {
    const saved = sweep.parts.memory.checkpoint<Checkpoint>("append");
    const isCurrent = saved && toJson(saved.definition) === toJson(definitionOf(this.detection));
    if (isCurrent && !thorough && this.#shortcut !== undefined) {
      const { last, lastNew } = await this.#read(sweep, this.#shortcut);
      this.#shortcut = lastNew ?? this.#shortcut;
      if (last !== undefined) return;
    }
    await this.#sweepWindow(sweep, isCurrent ? saved : await this.#begin(sweep, saved));
  }

  async #begin(sweep: Sweep, saved: Checkpoint | undefined): Promise<Checkpoint> {
    // Asked first: an edit that does not run changes nothing, and a row written from here on is news.
    let latest = await this.#latest(sweep);
    if (!saved) await sweep.forgetAll();
    else {
      const finished = await finishEarlier(sweep, this.detection, saved.definition, (earlier) =>
        new AppendDetector(earlier).#read(sweep, saved.floor, saved.oldThrough),
      );
      if (!finished && (await this.#canContinue(sweep, saved))) latest = undefined;
      if (!finished && latest === undefined && saved.definition.cursor === this.detection.cursor)
        return this.#save(sweep, { ...saved, definition: definitionOf(this.detection) });
    }
    return this.#baselineAt(sweep, latest);
  }

  async #canContinue(sweep: Sweep, { definition, floor }: Checkpoint): Promise<boolean> {
    if (definition.cursor !== this.detection.cursor) return false;
    if (toJson(definition.key) !== toJson(keyColumns(this.detection))) return false;
    let unseen = 0;
    for await (const rows of sweep.steps(this.detection.read(floor))) {
      unseen += rows.filter((row) => this.#isUnseen(sweep, row)).length;
      if (unseen > FLOOD) return false;
    }
    return true;
  }

  #baselineAt(sweep: Sweep, latest: Cursor | undefined): Promise<Checkpoint> {
    const floor = latest === undefined ? undefined : this.#floorBelow(sweep, latest, BASELINE_IDS);
    return this.#save(sweep, { definition: definitionOf(this.detection), floor, oldThrough: latest });
  }

  async #sweepWindow(sweep: Sweep, checkpoint: Checkpoint): Promise<void> {
    const { definition, oldThrough } = checkpoint;
    let { floor, next } = checkpoint;
    // Asked before the reading, which then holds everything that was waited for.
    const hasSettled = await this.#hasSettled(sweep, checkpoint);
    const { comparison, count, last, lastNew } = await this.#read(sweep, floor, oldThrough);
    this.#shortcut = count > SMALL_WINDOW ? (lastNew ?? this.#shortcut ?? last) : undefined;

    // An id that is gone may be given to a new row. A time that is still in the window names the same row.
    await comparison.dropAbsent(({ value }) => {
      const cursor: Cursor = JSON.parse(value);
      const isInWindow = floor === undefined || compareCursors(cursor, floor) >= 0;
      return isInWindow && this.#isTime(cursor) ? "keep" : undefined;
    });
    if (last === undefined && floor !== undefined && !this.#isTime(floor)) {
      // The newest rows were deleted, or an older copy was restored. New ids continue from what is left.
      const latest = await this.#latest(sweep);
      if (latest !== undefined && compareCursors(latest, floor) >= 0) return;
      const { floor: lower } = await this.#baselineAt(sweep, latest);
      await this.#read(sweep, lower, latest);
      return void (await this.#save(sweep, { definition, floor: lower }));
    }

    const proposal = last === undefined ? undefined : this.#floorBelow(sweep, last, 0);
    if (next && (proposal === undefined || compareCursors(proposal, next.floor) < 0)) next = undefined;
    if (next && hasSettled) [floor, next] = [next.floor, undefined];
    if (!next && proposal !== undefined && laterOf(floor, proposal) !== floor) {
      const open = (await this.detection.openTransactions?.()) ?? [];
      next = { floor: proposal, since: sweep.parts.clock.now(), open };
    }
    if (toJson({ definition, floor, next }) !== toJson(checkpoint))
      await this.#save(sweep, { definition, floor, next });
  }

  async #hasSettled(sweep: Sweep, { floor, next }: Checkpoint): Promise<boolean> {
    if (!next || sweep.parts.clock.now() - next.since < this.#lateMs) return false;
    const open = next.open.length > 0 ? await this.detection.openTransactions?.() : [];
    if (open?.some((name) => next.open.includes(name))) return false;
    for await (const rows of sweep.steps(this.detection.readUncommitted?.(floor) ?? [])) {
      const below = rows.filter((row) => laterOf(next.floor, this.#cursorOf(row)) === next.floor);
      if (below.some((row) => this.#isUnseen(sweep, row))) return false;
    }
    return true;
  }

  async #read(sweep: Sweep, from: Cursor | undefined, oldThrough?: Cursor) {
    let count = 0;
    let last: Cursor | undefined;
    let lastNew: Cursor | undefined;
    const comparison = new Comparison(sweep, this.detection, {
      identify: (row, key) => this.#identify(row, key) ?? `${this.detection.cursor}: the cursor is NULL`,
      judge: (row) => {
        const cursor = this.#cursorOf(row);
        lastNew = laterOf(lastNew, cursor);
        return { events: laterOf(oldThrough, cursor) === oldThrough ? [] : [{}] };
      },
    });
    for await (const rows of sweep.steps(this.detection.read(from))) {
      await comparison.take(rows);
      count += rows.length;
      for (const row of rows) last = laterOf(last, this.#cursorOf(row));
    }
    return { comparison, count, last, lastNew };
  }

  async #latest(sweep: Sweep): Promise<Cursor | undefined> {
    if (this.detection.latest) return this.detection.latest();
    let latest: Cursor | undefined;
    for await (const rows of sweep.steps(this.detection.read(undefined))) {
      for (const row of rows) latest = laterOf(latest, this.#cursorOf(row));
    }
    return latest;
  }

  async #save(sweep: Sweep, checkpoint: Checkpoint): Promise<Checkpoint> {
    await sweep.commit(() => sweep.parts.memory.saveCheckpoint("append", checkpoint));
    return checkpoint;
  }

  #identify(row: Row, key: RowKey | undefined) {
    const cursor = this.#cursorOf(row);
    if (!key || cursor === undefined) return undefined;
    return { key: JSON.stringify([String(cursor), ...key]), value: JSON.stringify(cursor) };
  }

  #isUnseen(sweep: Sweep, row: Row): boolean {
    const identity = this.#identify(row, keyOf(this.detection, row));
    return identity !== undefined && !sweep.parts.memory.find(identity.key);
  }

  #floorBelow(sweep: Sweep, cursor: Cursor, ids: number): Cursor | undefined {
    return this.#isTime(cursor)
      ? earliestNewTime(cursor, sweep.parts.clock.now(), this.#lateMs)
      : idBefore(cursor, ids);
  }

  #isTime(cursor: Cursor): boolean {
    return isTime(cursor, keyColumns(this.detection).join() === this.detection.cursor);
  }

  #cursorOf(row: Row): Cursor | undefined {
    return toCursor(row[this.detection.cursor]);
  }

  get #lateMs(): number {
    return (this.detection.lateSeconds ?? DEFAULT_LATE_SECONDS) * SECOND;
  }
}
