import pLimit from "p-limit";
import { type Clock, SECOND } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Finder } from "../record/holds.ts";
import { RowState, type Snapshot } from "../snapshot.ts";
import type { Detector, Sweep } from "../sweep.ts";
import { appendJudge } from "./append.ts";
import { type Checkpoint, type Definition, definitionOf, type RowDetection } from "./checkpoint.ts";
import { Comparison } from "./comparison.ts";
import { FEW_ROWS, settleDepartures } from "./departures.ts";
import { diffJudge, followedColumns } from "./diff.ts";
import { finishEarlier } from "./edit.ts";
import { Intake, type IntakeParts, type Tally } from "./intake.ts";
import { type Judge, rowKeyOf } from "./judge.ts";
import { type Changes, type RowReader, wholeReader } from "./reader.ts";
import { tableReader } from "./table-reader.ts";
import { unpadKeys } from "./upgrade.ts";
import { windowReader } from "./window-reader.ts";

const DEFAULT_LATE_SECONDS = 300;
/** After this many sweeps in a row that found new rows only behind it, a cursor is not believed. */
const MOST_MISSES = 5;
/** A table of up to this many rows is compared so quickly that `holdOver` can count all that a commit did. */
const SMALL_TABLE = 20_000;
/** After an edit that got no last sweep, more unseen rows than this are taken for the edit's doing. */
const MOST_CARRIED_OVER = 100;

interface Parts {
  kind: EventKind;
  snapshot: Snapshot;
  clock: Clock;
}

/** Takes an append or a diff through its baselines, looks and comparisons. comparison.ts explains those. */
export class RowDetector implements Detector {
  readonly #definition: Definition;
  readonly #judge: Judge;
  readonly #reader: RowReader;
  readonly #oneLookAtATime = pLimit(1);
  /** The checkpoint is this definition's, and its marks suit the host's columns. */
  #isPrepared = false;

  constructor(
    private readonly parts: Parts,
    private readonly detection: RowDetection,
  ) {
    const { kind, snapshot } = parts;
    this.#definition = definitionOf(detection);
    this.#judge =
      detection.mode === "diff" ? diffJudge(kind, detection) : appendJudge(kind, detection, snapshot);
    this.#reader = readerOf(parts, detection, () => this.#checkpoint());
  }

  shortcut(): "none" | "doubtful" | "good" {
    if (!this.#reader.look || !this.#isPrepared || this.#looksWithComparison()) return "none";
    return this.#trustsCursor() ? "good" : "doubtful";
  }

  look(sweep: Sweep): Promise<void> {
    return this.#look(sweep, "look");
  }

  async sweep(sweep: Sweep, isThorough: boolean): Promise<void> {
    const saved = this.#checkpoint();
    if (!saved) await this.#begin(sweep, "first", await this.#reader.begin());
    else if (toJson(saved.definition) !== toJson(this.#definition)) await this.#followEdit(sweep, saved);
    await this.#prepare(sweep);
    await this.#look(sweep, this.#looksWithComparison() ? "comparison" : "look");
    if (this.#reader.look) sweep.onWatching();

    await this.#compare(sweep, "comparison", isThorough);
    // A commit in the middle of a comparison is seen in part. A second one counts the rest before any is published.
    if (sweep.kind.holdOver !== undefined && this.detection.table && sweep.isCounting("comparison"))
      await this.#compare(sweep, "recheck", false);
    await sweep.decide("comparison");
    if (sweep.isCounting("comparison")) sweep.againAt(sweep.clock.now());
  }

  #look(sweep: Sweep, finder: Finder): Promise<void> {
    return this.#oneLookAtATime(async () => {
      const parts = this.#intakeParts(sweep, finder);
      const intake = new Intake(parts, RowState.unplaced, this.#checkpoint().baseline);
      await this.#reader.look?.(async (page) => {
        await intake.take(page);
        return !intake.isUnsettled;
      });
      await this.#noteMisses(sweep, parts.tally);
      await sweep.decide("look");
    });
  }

  async #compare(sweep: Sweep, finder: Finder, isThorough: boolean, isLastSweep = false): Promise<void> {
    const { snapshot, kind, clock, logger } = sweep;
    const began = clock.now();
    const { baseline } = this.#checkpoint();
    const parts = this.#intakeParts(sweep, finder);
    const comparison = new Comparison(parts, this.#reader, baseline);
    await comparison.run();
    // A table that was emptied in the middle of it is seen only in part to be gone.
    const missing = snapshot.countMissing(snapshot.ranges()[0]?.id ?? 0);
    if (this.detection.mode === "diff" && this.detection.table && missing > FEW_ROWS) await comparison.run();
    if (isThorough) await comparison.checkUnkeyed();

    const ranges = snapshot.ranges();
    const rows = ranges.reduce((sum, range) => sum + range.rows, 0);
    const firstRangeId = ranges[0]?.id ?? 0;
    const { left, changes } = await settleDepartures(parts, this.#checkpoint(), {
      firstRangeId,
      rows,
      isLastSweep,
    });
    const advanced = await this.#reader.advance({ began, hasLostRows: left > 0 });
    await this.#update(sweep, { ...changes, rows, baseline: undefined, ...advanced });
    await this.#noteMisses(sweep, parts.tally);
    // A row that was due by then and is still resting has left, or is as it was again.
    const dueBefore = began - (kind.settleSeconds ?? 0) * SECOND;
    if (snapshot.hasRestsFrom(dueBefore)) await sweep.commit(() => snapshot.endRestsFrom(dueBefore));

    if (baseline) logger.info({ event: kind.name, rows }, "baseline recorded");
    if (advanced.baseline) await this.#compare(sweep, finder, false, isLastSweep);
  }

  async #begin(
    sweep: Sweep,
    baseline: "first" | "afterEdit",
    start: Changes,
    keepsRows = false,
  ): Promise<void> {
    if (!keepsRows) await sweep.forgetAll();
    await sweep.commit(() => {
      sweep.snapshot.saveCheckpoint(this.detection.mode, {
        ...start,
        definition: this.#definition,
        baseline,
      });
      sweep.snapshot.resetRanges(true);
    });
  }

  async #prepare(sweep: Sweep): Promise<void> {
    const changes = await this.#reader.prepare();
    const { layout, baseline } = this.#checkpoint();
    if (layout === undefined) {
      await unpadKeys(sweep, this.detection);
      changes.baseline ??= baseline ?? "upgrade";
    }
    await this.#update(sweep, changes);
    this.#isPrepared = true;
  }

  async #followEdit(sweep: Sweep, saved: Checkpoint): Promise<void> {
    // Asked first: an edit that does not run changes nothing, and a row written from here on is news.
    const start = await this.#reader.begin();
    const detection = this.detection as { earlier?(version: string): RowDetection };
    const isFinished = await finishEarlier(sweep, detection, saved.definition, {
      lastSweep: async (earlier) => {
        const detector = new RowDetector(this.parts, earlier);
        await detector.#prepare(sweep);
        await detector.#compare(sweep, "comparison", false, true);
      },
      tryEdited: () => this.#reader.begin(),
    });
    const hasSameColumns =
      toJson({ ...saved.definition, version: this.detection.version }) === toJson(this.#definition);
    const { layout = start.layout } = this.#checkpoint();
    const carriesOn =
      !isFinished && hasSameColumns && layout === start.layout && (await this.#hasFewUnseen());
    await this.#begin(
      sweep,
      "afterEdit",
      carriesOn ? { ...this.#checkpoint(), ...this.#reader.carryOn?.() } : start,
      hasSameColumns,
    );
  }

  async #hasFewUnseen(): Promise<boolean> {
    if (!this.#reader.recent) return false;
    let unseen = 0;
    for await (const { rows } of this.#reader.recent()) {
      for (const row of rows) {
        const key = rowKeyOf(this.detection, row);
        if (key && !this.parts.snapshot.find(this.#judge.identityOf(row, key))) unseen++;
      }
      if (unseen > MOST_CARRIED_OVER) return false;
    }
    return true;
  }

  async #noteMisses(sweep: Sweep, { recent, old }: Tally): Promise<void> {
    if (!this.#reader.look || recent + old === 0) return;
    const before = this.#checkpoint().misses ?? 0;
    await this.#update(sweep, { misses: recent > 0 ? undefined : Math.min(before + 1, MOST_MISSES) });
    if (recent === 0 && before === MOST_MISSES - 1)
      sweep.logger.warn(
        { event: sweep.kind.name, cursor: this.#definition.cursor },
        "new rows keep coming behind the cursor, where they are found later; choose a column that grows",
      );
  }

  /** Writes only what has changed, so that an idle sweep costs no disk flush. */
  async #update(sweep: Sweep, changes: Changes): Promise<void> {
    const changed = (): Checkpoint => ({ ...this.#checkpoint(), ...changes });
    if (toJson(changed()) === toJson(this.#checkpoint())) return;
    await sweep.commit(() => {
      const [before, after] = [this.#checkpoint(), changed()];
      sweep.snapshot.saveCheckpoint(this.detection.mode, after);
      if (after.layout !== before.layout || changes.baseline)
        sweep.snapshot.resetRanges(after.baseline !== undefined);
    });
  }

  #intakeParts(sweep: Sweep, finder: Finder): IntakeParts {
    const tally = { recent: 0, old: 0, returned: 0 };
    return {
      sweep,
      detection: this.detection,
      judge: this.#judge,
      finder,
      trustsCursor: this.#trustsCursor(),
      tally,
    };
  }

  #trustsCursor(): boolean {
    return (this.#checkpoint().misses ?? 0) < MOST_MISSES;
  }

  #looksWithComparison(): boolean {
    if (this.parts.kind.holdOver === undefined) return false;
    const { baseline, rows = 0 } = this.#checkpoint();
    return !baseline && rows <= SMALL_TABLE;
  }

  /** There is none until the first sweep has begun. */
  #checkpoint(): Checkpoint {
    return this.parts.snapshot.checkpoint(this.detection.mode) as Checkpoint;
  }
}

function readerOf(
  { kind, snapshot, clock }: Parts,
  detection: RowDetection,
  checkpoint: () => Checkpoint,
): RowReader {
  const { table } = detection;
  if (detection.mode === "diff") {
    const followed = followedColumns(kind, detection);
    return table
      ? tableReader({ table, followed, lateMs: 0, clock, checkpoint })
      : wholeReader(() => detection.read(), checkpoint);
  }
  const { cursor, lateSeconds = DEFAULT_LATE_SECONDS } = detection;
  const common = { lateMs: lateSeconds * SECOND, clock, checkpoint };
  if (table) return tableReader({ ...common, table, followed: [] });
  if (cursor !== undefined) return windowReader({ ...common, detection, cursor, snapshot });
  return wholeReader(() => detection.read(undefined), checkpoint);
}
