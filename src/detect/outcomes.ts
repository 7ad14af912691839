import { sql } from "kysely";
import { type Clock, DAY } from "../runtime/clock.ts";
import type { Catalog } from "../source/catalog.ts";
import { CLEAN_STEP } from "../store/retention.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { Snapshot } from "./snapshot.ts";

/** An event type that is taken out of the config and put back within this time carries on where it was. */
const KEEP_UNCONFIGURED = 7 * DAY;

type Outcome = { name: string; attemptedAt: number; succeededAt: number | null; error: string | null };

function statements(store: Store) {
  return {
    save: store.prepare((db, p: Params<Outcome>) =>
      db
        .insertInto("sweeps")
        .values({ name: p.name, attemptedAt: p.attemptedAt, succeededAt: p.succeededAt, error: p.error })
        .onConflict((row) =>
          row.column("name").doUpdateSet({
            attemptedAt: p.attemptedAt,
            succeededAt: sql`coalesce(${p.succeededAt}, succeededAt)`,
            error: p.error,
          }),
        ),
    ),
    find: store.prepare((db, p: Params<{ name: string }>) =>
      db.selectFrom("sweeps").select("succeededAt").where("name", "=", p.name),
    ),
    // A type that was killed during its first sweep has a checkpoint and no outcome.
    idleSince: store.prepare((db, p: Params<{ time: number }>) =>
      db
        .selectFrom("sweeps")
        .select("name")
        .where("attemptedAt", "<", p.time)
        .union(
          db
            .selectFrom("checkpoints")
            .select("name")
            .where("name", "not in", db.selectFrom("sweeps").select("name")),
        ),
    ),
    abandon: store.prepare((db, p: Params<{ name: string }>) =>
      db.replaceInto("sweeps").values({ name: p.name, attemptedAt: 0 }),
    ),
    remove: store.prepare((db, p: Params<{ name: string }>) =>
      db.deleteFrom("sweeps").where("name", "=", p.name),
    ),
  };
}

/** How each event type's last sweep went, for the operator and for the next start. */
export class Outcomes {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {
    this.#sql = statements(parts.store);
  }

  succeededAt(name: string): number | undefined {
    return this.#sql.find.get({ name })?.succeededAt ?? undefined;
  }

  async save(name: string, error: string | null, hasSucceeded: boolean): Promise<void> {
    const attemptedAt = this.parts.clock.now();
    const succeededAt = hasSucceeded ? attemptedAt : null;
    await this.parts.store.commit(() => this.#sql.save.run({ name, attemptedAt, succeededAt, error }));
  }

  /** Makes a type start anew when it is next detected. The cleaner takes what is left of it. */
  abandon(name: string): void {
    if (!this.#sql.find.get({ name })) return;
    this.parts.store.transaction(() => {
      new Snapshot(this.parts.store, name).forget(0);
      this.#sql.abandon.run({ name });
    });
  }

  /** A cleaner for all that is kept of the event types that have long been out of the config. */
  readonly forgetUnconfigured = (now: number): number => {
    const { store, catalog } = this.parts;
    for (const { name } of this.#sql.idleSince.all({ time: now - KEEP_UNCONFIGURED })) {
      if (catalog.events.get(name)?.detect) continue;
      if (!new Snapshot(store, name).forget(CLEAN_STEP)) {
        this.#sql.abandon.run({ name });
        return CLEAN_STEP;
      }
      this.#sql.remove.run({ name });
    }
    return 0;
  };
}
