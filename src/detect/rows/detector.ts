import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { SECOND } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import { type Shape, TRAIL_ROWS } from "../../source/table.ts";
import { FEW_ROWS, type Finder, MANY_ROWS } from "../record/holds.ts";
import { RowState } from "../snapshot.ts";
import type { Detector, Sweep } from "../sweep.ts";
import { appendJudge } from "./append.ts";
import { type Checkpoint, definitionOf, identityColumns, type RowDetection } from "./checkpoint.ts";
import { checkUnkeyed, compare } from "./comparison.ts";
import { settleDepartures } from "./departures.ts";
import { diffJudge } from "./diff.ts";
import { type Witness, withEarlier } from "./edit.ts";
import { Intake, type IntakeParts } from "./intake.ts";
import type { Judge } from "./judge.ts";
import { type Changes, type RowReader, wholeReader } from "./reader.ts";
import { tableReader } from "./table-reader.ts";
import { respellKeys, upgrade } from "./upgrade.ts";
import { windowReader } from "./window-reader.ts";

/** A text cursor is trusted once this many sweeps in a row find new rows at its end. Any other, until as many find them behind it. */
const STREAK = 5;
/** A table of up to this many rows is compared so quickly that `holdOver` can count all that a commit did. */
const SMALL_TABLE = 20_000;

type Parts = Pick<Sweep, "kind" | "snapshot" | "clock">;

/** Runs the looks and comparisons of an append or a diff (comparison.ts), and takes in edits of its config (edit.ts). */
export class RowDetector implements Detector {
  readonly #judge: Judge;
  readonly #reader: RowReader;
  readonly #oneLookAtATime = pLimit(1);
  readonly #underWay: IntakeParts["underWay"] = {};
  /** The checkpoint is this definition's, and its marks suit the host's columns. */
  #isPrepared = false;
  #witnesses: Witness[] = [];
  /** The last rows that the last look saw. */
  #tail: string[] = [];
  #rows = 0;

  constructor(
    private readonly parts: Parts,
    private readonly detection: RowDetection,
  ) {
    this.#judge = judgeOf(parts, detection);
    this.#reader = readerOf(parts, detection, () => this.#checkpoint());
  }

  shortcut(): "none" | "doubtful" | "good" {
    if (!this.#canLook() || this.#looksWithComparison()) return "none";
    return this.#trustsCursor() ? "good" : "doubtful";
  }

  look(sweep: Sweep, finder: Finder = "look"): Promise<void> {
    return this.#oneLookAtATime(async () => {
      if (!this.#canLook()) return;
      const parts = this.#intakeParts(sweep, finder);
      const intake = new Intake(parts, RowState.unplaced, parts.checkpoint.baseline === true);
      const absent = new Set(this.#tail);
      // Cleared first, because a look that fails midway has moved the reader past these rows.
      this.#tail = [];
      let tail: string[] = [];
      try {
        await this.#reader.look?.(async (page) => {
          await intake.take(page);
          tail = [...tail, ...page.rows.map(this.#judge.identityOf)];
          for (const identity of tail) absent.delete(identity);
          tail = tail.slice(-TRAIL_ROWS);
          return !intake.isUnsettled;
        });
        // A diff's row may only have had its cursor set back, and many rows have to wait (departures.ts).
        if (this.detection.mode === "append" && absent.size > 0 && absent.size <= FEW_ROWS)
          await intake.lose([...absent]);
        this.#tail = tail;
      } finally {
        this.#underWay.look = undefined;
      }
      await this.#noteStreak(parts);
      await sweep.decide("look");
    });
  }

  async sweep(sweep: Sweep, isThorough: boolean): Promise<void> {
    await this.#oneLookAtATime(() => this.#prepare(sweep));
    await this.look(sweep, this.#looksWithComparison() ? "comparison" : "look");
    if (this.#canLook()) sweep.onWatching();

    const isCounting = (): boolean => sweep.holds.isCounting(sweep.kind, "comparison");
    await this.#compare(sweep, "comparison", isThorough);
    // A commit in the middle of a comparison is seen in part. A second one counts the rest before any is published.
    if (sweep.kind.holdOver !== undefined && this.detection.table && isCounting())
      await this.#compare(sweep, "recheck", false);
    // Under a cursor of its own, such as an update time, an ordinary bulk change announces known rows too.
    const definition = definitionOf(this.detection);
    const few = identityColumns(definition).length > definition.key.length ? MANY_ROWS : FEW_ROWS;
    await sweep.decide("comparison", Math.max(few, this.#rows / 2) * (1 + this.#judge.onRemoval.length));
    if (isCounting()) sweep.againAt(sweep.clock.now());
  }

  async #compare(sweep: Sweep, finder: Finder, isThorough: boolean): Promise<void> {
    const { snapshot, kind, clock, logger } = sweep;
    const began = clock.now();
    const parts = this.#intakeParts(sweep, finder);
    await compare(parts, this.#reader);
    if (isThorough) await checkUnkeyed(parts);
    this.#underWay.comparison = undefined;

    const { hasLostRows, ...returns } = await settleDepartures(parts);
    const advanced = await this.#reader.advance?.({ began, hasLostRows });
    const ended = { baseline: undefined, earlier: undefined, doubt: undefined };
    await this.#update(sweep, { ...ended, ...returns, ...advanced });
    [this.#witnesses, this.#rows] = [[], snapshot.countRows()];
    await this.#noteStreak(parts);
    // A row that was due by then and is still settling has left, or has changed back.
    const dueBefore = began - (kind.settleSeconds ?? 0) * SECOND;
    if (snapshot.hasSettlingBefore(dueBefore))
      await sweep.commit(() => snapshot.endSettlingBefore(dueBefore));

    if (parts.checkpoint.baseline) logger.info({ event: kind.name, rows: this.#rows }, "baseline recorded");
    if (advanced?.baseline) await this.#compare(sweep, finder, false);
  }

  /** Brings the checkpoint into line with the config and the host. A query that does not run changes nothing. */
  async #prepare(sweep: Sweep): Promise<void> {
    const { detection } = this;
    const shape = await detection.table?.describe();
    const saved: Checkpoint | undefined = this.#checkpoint();
    if (saved && !saved.followed) {
      const run = (one: RowDetection) => upgrade(sweep, one, judgeOf(this.parts, one), saved);
      if (!(await withEarlier(sweep, saved.definition, run))) await run(detection);
    }
    await this.#beginTransition(sweep, this.#checkpoint(), shape);
    this.#witnesses = [];
    for (const definition of this.#checkpoint().earlier ?? []) {
      const isWitness = await withEarlier(sweep, definition, async (earlier) => {
        await earlier.table?.describe();
        if (earlier.table)
          this.#witnesses.push({ table: earlier.table, judge: judgeOf(this.parts, earlier) });
      });
      if (!isWitness) await this.#update(sweep, { doubt: this.#checkpoint().doubt ?? "edited" });
    }
    await this.#update(sweep, { followed: this.#judge.followed, ...(await this.#reader.prepare?.()) });
    this.#isPrepared = true;
  }

  async #beginTransition(
    sweep: Sweep,
    saved: Checkpoint | undefined,
    shape: Shape | undefined,
  ): Promise<void> {
    const { detection } = this;
    const definition = saved && sweep.kind.detect !== detection ? saved.definition : definitionOf(detection);
    const isEdited = !saved || toJson(saved.definition) !== toJson(definition);
    const [isMoved, isRetyped] = [saved?.database !== shape?.database, saved?.layout !== shape?.layout];
    if (!isEdited && !isMoved && !isRetyped) return;
    this.#isPrepared = false;
    if (saved && isEdited) sweep.logger.info({ event: sweep.kind.name }, "its detection was edited");
    const hasSameCursor = saved?.definition.cursor === definition.cursor;
    // A list and a query neither spell their rows alike, nor can one run the other's earlier version.
    const isSameWay = saved?.definition.isList === definition.isList;
    // A source in code has no earlier query to ask, and only a cursor tells what has happened since its last sweep.
    const keepsRows =
      isSameWay &&
      isDeepStrictEqual(saved?.definition.key, definition.key) &&
      (shape !== undefined || (!detection.earlier && !!definition.cursor && hasSameCursor));
    // The cursor is read first, so that a row which is written from here on makes an event.
    const start = await this.#reader.begin(keepsRows && !isMoved && !isRetyped);
    const common = { ...start, ...shape, definition, followed: this.#judge.followed };
    this.#tail = [];

    if (saved && keepsRows) {
      if (isRetyped && hasSameCursor) await respellKeys(sweep, detection);
      const earlier = isEdited ? [...(saved.earlier ?? []), saved.definition] : saved.earlier;
      const doubt = isMoved ? "database" : (saved.doubt ?? (isEdited ? undefined : "repeated"));
      return this.#update(sweep, { ...common, earlier, doubt });
    }
    if (saved && isSameWay)
      await withEarlier(sweep, saved.definition, async (earlier) => {
        const last = new RowDetector(this.parts, earlier);
        await last.#prepare(sweep);
        await last.#compare(sweep, "comparison", false);
      });
    await sweep.forgetAll();
    await this.#update(sweep, { ...common, baseline: true });
  }

  async #noteStreak({ sweep, checkpoint, tally: { recent, old } }: IntakeParts): Promise<void> {
    if (this.detection.mode === "diff" || !checkpoint.marks?.oldBefore || recent + old === 0) return;
    const trusted = this.#trustsCursor();
    const { streak: before = 0 } = this.#checkpoint();
    const sign = Math.sign(recent) - Math.sign(old);
    await this.#update(sweep, { streak: sign * Math.min(Math.max(0, sign * before) + 1, STREAK) });
    if (trusted && !this.#trustsCursor())
      sweep.logger.warn(
        { event: sweep.kind.name, cursor: this.detection.cursor },
        "new rows come behind the cursor, where they are found later; choose a column that grows",
      );
  }

  /** Writes only what has changed, so that an idle sweep costs no disk flush. */
  async #update(sweep: Sweep, changes: Changes): Promise<void> {
    const changed = (): Checkpoint => ({ ...this.#checkpoint(), ...changes });
    if (toJson(changed()) === toJson({ ...this.#checkpoint() })) return;
    await sweep.commit(() => {
      const isFollowedAlike = isDeepStrictEqual(changed().followed, this.#checkpoint()?.followed);
      sweep.snapshot.saveCheckpoint(this.detection.mode, changed());
      if (changes.definition || changes.baseline || !isFollowedAlike) sweep.snapshot.resetRanges();
    });
  }

  #intakeParts(sweep: Sweep, finder: Finder): IntakeParts {
    return {
      sweep,
      finder,
      detection: this.detection,
      judge: this.#judge,
      witnesses: this.#witnesses,
      checkpoint: this.#checkpoint(),
      trustsCursor: this.#trustsCursor(),
      tally: { recent: 0, old: 0, returned: 0 },
      underWay: this.#underWay,
    };
  }

  /** Whether new rows come at the cursor's end. A diff's cursor shows no removal, and makes no row old. */
  #trustsCursor(): boolean {
    const { streak = 0, marks: { oldBefore } = {} } = this.#checkpoint();
    const isText = oldBefore !== undefined && this.detection.table?.cursor?.isText(oldBefore);
    return this.detection.mode === "append" && (isText ? streak === STREAK : streak > -STREAK);
  }

  /** During a baseline or an edit, only an append's cursor tells which rows are new. */
  #canLook(): boolean {
    const { baseline, earlier, doubt } = this.#checkpoint() ?? {};
    return (
      this.#isPrepared &&
      !!this.#reader.look &&
      (this.detection.mode === "append" || !(baseline || earlier || doubt))
    );
  }

  #looksWithComparison(): boolean {
    if (this.parts.kind.holdOver === undefined || this.#checkpoint().baseline) return false;
    this.#rows ||= this.parts.snapshot.countRows();
    return this.#rows <= SMALL_TABLE;
  }

  /** There is none until the first sweep has begun. */
  #checkpoint(): Checkpoint {
    return this.parts.snapshot.checkpoint(this.detection.mode) as Checkpoint;
  }
}

function judgeOf({ kind, snapshot }: Parts, detection: RowDetection): Judge {
  return detection.mode === "diff" ? diffJudge(kind, detection) : appendJudge(kind, detection, snapshot);
}

function readerOf(
  { snapshot, clock }: Parts,
  detection: RowDetection,
  checkpoint: () => Checkpoint,
): RowReader {
  const { table, cursor } = detection;
  const { lateSeconds = 300 } = detection.mode === "append" ? detection : {};
  const common = { lateMs: lateSeconds * SECOND, clock, checkpoint };
  if (table) return tableReader(table, common);
  if (detection.mode === "append" && cursor) return windowReader({ ...common, detection, cursor, snapshot });
  return wholeReader(() => detection.read(undefined), checkpoint);
}
