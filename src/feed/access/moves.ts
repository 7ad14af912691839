import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../runtime/clock.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns } from "../../source/detection.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { type LoggedEvent, type RowRef, type ScopeIds, scopeIdsOf } from "../event.ts";

type Named = RowRef & { name: string };

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<Named>) =>
      db
        .selectFrom("movedRows")
        .select(["scope", "seenAt"])
        .where("name", "=", p.name)
        .where("keyedBy", "=", p.keyedBy)
        .where("rowKey", "=", p.rowKey),
    ),
    save: store.prepare((db, p: Params<Named & { scope: string; seenAt: number }>) =>
      db
        .replaceInto("movedRows")
        .values({ name: p.name, keyedBy: p.keyedBy, rowKey: p.rowKey, scope: p.scope, seenAt: p.seenAt }),
    ),
  };
}

/** Where rows were last seen after moving, so that deleting a row does not reopen its past to its old scope. */
export class Moves {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {
    this.#sql = statements(parts.store);
  }

  hasMoved({ name }: EventKind, ref: RowRef): boolean {
    return this.#sql.find.get({ name, ...ref }) !== undefined;
  }

  note({ name, scope }: EventKind, { keyedBy, rowKey }: RowRef, row: Row): void {
    this.#sql.save.run({
      name,
      keyedBy,
      rowKey,
      scope: JSON.stringify(scopeIdsOf(scope, row)),
      seenAt: this.parts.clock.now(),
    });
  }

  /** The scope of an event's row, given what the host has under its key now: the row, or nothing. */
  presentScope(kind: EventKind, event: LoggedEvent & RowRef, row: Row | undefined): ScopeIds | undefined {
    const last = this.#lastScope(kind, event);
    if (!row) return last;
    const present = scopeIdsOf(kind.scope, row);
    if (!isDeepStrictEqual(present, last ?? event.scope)) {
      // If this write fails, the next check sees the move again.
      this.parts.store.commit(() => this.note(kind, event, row)).catch(() => {});
    }
    return present;
  }

  #lastScope(
    kind: EventKind,
    { name, keyedBy, rowKey, recordedAt }: LoggedEvent & RowRef,
  ): ScopeIds | undefined {
    let last = this.#sql.find.get({ name, keyedBy, rowKey });
    for (const other of this.parts.catalog.events.values()) {
      const seen = followsRowsOf(kind, other) && this.#sql.find.get({ name: other.name, keyedBy, rowKey });
      if (seen && seen.seenAt >= (last?.seenAt ?? recordedAt)) last = seen;
    }
    return last && JSON.parse(last.scope);
  }
}

// A diff with the same tool, key and scope follows the same rows as an append, and may see one move first.
function followsRowsOf(kind: EventKind, other: EventKind): boolean {
  if (kind.detect?.mode !== "append" || other.detect?.mode !== "diff") return false;
  return isDeepStrictEqual(
    [kind.tool, keyColumns(kind.detect), kind.scope],
    [other.tool, keyColumns(other.detect), other.scope],
  );
}
