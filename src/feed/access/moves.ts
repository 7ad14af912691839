import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../runtime/clock.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { keyColumns } from "../../source/detection.ts";
import type { Store } from "../../store/store.ts";
import { type LoggedEvent, type RowRef, type ScopeIds, scopeIdsOf } from "../event.ts";

/** Where rows were last seen after moving, so that deleting a row does not reopen its past to its old scope. */
export class Moves {
  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {}

  lastSeen({ name }: EventKind, { keyedBy, rowKey }: RowRef): { scope: string; seenAt: number } | undefined {
    return this.parts.store.table("movedRows").find({ name, keyedBy, rowKey });
  }

  note(kind: EventKind, { keyedBy, rowKey }: RowRef, row: Row): void {
    const { store, clock } = this.parts;
    const scope = JSON.stringify(scopeIdsOf(kind.scope, row));
    store
      .table("movedRows")
      .insert({ name: kind.name, keyedBy, rowKey, scope, seenAt: clock.now() }, "replace");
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

  #lastScope(kind: EventKind, event: LoggedEvent & RowRef): ScopeIds | undefined {
    let last = this.lastSeen(kind, event);
    for (const other of this.parts.catalog.events.values()) {
      const seen = followsRowsOf(kind, other) && this.lastSeen(other, event);
      if (seen && seen.seenAt >= (last?.seenAt ?? event.recordedAt)) last = seen;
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
