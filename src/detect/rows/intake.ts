import { rowRefOf } from "../../feed/event.ts";
import { SECOND } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns, type RowKey } from "../../source/detection.ts";
import type { RowPage } from "../../source/table.ts";
import type { Finder } from "../record/holds.ts";
import { RowState, type SeenRow } from "../snapshot.ts";
import { STEP, type Sweep } from "../sweep.ts";
import type { Baseline, RowDetection } from "./checkpoint.ts";
import { IdSet } from "./id-set.ts";
import { type Judge, rowKeyOf } from "./judge.ts";

/** A row that cannot be told apart is remembered under its content, so that it is reported once. */
export const INVALID_PREFIX = "!";

export interface IntakeParts {
  sweep: Sweep;
  detection: RowDetection;
  judge: Judge;
  finder: Finder;
  /** Whether the cursor can be trusted to say which rows are old. */
  trustsCursor: boolean;
  /** What has been reported so far. Every intake of one sweep adds to it. */
  tally: Tally;
}

export interface Tally {
  recent: number;
  old: number;
  /** Rows that came back while their removal was being delayed. */
  returned: number;
}

interface Sighting {
  row: Row;
  key: RowKey | undefined;
  identity: string;
  value: string;
  isNews: boolean;
  isOld: boolean;
  /** In the last sweep before an edit: the row as the edited query has it, or null if that leaves it out. */
  edited?: Row | null;
}

/** Takes one reading's rows into the snapshot, and records their events in the same transactions. */
export class Intake {
  /** The snapshot's rows that this reading has come across. */
  readonly met = new IdSet();
  /** Some row was left to settle, so the reading has to be done again. */
  isUnsettled = false;
  /** When the read that gave the present page began. An intake is made just before its first. */
  #readAt: number;

  constructor(
    private readonly parts: IntakeParts,
    /** The range that the rows are in, or `RowState.unplaced` for a look. */
    private readonly rangeId: number,
    private readonly baseline: Baseline | undefined,
  ) {
    this.#readAt = parts.sweep.clock.now();
  }

  async take(page: RowPage): Promise<void> {
    const { sweep } = this.parts;
    for (let start = 0; start < page.rows.length; start += STEP) {
      if (start > 0) await sweep.nextTurn();
      const sightings = page.rows
        .slice(start, start + STEP)
        .map((row, at) => this.#sight(row, page, start + at));
      // Those that are as they were go first, so that of two rows with one key, the one that had it keeps it.
      const isAllNew = this.baseline === "first" && this.rangeId !== RowState.unplaced;
      const differing = isAllNew ? sightings : sightings.filter((sighting) => !this.#isKnown(sighting));
      if (differing.length === 0) continue;
      await this.#applyEdit(differing);
      await sweep.commit(() => {
        sweep.snapshot.doubtRange(this.rangeId);
        for (const sighting of differing) this.#absorb(sighting);
      });
    }
    // The pages of a source in code have no `next`, and may all be from one read.
    if (page.next !== undefined) this.#readAt = sweep.clock.now();
  }

  #sight(row: Row, { isNews, isOld }: RowPage, index: number): Sighting {
    const { detection, judge } = this.parts;
    const key = rowKeyOf(detection, row);
    const identity = key ? judge.identityOf(row, key) : invalidRowIdentity(row);
    const value = key ? judge.valueOf(row) : "";
    return { row, key, identity, value, isNews: isNews?.[index] ?? false, isOld: isOld?.[index] ?? false };
  }

  #isKnown({ key, identity, value, isNews }: Sighting): boolean {
    const seen = this.parts.sweep.snapshot.find(identity);
    // A look is after new rows alone. All else is for a comparison, which keeps each range's rows and digest in step.
    if (this.rangeId === RowState.unplaced)
      return !key || (this.baseline !== undefined && !isNews) || (seen !== undefined && seen.leftAt === null);
    const isSame = seen?.value === value && seen.rangeId === this.rangeId;
    if (isSame) this.met.add(seen.id);
    return isSame;
  }

  #absorb(sighting: Sighting): void {
    const { sweep, detection, judge, tally } = this.parts;
    const { snapshot } = sweep;
    const { row, key, identity, value, isNews } = sighting;
    if (!key) return void this.#refuse(row, "key: a key column is NULL");
    const seen = snapshot.find(identity);
    if (seen && this.met.has(seen.id)) {
      if (seen.value !== value && detection.mode === "diff")
        this.#refuse(row, `key: another row has the key ${key.join(", ")} too`);
      return;
    }
    // A comparison may have come across it since the look read it.
    if (this.rangeId === RowState.unplaced && seen?.leftAt === null) return;
    if (seen?.rangeId === RowState.delayed) tally.returned++;
    if (seen?.value === value) return void this.#remember(seen, identity, value);

    const hadLeft = seen !== undefined && seen.leftAt !== null;
    const verdict = judge.judge({
      row,
      identity,
      value,
      before: seen?.value,
      hadLeft,
      baseline: this.baseline,
      isNews,
    });
    const mustRest = verdict.events.length > 0 && this.#mustRest(identity);
    if (verdict.replaces && seen?.rangeId === RowState.delayed && !mustRest) recordRemoval(this.parts, seen);
    if (verdict.hasMoved)
      sweep.recorder.moved(sweep.kind, this.#typed(sighting), rowRefOf(keyColumns(detection), key));
    if (mustRest) {
      if (seen && !hadLeft) this.#remember(seen, identity, seen.value);
      return;
    }
    this.#remember(seen, identity, value);
    if (sighting.edited !== null) this.#record(sighting, key, verdict.events);
  }

  #record(sighting: Sighting, key: RowKey, events: Row[]): void {
    const { sweep, detection, finder, trustsCursor, tally } = this.parts;
    if (events.length === 0) return;
    tally[sighting.isOld ? "old" : "recent"]++;
    const isSurfaced = sighting.isOld && trustsCursor;
    // A look sees only the newest of the old rows that surface, so they are counted with the comparison's.
    const origin = {
      finder: isSurfaced && finder === "look" ? "comparison" : finder,
      isSurfaced,
      foundAt: this.#readAt,
    };
    const row = this.#typed(sighting);
    const ref = rowRefOf(keyColumns(detection), key);
    for (const fields of events) sweep.recorder.record(sweep.kind, { ...row, ...fields }, ref, origin);
  }

  #remember(seen: SeenRow | undefined, identity: string, value: string): void {
    const { snapshot } = this.parts.sweep;
    if (seen) snapshot.update(seen.id, value, this.rangeId);
    this.met.add(seen?.id ?? snapshot.add(identity, value, this.rangeId));
  }

  #refuse(row: Row, reason: string): void {
    const { snapshot, recorder, kind } = this.parts.sweep;
    const seen = snapshot.find(invalidRowIdentity(row));
    this.#remember(seen, invalidRowIdentity(row), "");
    if (!seen) recorder.keepInvalidRow(kind, row, reason);
  }

  // The snapshot stays as it was, so a later sweep finds the same difference, with the row as it is by then.
  #mustRest(identity: string): boolean {
    const { sweep, detection } = this.parts;
    const { settleSeconds, detect } = sweep.kind;
    // The query from before an edit gets no later sweep.
    if (!settleSeconds || detect !== detection) return false;
    const now = sweep.clock.now();
    const dueAt = sweep.snapshot.rest(identity, now) + settleSeconds * SECOND;
    if (dueAt <= now) sweep.snapshot.endRest(identity);
    else {
      this.isUnsettled = true;
      sweep.againAt(dueAt);
    }
    return dueAt > now;
  }

  #typed({ row, edited }: Sighting): Row {
    return edited ?? this.parts.detection.convert?.(row) ?? row;
  }

  // The earlier query says which rows are news. Whether they may still leave, and how, is for the edited one.
  async #applyEdit(sightings: Sighting[]): Promise<void> {
    const { sweep, detection } = this.parts;
    const edited = sweep.kind.detect;
    if (edited === detection || edited?.mode !== detection.mode || !edited.locate) return;
    if (toJson(keyColumns(edited)) !== toJson(keyColumns(detection))) return;
    const mayBeNews = sightings.filter(
      ({ key, isNews }) => key && (isNews || !this.baseline || detection.mode === "diff"),
    );
    const rows = await edited.locate(mayBeNews.map(({ key }) => key as RowKey));
    for (const [index, sighting] of mayBeNews.entries()) sighting.edited = rows[index] ?? null;
  }
}

function invalidRowIdentity(row: Row): string {
  return INVALID_PREFIX + digest(toJson(row));
}

/** Records a diff's row as removed, with the values that it was last seen with. */
export function recordRemoval(
  { sweep, detection, judge, finder }: IntakeParts,
  { key, value, leftAt }: SeenRow,
): void {
  if (judge.onRemoval.length === 0) return;
  const stored = JSON.parse(value);
  const row = detection.convert?.(stored) ?? stored;
  const ref = rowRefOf(keyColumns(detection), JSON.parse(key));
  for (const fields of judge.onRemoval)
    sweep.recorder.record(sweep.kind, { ...row, ...fields }, ref, {
      finder,
      foundAt: leftAt ?? sweep.coveredUntil,
    });
}
