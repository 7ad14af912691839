import type { Clock } from "../runtime/clock.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import type { ScopeIds } from "./event.ts";

type RowRef = { name: string; rowKey: string };
type Sighting = RowRef & { scope: string; seenAt: number };

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<RowRef>) =>
      db.selectFrom("movedRows").select("scope").where("name", "=", p.name).where("rowKey", "=", p.rowKey),
    ),
    save: store.prepare((db, p: Params<Sighting>) =>
      db
        .replaceInto("movedRows")
        .values({ name: p.name, rowKey: p.rowKey, scope: p.scope, seenAt: p.seenAt }),
    ),
  };
}

/** Where rows were last seen after moving, so that deleting a row does not reopen its past to its old scope. */
export class Moves {
  readonly #sql: ReturnType<typeof statements>;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
  }

  lastScope({ name, rowKey }: RowRef): ScopeIds | undefined {
    const row = this.#sql.find.get({ name, rowKey });
    return row && JSON.parse(row.scope);
  }

  note({ name, rowKey }: RowRef, scope: ScopeIds): void {
    this.#sql.save.run({ name, rowKey, scope: JSON.stringify(scope), seenAt: this.clock.now() });
  }

  /** For a move seen during an access check. If the write fails, the next check sees the move again. */
  noteSoon(ref: RowRef, scope: ScopeIds): void {
    this.store.commit(() => this.note(ref, scope)).catch(() => {});
  }
}
