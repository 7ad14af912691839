import { toJson } from "../runtime/json.ts";
import type { AppendDetection, Cursor } from "../source/detection.ts";
import { AppendReader, type Reading, type Witness } from "./append-reader.ts";
import { isAfter } from "./cursor-values.ts";
import { type Definition, definitionOf, finishEarlier } from "./edit.ts";
import type { Sweep } from "./sweep.ts";

/** A baseline looks this many ids back, for rows that are being written while it is taken. */
const BASELINE_IDS = 100;
/** With more rows than this in the window, a sweep that a commit started reads only its newest end. */
const SMALL_WINDOW = 500;
/** Where old rows could be mistaken for new ones, more than this at once are taken for old. */
const FLOOD = 100;

/**
 * Cursors do not arrive in order, so "after the last one" would lose rows. Instead each sweep reads a window,
 * from `floor` on, and reports the rows that it has not seen. The floor rises once nothing can appear below it.
 */
interface Checkpoint {
  definition: Definition;
  floor?: Cursor;
  /** What the clock showed when the floor was worked out. */
  floorAt?: number;
  /** The next floor, with the time at which it was proposed and the transactions that were open then. */
  next?: { floor: Cursor; since: number; open: string[] };
  /** Set while a baseline is taken: rows up to here are old. */
  oldThrough?: Cursor;
  /** The newest row when a floor was last proposed. */
  witness?: Witness;
  /** One of the oldest rows at that time, which an older backup holds too. */
  early?: Witness;
  /** Set when the newest ids vanish: how far they went, and rows by which to tell that they are back. */
  vanished?: { through: Cursor; witness: Witness; early?: Witness };
}

/** Finds the new rows of a growing collection. */
export function appendDetector(
  detection: AppendDetection,
): (sweep: Sweep, thorough: boolean) => Promise<void> {
  // Where to read from while the window is too large to read after every commit.
  let shortcut: Cursor | undefined;
  return async (sweep, thorough) => {
    if (!thorough && shortcut !== undefined) {
      const { last, lastNew } = await new AppendReader(sweep, detection).read(shortcut);
      shortcut = lastNew ?? shortcut;
      if (last) return;
    }
    const before = shortcut;
    shortcut = undefined;
    const { count, last, lastNew } = await new WindowSweep(sweep, detection).run();
    if (count <= SMALL_WINDOW) return;
    shortcut = lastNew ?? (isAfter(before, last?.cursor) ? undefined : before) ?? last?.cursor;
    // Rows below the floor are forgotten, and would be taken for new.
    const floor = sweep.parts.memory.checkpoint<Checkpoint>("append")?.floor;
    if (isAfter(floor, shortcut)) shortcut = floor;
  };
}

class WindowSweep {
  readonly #reader: AppendReader;
  readonly #definition: Definition;

  constructor(
    private readonly sweep: Sweep,
    private readonly detection: AppendDetection,
  ) {
    this.#reader = new AppendReader(sweep, detection);
    this.#definition = definitionOf(detection);
  }

  async run(): Promise<Reading> {
    return this.#read(await this.#startingPoint());
  }

  async #startingPoint(): Promise<Checkpoint> {
    const { sweep, detection } = this;
    const saved = sweep.parts.memory.checkpoint<Checkpoint>("append");
    if (saved && toJson(saved.definition) === toJson(this.#definition))
      return this.#unlessRestored(await this.#unlessClockWentBack(saved));

    // Asked first: an edit that does not run changes nothing, and a row written from here on is news.
    const latest = await this.#reader.latest();
    if (!saved) {
      await sweep.forgetAll();
      return this.#baseline(latest);
    }
    const isFinished = await finishEarlier(sweep, detection, saved.definition, {
      lastSweep: (earlier) => new AppendReader(sweep, earlier).read(saved.floor, saved.oldThrough),
      tryEdited: () => this.#reader.latest(),
    });
    const hasSameColumns =
      toJson({ ...saved.definition, version: detection.version }) === toJson(this.#definition);
    if (isFinished || !hasSameColumns || (await this.#reader.hasMoreUnseenThan(FLOOD, saved.floor)))
      return this.#save(this.#stillWaiting(saved, await this.#baselineAt(latest)));
    return this.#save({ ...saved, definition: this.#definition });
  }

  // A window that was held open for late rows stays open, if the edit left the cursor as it was.
  #stillWaiting({ definition, floor, floorAt, next }: Checkpoint, baseline: Checkpoint): Checkpoint {
    if (!next || baseline.floor === undefined || definition.cursor !== this.detection.cursor) return baseline;
    const isComparable =
      typeof next.floor === typeof baseline.floor &&
      this.#reader.isTime(next.floor) === this.#reader.isTime(baseline.floor);
    return isComparable && isAfter(baseline.floor, floor) ? { ...baseline, floor, floorAt } : baseline;
  }

  // A floor that was set while the clock ran ahead would hide every row until that time came.
  async #unlessClockWentBack(saved: Checkpoint): Promise<Checkpoint> {
    const { floor, floorAt = 0, oldThrough } = saved;
    if (floor === undefined || !this.#reader.isTime(floor) || floorAt <= this.sweep.parts.clock.now())
      return saved;
    return this.#save({
      ...(await this.#baselineAt(floor)),
      oldThrough: isAfter(oldThrough, floor) ? oldThrough : floor,
    });
  }

  // A host that starts empty and then gets its backup would otherwise announce all of its history.
  async #unlessRestored(saved: Checkpoint): Promise<Checkpoint> {
    const { vanished, floor } = saved;
    if (!vanished) return saved;
    const { witness, early } = vanished;
    const isBack = (early && (await this.#reader.hasEarly(early))) || (await this.#reader.has(witness));
    if (!isBack) return saved;
    return (await this.#reader.hasMoreUnseenThan(FLOOD, floor)) ? this.#baseline(vanished.through) : saved;
  }

  async #read(checkpoint: Checkpoint): Promise<Reading> {
    const { floor, witness, early, vanished } = checkpoint;
    // Asked before the reading, which then holds everything that was waited for.
    const hasSettled = await this.#hasSettled(checkpoint);
    const reading = await this.#reader.read(floor, checkpoint.oldThrough);

    // An id that is gone may be given to a new row. A time that is still in the window names the same row.
    let highestGone = floor;
    await reading.comparison.dropAbsent(({ value }) => {
      const cursor: Cursor = JSON.parse(value);
      if (isAfter(cursor, highestGone)) highestGone = cursor;
      return this.#reader.isTime(cursor) && !isAfter(floor, cursor) ? "keep" : undefined;
    });
    if (reading.last || floor === undefined || this.#reader.isTime(floor)) {
      const advanced = await this.#advance(checkpoint, reading.last, hasSettled);
      if (toJson(advanced) !== toJson(checkpoint)) await this.#save(advanced);
      return reading;
    }

    // The newest rows were deleted, or an older copy was restored. New ids continue from what is left.
    const latest = await this.#reader.latest();
    if (!isAfter(floor, latest)) return reading;
    const through = highestGone ?? floor;
    const gone = early && !(await this.#reader.hasEarly(early)) ? early : undefined;
    const highest =
      witness && isAfter(through, vanished?.through) ? { through, witness, early: gone } : vanished;
    return this.#read(await this.#baseline(latest, highest));
  }

  async #hasSettled({ floor, next }: Checkpoint): Promise<boolean> {
    if (!next || this.sweep.parts.clock.now() - next.since < this.#reader.lateMs) return false;
    const open = next.open.length > 0 ? await this.detection.openTransactions?.() : [];
    if (open?.some((name) => next.open.includes(name))) return false;
    return !(await this.#reader.hasUncommitted(floor, next.floor));
  }

  async #advance(
    checkpoint: Checkpoint,
    last: Witness | undefined,
    hasSettled: boolean,
  ): Promise<Checkpoint> {
    let { floor, floorAt, next, witness, early, vanished } = checkpoint;
    const now = this.sweep.parts.clock.now();
    const proposal = last && (await this.#reader.floorBelow(last.cursor, 0));
    // The ids that it stood on are gone and may be used again, or the clock was set back.
    const isUnfounded = next && !this.#reader.isTime(next.floor) && isAfter(next.floor, proposal);
    if (next && (isUnfounded || next.since > now)) next = undefined;
    if (next && hasSettled) [floor, floorAt, next] = [next.floor, next.since, undefined];
    if (!next && proposal !== undefined && isAfter(proposal, floor)) {
      next = { floor: proposal, since: now, open: (await this.detection.openTransactions?.()) ?? [] };
      witness = last;
      if (!this.#reader.isTime(proposal)) early = await this.#reader.early(FLOOD);
    }
    if (!isAfter(vanished?.through, last?.cursor)) vanished = undefined;
    return { definition: this.#definition, floor, floorAt, next, witness, early, vanished };
  }

  async #baseline(latest: Cursor | undefined, vanished?: Checkpoint["vanished"]): Promise<Checkpoint> {
    return this.#save({ ...(await this.#baselineAt(latest)), vanished });
  }

  async #baselineAt(latest: Cursor | undefined): Promise<Checkpoint> {
    const floor = latest === undefined ? undefined : await this.#reader.floorBelow(latest, BASELINE_IDS);
    return { definition: this.#definition, floor, floorAt: this.sweep.parts.clock.now(), oldThrough: latest };
  }

  async #save(checkpoint: Checkpoint): Promise<Checkpoint> {
    await this.sweep.commit(() => this.sweep.parts.memory.saveCheckpoint("append", checkpoint));
    return checkpoint;
  }
}
