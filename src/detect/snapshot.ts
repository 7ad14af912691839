import { type Kysely, type Selectable, sql } from "kysely";
import type { Position } from "../source/table.ts";
import type { Tables } from "../store/migrations/index.ts";
import { CLEAN_STEP, type Cleaner } from "../store/retention.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { atMost, below } from "../store/table.ts";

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

export type SeenRow = Omit<Selectable<Tables["seenRows"]>, "typeId" | "fingerprint" | "outcome">;
export type RowOutcome = Tables["seenRows"]["outcome"];
export type StoredRange = Selectable<Tables["keyRanges"]>;

type Typed = { typeId: number };
type Keyed = Typed & { key: string };
/** An update whose `outcome` is null keeps the one that the row has. */
type Content = { value: string; rangeId: number; fingerprint: number | null; outcome: RowOutcome };
type Placed = Typed & { rangeId: number };

const rowsOf = (db: Kysely<Tables>, p: Params<Typed>) =>
  db
    .selectFrom("seenRows")
    .select(["id", "key", "value", "rangeId", "leftAt"])
    .where("typeId", "=", p.typeId);
const rangesOf = (db: Kysely<Tables>, p: Params<Typed>) =>
  db.selectFrom("keyRanges").where("typeId", "=", p.typeId).orderBy("position");

function statements(store: Store) {
  return {
    makeRoom: store.prepare((db, p: Params<Typed & { position: number }>) =>
      db
        .updateTable("keyRanges")
        .set({ position: sql`position + 1` })
        .where("typeId", "=", p.typeId)
        .where("position", ">=", p.position),
    ),
    countRows: store.prepare((db, p: Params<Typed>) =>
      rangesOf(db, p).select(sql<number>`total(rows)`.as("rows")),
    ),
    find: store.prepare((db, p: Params<Keyed>) => rowsOf(db, p).where("key", "=", p.key)),
    after: store.prepare((db, p: Params<Typed & { key: string; limit: number }>) =>
      rowsOf(db, p).where("key", ">", p.key).orderBy("key").limit(p.limit),
    ),
    rowsIn: store.prepare((db, p: Params<Placed>) =>
      rowsOf(db, p).clearSelect().select(["id", "fingerprint"]).where("rangeId", "=", p.rangeId),
    ),
    missing: store.prepare((db, p: Params<Typed & { limit: number }>) =>
      rowsOf(db, p)
        .where("rangeId", ">=", RowState.missing)
        .where("rangeId", "<", rangesOf(db, p).select("id").limit(1))
        .limit(p.limit),
    ),
    add: store.prepare((db, { typeId, key, value, rangeId, fingerprint, outcome }: Params<Keyed & Content>) =>
      db.insertInto("seenRows").values({ typeId, key, value, rangeId, fingerprint, outcome }),
    ),
    update: store.prepare(
      (db, { id, value, rangeId, fingerprint, outcome }: Params<{ id: number } & Content>) =>
        db
          .updateTable("seenRows")
          .set({ value, rangeId, fingerprint, leftAt: null, outcome: sql`coalesce(${outcome}, outcome)` })
          .where("id", "=", id),
    ),
    move: store.prepare((db, p: Params<{ id: number; rangeId: number; leftAt: number | null }>) =>
      db.updateTable("seenRows").set({ rangeId: p.rangeId, leftAt: p.leftAt }).where("id", "=", p.id),
    ),
    remove: store.prepare((db, p: Params<{ id: number }>) =>
      db.deleteFrom("seenRows").where("id", "=", p.id),
    ),
    settle: store.prepare((db, p: Params<Typed & { key: string; now: number }>) =>
      db
        .insertInto("restingRows")
        .values({ typeId: p.typeId, key: p.key, since: p.now })
        .onConflict((row) => row.doUpdateSet({ since: sql`min(since, excluded.since)` }))
        .returning("since"),
    ),
  };
}

/**
 * What one event type's detector remembers: its checkpoint, its key ranges, and the rows that it has seen in each.
 * Nothing is cached, so a transaction that fails leaves nothing behind. Call `checkpoint` first, which finds the type's id.
 */
export class Snapshot {
  readonly #sql: ReturnType<typeof statements>;
  readonly #ranges;
  #typeId = 0;

  constructor(
    private readonly store: Store,
    private readonly name: string,
  ) {
    this.#sql = statements(store);
    this.#ranges = store.table("keyRanges");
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
    const place = { typeId: this.#typeId, position: (this.#ranges.find({ id })?.position ?? 0) + 1 };
    this.#sql.makeRoom.run(place);
    return Number(this.#ranges.insert({ ...place, start, rows: 0, isBaseline }).lastInsertRowid);
  }

  /** Gives the keys and rows of some neighbours to the first of them. */
  joinRanges([first = 0, ...others]: number[]): void {
    const ranges = [first, ...others].flatMap((id) => this.#ranges.find({ id }) ?? []);
    for (const id of others) {
      this.moveAll(id, first);
      this.#ranges.remove({ id });
    }
    const sum = ranges.reduce((sum, { digest }) => sum + BigInt(digest ?? 0), 0n);
    const digest = ranges.every(({ digest }) => digest) ? String(BigInt.asUintN(64, sum)) : null;
    this.saveRange(
      first,
      digest,
      ranges.reduce((sum, { rows }) => sum + rows, 0),
    );
  }

  countRows(): number {
    return this.#sql.countRows.get({ typeId: this.#typeId })?.rows ?? 0;
  }

  /** Notes that a range has been read to its end. Without a digest, it is read again at the next comparison. */
  saveRange(id: number, digest: string | null, rows: number): void {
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
    return this.#sql.after.all({ typeId: this.#typeId, key, limit });
  }

  rowsIn(rangeId: number): { id: number; fingerprint: number | null }[] {
    return this.#sql.rowsIn.all({ typeId: this.#typeId, rangeId });
  }

  missing(limit: number): SeenRow[] {
    return this.#sql.missing.all({ typeId: this.#typeId, limit });
  }

  waiting(leftBy: number, limit: number): SeenRow[] {
    const due = { typeId: this.#typeId, rangeId: RowState.waiting, leftAt: atMost(leftBy) };
    return this.store.table("seenRows").all(due, undefined, limit);
  }

  add(key: string, { value, rangeId, fingerprint, outcome }: Content): number {
    const row = { typeId: this.#typeId, key, value, rangeId, fingerprint, outcome };
    return Number(this.#sql.add.run(row).lastInsertRowid);
  }

  update(id: number, { value, rangeId, fingerprint, outcome }: Content): void {
    this.#sql.update.run({ id, value, rangeId, fingerprint, outcome });
  }

  move(id: number, rangeId: number, leftAt: number | null = null): void {
    this.#sql.move.run({ id, rangeId, leftAt });
  }

  moveAll(rangeId: number, to: number): void {
    this.store.table("seenRows").update({ typeId: this.#typeId, rangeId }, { rangeId: to });
  }

  /** Gives a row another key, or forgets it if a row has that one. */
  rename(id: number, key: string): void {
    if (this.find(key)) this.remove(id);
    else this.store.table("seenRows").update({ id }, { key });
  }

  remove(id: number): void {
    this.#sql.remove.run({ id });
  }

  /** Notes that a changed row is left to settle, and returns since when it has been. */
  settle(key: string, now: number): number {
    return this.#sql.settle.get({ typeId: this.#typeId, key, now })?.since ?? now;
  }

  endSettling(key: string): void {
    this.store.table("restingRows").remove({ typeId: this.#typeId, key });
  }

  hasSettlingBefore(before: number): boolean {
    return this.store.table("restingRows").find({ typeId: this.#typeId, since: below(before) }) !== undefined;
  }

  endSettlingBefore(before: number): void {
    this.store.table("restingRows").remove({ typeId: this.#typeId, since: below(before) });
  }

  /** Deletes up to `limit` rows. Once none is left, it also deletes the ranges and the checkpoint, and returns true. */
  forget(limit: number): boolean {
    // No detector has this mode, so none resumes from a snapshot that is half deleted.
    this.saveCheckpoint("forgotten", {});
    const rows = this.after("", limit);
    for (const { id } of rows) this.remove(id);
    if (rows.length === limit) return false;
    this.#ranges.remove({ typeId: this.#typeId });
    this.endSettlingBefore(Number.MAX_SAFE_INTEGER);
    this.store.table("checkpoints").remove({ name: this.name });
    return true;
  }
}

/** A cleaner for the rows of every event type that left more than `keepMs` ago. */
export function expireGoneRows(store: Store, keepMs: number): Cleaner {
  const remove = store.prepare((db, p: Params<{ before: number }>) => {
    const gone = db.selectFrom("seenRows").select("id").where("leftAt", "<", p.before);
    return db
      .deleteFrom("seenRows")
      .where("id", "in", gone.where("rangeId", "=", RowState.gone).limit(CLEAN_STEP));
  });
  return (now) => remove.run({ before: now - keepMs }).changes;
}
