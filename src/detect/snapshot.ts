import { type Kysely, sql } from "kysely";
import type { Position } from "../source/table.ts";
import type { Stored, Tables } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { above, atMost, below, plus } from "../store/table.ts";

/** The `rangeId` of a row that is in no range. */
export const RowState = {
  /** It was not where it was last seen, and has left unless this comparison finds it elsewhere. */
  missing: 0,
  /** A look found it, and no comparison has begun since. */
  unplaced: -1,
  /** It left with many others, and may yet come back with them. */
  waiting: -2,
  /** It has left, and is remembered in case it returns. */
  gone: -3,
  /** Its key is NULL. */
  unkeyed: -4,
} as const;

export type SeenRow = Omit<Stored<"seenRows">, "typeId" | "fingerprint" | "outcome">;
export type RowOutcome = Stored<"seenRows">["outcome"];
export type StoredRange = Stored<"keyRanges">;

/** An update whose `outcome` is null keeps the one that the row has. */
type Content = Pick<Stored<"seenRows">, "value" | "rangeId" | "fingerprint" | "outcome">;

function statements(store: Store) {
  type Typed<More = unknown> = Params<{ typeId: number } & More>;
  const rowsOf = (db: Kysely<Tables>, p: Typed) => db.selectFrom("seenRows").where("typeId", "=", p.typeId);
  const rangesOf = (db: Kysely<Tables>, p: Typed) =>
    db.selectFrom("keyRanges").where("typeId", "=", p.typeId);
  const seen = ["id", "key", "value", "rangeId", "leftAt"] as const;
  return {
    countRows: store.prepare((db, p: Typed) => rangesOf(db, p).select(sql<number>`total(rows)`.as("rows"))),
    find: store.prepare((db, p: Typed<{ key: string }>) =>
      rowsOf(db, p).select(seen).where("key", "=", p.key),
    ),
    rowsIn: store.prepare((db, p: Typed<{ rangeId: number }>) =>
      rowsOf(db, p).select(["id", "fingerprint"]).where("rangeId", "=", p.rangeId),
    ),
    missing: store.prepare((db, p: Typed<{ limit: number }>) =>
      rowsOf(db, p)
        .select(seen)
        .where("rangeId", ">=", RowState.missing)
        .where("rangeId", "<", rangesOf(db, p).select("id").orderBy("position").limit(1))
        .limit(p.limit),
    ),
  };
}

/**
 * What one event type's detector remembers: its checkpoint, its key ranges, and the rows that it has seen in each.
 * Nothing is cached, so a transaction that fails leaves nothing behind. Call `checkpoint` first, which finds the type's id.
 */
export class Snapshot {
  readonly #sql: ReturnType<typeof statements>;
  readonly #rows;
  readonly #ranges;
  readonly #settling;
  #typeId = 0;

  constructor(
    private readonly store: Store,
    private readonly name: string,
  ) {
    this.#sql = statements(store);
    this.#rows = store.table("seenRows");
    this.#ranges = store.table("keyRanges");
    this.#settling = store.table("restingRows");
  }

  /** The checkpoint, unless it was left by a detector of another mode. */
  checkpoint<State>(mode: string): State | undefined {
    const row = this.store.table("checkpoints").find({ name: this.name });
    this.#typeId = row?.id ?? 0;
    return row?.mode === mode ? JSON.parse(row.state) : undefined;
  }

  saveCheckpoint(mode: string, state: object): void {
    const checkpoints = this.store.table("checkpoints");
    checkpoints.upsert({ name: this.name, mode, state: JSON.stringify(state) });
    this.#typeId = checkpoints.find({ name: this.name })?.id ?? 0;
  }

  /** In key order. The first has the lowest id, so a row with a lower `rangeId` is from before `resetRanges`. */
  ranges(): StoredRange[] {
    return this.#ranges.all({ typeId: this.#typeId }, "position");
  }

  /** Leaves one range for all keys. Every row counts as missing until it is seen there. */
  resetRanges(): void {
    const typeId = this.#typeId;
    this.#ranges.remove({ typeId });
    this.#ranges.insert({ typeId, position: 0, start: null, rows: 0, isBaseline: 1 });
  }

  /** Gives a range's keys from `start` on to a new range, and returns its id. */
  cutRange(id: number, start: Position, isBaseline: number): number {
    const [typeId, position] = [this.#typeId, this.#ranges.find({ id })?.position ?? 0];
    this.#ranges.update({ typeId, position: above(position) }, { position: plus(1) });
    const range = { typeId, position: position + 1, start, rows: 0, isBaseline };
    return Number(this.#ranges.insert(range).lastInsertRowid);
  }

  /** Gives the keys and rows of some neighbours to the first of them. */
  joinRanges([first = 0, ...others]: number[]): void {
    const ranges = [first, ...others].flatMap((id) => this.#ranges.find({ id }) ?? []);
    for (const id of others) {
      this.moveAll(id, first);
      this.#ranges.remove({ id });
    }
    const sum = ranges.reduce((sum, { digest }) => sum + BigInt(digest ?? 0), 0n);
    const rows = ranges.reduce((sum, { rows }) => sum + rows, 0);
    this.saveRange(first, ranges.every(({ digest }) => digest) ? sum : undefined, rows);
  }

  countRows(): number {
    return this.#sql.countRows.get({ typeId: this.#typeId })?.rows ?? 0;
  }

  /** Notes that a range has been read to its end. Without a digest, it is read again at the next comparison. */
  saveRange(id: number, sum: bigint | undefined, rows: number): void {
    const digest = sum === undefined ? null : String(BigInt.asUintN(64, sum));
    this.#ranges.update({ id }, { digest, rows, isBaseline: 0 });
  }

  /** For a range whose rows are about to change. Without its digest, it is read at the next comparison. */
  dropDigest(id: number): void {
    this.#ranges.update({ id }, { digest: null });
  }

  find(key: string): SeenRow | undefined {
    return this.#sql.find.get({ typeId: this.#typeId, key });
  }

  /** The next rows in the order of their keys' text. */
  after(key: string, limit: number): SeenRow[] {
    return this.#rows.all({ typeId: this.#typeId, key: above(key) }, "key", limit);
  }

  rowsIn(rangeId: number): { id: number; fingerprint: number | null }[] {
    return this.#sql.rowsIn.all({ typeId: this.#typeId, rangeId });
  }

  missing(limit: number): SeenRow[] {
    return this.#sql.missing.all({ typeId: this.#typeId, limit });
  }

  waiting(leftBy: number, limit: number): SeenRow[] {
    const due = { typeId: this.#typeId, rangeId: RowState.waiting, leftAt: atMost(leftBy) };
    return this.#rows.all(due, undefined, limit);
  }

  add(key: string, content: Content): number {
    return Number(this.#rows.insert({ typeId: this.#typeId, key, ...content }).lastInsertRowid);
  }

  update(id: number, { value, rangeId, fingerprint, outcome }: Content): void {
    this.#rows.update({ id }, { value, rangeId, fingerprint, leftAt: null, ...(outcome && { outcome }) });
  }

  move(id: number, rangeId: number, leftAt: number | null = null): void {
    this.#rows.update({ id }, { rangeId, leftAt });
  }

  moveAll(rangeId: number, to: number): void {
    this.#rows.update({ typeId: this.#typeId, rangeId }, { rangeId: to });
  }

  /** Gives a row another key, or forgets it if a row has that one. */
  rename(id: number, key: string): void {
    if (this.find(key)) this.remove(id);
    else this.#rows.update({ id }, { key });
  }

  remove(id: number): void {
    this.#rows.remove({ id });
  }

  /** Notes that a changed row is left to settle, and returns since when it has been. */
  settle(key: string, now: number): number {
    const since = Math.min(now, this.#settling.find({ typeId: this.#typeId, key })?.since ?? now);
    this.#settling.upsert({ typeId: this.#typeId, key, since });
    return since;
  }

  endSettling(key: string): void {
    this.#settling.remove({ typeId: this.#typeId, key });
  }

  hasSettlingBefore(before: number): boolean {
    return this.#settling.find({ typeId: this.#typeId, since: below(before) }) !== undefined;
  }

  endSettlingBefore(before: number): void {
    this.#settling.remove({ typeId: this.#typeId, since: below(before) });
  }

  /** Deletes up to `limit` rows. Once none is left, it also deletes the ranges and the checkpoint, and returns true. */
  forget(limit: number): boolean {
    // No detector has this mode, so none resumes from a snapshot that is half deleted.
    this.saveCheckpoint("forgotten", {});
    if (this.#rows.removeSome({ typeId: this.#typeId }, limit) === limit) return false;
    this.#ranges.remove({ typeId: this.#typeId });
    this.endSettlingBefore(Number.MAX_SAFE_INTEGER);
    this.store.table("checkpoints").remove({ name: this.name });
    return true;
  }
}
