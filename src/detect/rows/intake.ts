import { type RowRef, rowRefOf } from "../../feed/event.ts";
import { SECOND } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns, type RowKey } from "../../source/detection.ts";
import type { RowPage } from "../../source/table.ts";
import { type Doubt, FEW_ROWS, type Finder } from "../record/holds.ts";
import { type RowOutcome, RowState, type SeenRow } from "../snapshot.ts";
import { STEP } from "../step.ts";
import type { Sweep } from "../sweep.ts";
import type { Checkpoint, RowDetection } from "./checkpoint.ts";
import type { Witness } from "./edit.ts";
import { type Judge, type RowVerdict, rowKeyOf } from "./judge.ts";

export interface IntakeParts {
  sweep: Sweep;
  detection: RowDetection;
  judge: Judge;
  witnesses: Witness[];
  finder: Finder;
  checkpoint: Checkpoint;
  /** Whether the cursor can be trusted to say which rows are old. */
  trustsCursor: boolean;
  /** The events so far, and the waiting rows that came back. Every intake of one sweep adds to it. */
  tally: { recent: number; old: number; returned: number };
  /** The intakes that are running. A look's and a comparison's may run at once. */
  underWay: { look?: Intake; comparison?: Intake };
}

interface Sighting {
  index: number;
  row: Row;
  key: RowKey | undefined;
  identity: string;
  value: string;
  fingerprint?: number;
  seen?: SeenRow;
  witnessed: string[];
  /** The cursor shows that it came after the baseline or the edit began. */
  isNews: boolean;
  /** A baseline or an edit brought it in, so it makes no event by being new to the snapshot. */
  isSilent: boolean;
  isOld: boolean;
}

type Kept = Pick<Sighting, "identity" | "value" | "fingerprint">;

/** Takes one reading's rows into the snapshot, and records their events in the same transactions. */
export class Intake {
  /** Some row was not taken as it was read, so the reading has to be done again. */
  isUnsettled = false;
  readonly #isLook: boolean;
  /** The snapshot's rows that this reading has come across. */
  readonly #met = new Set<number>();
  /** The ids of the range's rows, by their fingerprints. */
  readonly #known: Map<number | null, number>;
  /** When the read that gave the present page began, and the rows that the other intake has written since. */
  #readAt: number;
  readonly #overtaken = new Set<string>();

  /** Made just before its first read. `rangeId` is the range that the rows are in, or `RowState.unplaced` for a look. */
  constructor(
    private readonly parts: IntakeParts,
    public rangeId: number,
    private readonly isBaseline: boolean,
  ) {
    this.#isLook = rangeId === RowState.unplaced;
    const stored = parts.detection.table && !this.#isLook ? parts.sweep.snapshot.rowsIn(rangeId) : [];
    this.#known = new Map(stored.map(({ id, fingerprint }) => [fingerprint, id]));
    this.#readAt = parts.sweep.clock.now();
    parts.underWay[this.#isLook ? "look" : "comparison"] = this;
  }

  /** At each of the page's cuts, `cut` is called inside the transaction, and returns the id of the range that follows. */
  async take(page: RowPage, cut?: (index: number) => number): Promise<void> {
    const { sweep, detection, tally } = this.parts;
    const unknown = this.#meetKnown(page);
    for (let start = 0; start < unknown.length; start += STEP) {
      if (start > 0) await sweep.nextTurn();
      const indexes = unknown.slice(start, start + STEP);
      const sightings = sweep.store.read(() => indexes.map((index) => this.#sight(page, index)));
      // Unchanged rows go first, so that of two rows with one key, the one that had it keeps it.
      const differing = sightings.filter((one) => !this.#meet(one));
      const taken = this.#isLook ? this.#forLook(differing) : page.fingerprints ? sightings : differing;
      if (taken.length === 0) continue;
      tally.returned += taken.filter(({ seen }) => seen?.rangeId === RowState.waiting).length;
      await this.#askWitnesses(taken);
      await sweep.commit(() => {
        sweep.snapshot.dropDigest(this.rangeId);
        for (const sighting of taken) {
          if (cut && page.cuts?.has(sighting.index)) {
            [this.rangeId, this.isUnsettled] = [cut(sighting.index), false];
            this.#met.clear();
            this.#known.clear();
          }
          this.#absorb(sighting);
        }
      });
    }
    // A source in code may have read all of its pages at once, so the time of its read stays.
    if (!detection.table && !detection.isList) return;
    this.#readAt = sweep.clock.now();
    this.#overtaken.clear();
  }

  /** Notes that rows which the last look saw are gone, so that whichever takes one's key next is new. */
  async lose(identities: string[]): Promise<void> {
    const { snapshot, clock } = this.parts.sweep;
    await this.parts.sweep.commit(() => {
      for (const seen of identities.map((identity) => snapshot.find(identity))) {
        if (seen?.leftAt !== null) continue;
        this.#overtake(seen.key, seen);
        snapshot.move(seen.id, RowState.gone, clock.now());
      }
    });
  }

  /** The rows of its range that this reading has not come across. */
  unmet(): number[] {
    return this.parts.sweep.snapshot.rowsIn(this.rangeId).flatMap(({ id }) => (this.#met.has(id) ? [] : id));
  }

  /** Returns the indexes of the rows whose fingerprints are unknown, or of all rows if the page cuts the range. */
  #meetKnown({ rows, fingerprints = [], cuts }: RowPage): number[] {
    const short = fingerprints.map(shortened);
    if (cuts?.size || new Set(short).size < rows.length) return [...rows.keys()];
    const ids = short.map((fingerprint) => this.#known.get(fingerprint));
    for (const id of ids) if (id) this.#met.add(id);
    return [...rows.keys()].filter((index) => !ids[index]);
  }

  #sight(page: RowPage, index: number): Sighting {
    const { sweep, detection, judge, witnesses } = this.parts;
    const row = page.rows[index] as Row;
    const key = rowKeyOf(detection, row);
    const identity = key ? judge.identityOf(row) : invalidRowIdentity(row);
    const value = key ? judge.valueOf(row) : "";
    // A diff's cursor may also move when a row is edited.
    const isNews = detection.mode === "append" && page.isNews?.[index] === true;
    const [isSilent, isOld] = [this.isBaseline && !isNews, page.isOld?.[index] === true];
    const isSought = !isSilent || witnesses.length > 0;
    const seen = isSought ? sweep.snapshot.find(identity) : undefined;
    const fingerprint = page.fingerprints && shortened(page.fingerprints[index] as bigint);
    return { index, row, key, identity, value, fingerprint, seen, witnessed: [], isNews, isSilent, isOld };
  }

  #meet({ seen, value }: Sighting): boolean {
    const isSame =
      seen?.value === value && (this.#isLook ? seen.leftAt === null : seen.rangeId === this.rangeId);
    if (isSame) this.#met.add(seen.id);
    return isSame;
  }

  // A look sees only the end of the table, so whatever may be part of a reload or a migration is left to a comparison.
  #forLook(sightings: Sighting[]): Sighting[] {
    const { doubt } = this.parts.checkpoint;
    const differing = sightings.filter(
      ({ key, seen, isSilent, isNews }) =>
        key && !isSilent && (isNews || !doubt) && seen?.rangeId !== RowState.waiting,
    );
    const replacing = new Set(differing.filter((one) => this.#judge(one, one.seen).replaces));
    return replacing.size > FEW_ROWS ? differing.filter((one) => !replacing.has(one)) : differing;
  }

  async #askWitnesses(sightings: Sighting[]): Promise<void> {
    for (const witness of this.parts.witnesses) {
      const asked = sightings.filter((one) => one.key && this.#judge(one, one.seen).events.length > 0);
      const rows = await witness.table.find(asked.map(({ key }) => key as RowKey));
      for (const [index, one] of asked.entries()) {
        const row = rows[index];
        if (row) one.witnessed.push(witness.judge.valueOf(row));
        // With another cursor, the earlier query knew the row under another identity.
        const isNew = row && (one.seen || !this.parts.sweep.snapshot.find(witness.judge.identityOf(row)));
        one.isSilent ||= !isNew && !one.isNews;
      }
    }
  }

  #judge({ identity, value, witnessed, isSilent }: Sighting, seen: SeenRow | undefined): RowVerdict {
    const { judge } = this.parts;
    const isBack = seen?.rangeId === RowState.waiting && isReloading(this.parts);
    const hadLeft = seen !== undefined && seen.leftAt !== null && !isBack;
    if (isSilent && (!seen || hadLeft)) return { events: [], hasMoved: false, replaces: false };
    if (this.#wasRemoved(seen))
      return { ...judge.judge({ identity, value, before: undefined, hadLeft, witnessed }), replaces: true };
    return judge.judge({ identity, value, before: seen?.value, hadLeft, witnessed });
  }

  /** Whether a diff has dealt with the row's removal. It keeps the row only so that the return of a whole table can be held. */
  #wasRemoved(seen: SeenRow | undefined): boolean {
    return this.parts.detection.mode === "diff" && seen?.rangeId === RowState.gone;
  }

  #absorb(sighting: Sighting): void {
    const { sweep, detection } = this.parts;
    const { row, key, identity, value } = sighting;
    if (!key) return void this.#refuse(row, "key: a key column is NULL");
    if (this.#overtaken.has(identity)) {
      this.isUnsettled = true;
      return;
    }
    const seen = sweep.snapshot.find(identity);
    if (seen?.value === value && !this.#wasRemoved(seen)) return void this.#remember(seen, sighting);
    if (seen && this.#met.has(seen.id)) {
      if (detection.mode === "diff") this.#refuse(row, `key: another row has the key ${key.join(", ")} too`);
      return;
    }

    const verdict = this.#judge(sighting, seen);
    if (verdict.hasMoved) sweep.recorder.moved(sweep.kind, ...forRecorder(detection, row, key));
    if (verdict.events.length > 0 && this.#mustSettle(identity)) {
      if (seen?.leftAt === null) this.#remember(seen, { identity, value: seen.value });
      return;
    }
    this.#record(sighting, seen, verdict);
    const outcome = verdict.events.length > 0 ? "event" : verdict.isChanged ? "unmatched" : null;
    this.#remember(seen, sighting, outcome);
  }

  #record({ row, key, isNews, isOld }: Sighting, seen: SeenRow | undefined, verdict: RowVerdict): void {
    const { sweep, detection, checkpoint, trustsCursor, tally } = this.parts;
    const doubt =
      (isNews ? undefined : checkpoint.doubt) ??
      (verdict.replaces ? "repeated" : isOld && trustsCursor ? "surfaced" : undefined);
    if (seen && verdict.replaces && seen.rangeId !== RowState.gone) recordRemoval(this.parts, seen, doubt);
    if (verdict.events.length === 0) return;
    if (!verdict.replaces) tally[isOld ? "old" : "recent"]++;
    // A look sees only the newest of the old rows that surface, so they are counted with the comparison's.
    const finder = doubt === "surfaced" && this.#isLook ? "comparison" : this.parts.finder;
    const [typed, ref] = forRecorder(detection, row, key as RowKey);
    const origin = { finder, doubt, foundAt: this.#readAt };
    for (const fields of verdict.events)
      sweep.recorder.record(sweep.kind, { ...typed, ...fields }, ref, origin);
  }

  #remember(seen: SeenRow | undefined, kept: Kept, outcome: RowOutcome = null): void {
    const { snapshot } = this.parts.sweep;
    const { identity, value, fingerprint = null } = kept;
    const content = { value, rangeId: this.rangeId, fingerprint, outcome };
    if (seen?.value !== value || this.#isLook) this.#overtake(identity, seen);
    if (seen) snapshot.update(seen.id, content);
    this.#met.add(seen?.id ?? snapshot.add(identity, content));
  }

  /** Makes the other intake skip this row, which it may have read earlier and would report as having changed back. */
  #overtake(identity: string, seen: SeenRow | undefined): void {
    const other = this.parts.underWay[this.#isLook ? "comparison" : "look"];
    if (seen && this.#isLook) this.parts.sweep.snapshot.dropDigest(seen.rangeId);
    if (!other) return;
    other.#overtaken.add(identity);
    other.isUnsettled ||= this.#isLook && seen?.rangeId === other.rangeId;
  }

  #refuse(row: Row, reason: string): void {
    const { snapshot, recorder, kind } = this.parts.sweep;
    const seen = snapshot.find(invalidRowIdentity(row));
    this.#remember(seen, { identity: invalidRowIdentity(row), value: "" });
    if (!seen) recorder.keepInvalidRow(kind, row, reason);
  }

  // While a row settles, its snapshot stays as it was, so a later sweep finds the same difference, with the row as it is by then.
  #mustSettle(identity: string): boolean {
    const { sweep, detection, checkpoint } = this.parts;
    const { settleSeconds, detect } = sweep.kind;
    // Settling needs a later sweep. The query from before an edit gets none, and a doubt would be over by then.
    if (!settleSeconds || detect !== detection || checkpoint.doubt) return false;
    const now = sweep.clock.now();
    const dueAt = sweep.snapshot.settle(identity, now) + settleSeconds * SECOND;
    if (dueAt <= now) sweep.snapshot.endSettling(identity);
    else {
      this.isUnsettled = true;
      sweep.againAt(dueAt);
    }
    return dueAt > now;
  }
}

/** Whether waiting rows that come back never left. Without `since`, a few are taken for new rows that reuse the ids. */
export function isReloading({ detection, tally, checkpoint }: IntakeParts): boolean {
  return !!detection.since || tally.returned > FEW_ROWS || checkpoint.isReloading === true;
}

/** As many bits as SQLite stores in six bytes. */
const shortened = (fingerprint: bigint): number => Number(BigInt.asIntN(48, fingerprint));

/** A row that cannot be told apart is remembered under its content, so that it is reported once. */
function invalidRowIdentity(row: Row): string {
  return `!${digest(toJson(row))}`;
}

/** A row with its values in their declared types, and the reference that its events carry. */
function forRecorder(detection: RowDetection, row: Row, key: RowKey): [Row, RowRef] {
  return [detection.convert?.(row) ?? row, rowRefOf(keyColumns(detection), key)];
}

/** A diff's row's key, as the database spelled it. */
export function storedKey(detection: RowDetection, { key, value }: SeenRow): RowKey {
  return rowKeyOf(detection, JSON.parse(value)) ?? JSON.parse(key);
}

/** A diff's row and its reference, as it was last seen. */
export function lastSeen(detection: RowDetection, seen: SeenRow): [Row, RowRef] {
  return forRecorder(detection, JSON.parse(seen.value), storedKey(detection, seen));
}

/** Records a diff's row as removed, with the values that it was last seen with. */
export function recordRemoval(parts: IntakeParts, seen: SeenRow, doubt?: Doubt): void {
  const { sweep, detection, judge, finder } = parts;
  if (judge.onRemoval.length === 0) return;
  const [row, ref] = lastSeen(detection, seen);
  const origin = { finder, doubt, foundAt: seen.leftAt ?? sweep.coveredUntil };
  for (const fields of judge.onRemoval) sweep.recorder.record(sweep.kind, { ...row, ...fields }, ref, origin);
}
