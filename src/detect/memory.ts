import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";

export interface SeenRow {
  id: number;
  key: string;
  value: string;
}

type Named = { name: string };

function statements(store: Store) {
  return {
    checkpoint: store.prepare((db, p: Params<Named>) =>
      db.selectFrom("checkpoints").select(["mode", "state"]).where("name", "=", p.name),
    ),
    saveCheckpoint: store.prepare((db, p: Params<Named & { mode: string; state: string }>) =>
      db.replaceInto("checkpoints").values({ name: p.name, mode: p.mode, state: p.state }),
    ),
    dropCheckpoint: store.prepare((db, p: Params<Named>) =>
      db.deleteFrom("checkpoints").where("name", "=", p.name),
    ),
    find: store.prepare((db, p: Params<Named & { key: string }>) =>
      db.selectFrom("seenRows").select(["id", "value"]).where("name", "=", p.name).where("key", "=", p.key),
    ),
    after: store.prepare((db, p: Params<Named & { key: string; limit: number }>) =>
      db
        .selectFrom("seenRows")
        .select(["id", "key"])
        .where("name", "=", p.name)
        .where("key", ">", p.key)
        .orderBy("key")
        .limit(p.limit),
    ),
    add: store.prepare((db, p: Params<Named & { key: string; value: string }>) =>
      db.insertInto("seenRows").values({ name: p.name, key: p.key, value: p.value }),
    ),
    update: store.prepare((db, p: Params<{ id: number; value: string }>) =>
      db.updateTable("seenRows").set({ value: p.value }).where("id", "=", p.id),
    ),
    remove: store.prepare((db, p: Params<{ id: number }>) =>
      db.deleteFrom("seenRows").where("id", "=", p.id),
    ),
  };
}

/** What one event type's detector remembers between sweeps: its checkpoint, and the rows it has seen. */
export class Memory {
  readonly #sql: ReturnType<typeof statements>;

  constructor(
    store: Store,
    private readonly name: string,
  ) {
    this.#sql = statements(store);
  }

  /** The checkpoint, unless it was left by a detector of another mode. */
  checkpoint<State>(mode: string): State | undefined {
    const row = this.#sql.checkpoint.get({ name: this.name });
    return row?.mode === mode ? JSON.parse(row.state) : undefined;
  }

  saveCheckpoint(mode: string, state: object): void {
    this.#sql.saveCheckpoint.run({ name: this.name, mode, state: JSON.stringify(state) });
  }

  find(key: string): Omit<SeenRow, "key"> | undefined {
    return this.#sql.find.get({ name: this.name, key });
  }

  /** The next seen rows in key order. */
  after(key: string, limit: number): Omit<SeenRow, "value">[] {
    return this.#sql.after.all({ name: this.name, key, limit });
  }

  add(key: string, value: string): number {
    return Number(this.#sql.add.run({ name: this.name, key, value }).lastInsertRowid);
  }

  update(id: number, value: string): void {
    this.#sql.update.run({ id, value });
  }

  remove(id: number): void {
    this.#sql.remove.run({ id });
  }

  /** Forgets the checkpoint and up to `limit` rows, and returns how many rows. */
  forget(limit: number): number {
    this.#sql.dropCheckpoint.run({ name: this.name });
    const rows = this.after("", limit);
    for (const { id } of rows) this.remove(id);
    return rows.length;
  }
}
