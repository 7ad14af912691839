import type { EventKind } from "../../source/catalog.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent, NewEvent } from "../event.ts";

type Group = { name: string; groupKey: string };

const OPEN = 0;
const NO_KEY = "asked:";
const ROWS_PER_PAGE = 100;

function statements(store: Store) {
  return {
    add: store.prepare((db, p: Params<Group & { rowKey: string; data: string }>) =>
      db
        .replaceInto("foldedRows")
        .values({ seq: OPEN, name: p.name, groupKey: p.groupKey, rowKey: p.rowKey, data: p.data }),
    ),
    close: store.prepare((db, p: Params<Group & { seq: number }>) =>
      db
        .updateTable("foldedRows")
        .set({ seq: p.seq })
        .where("seq", "=", OPEN)
        .where("name", "=", p.name)
        .where("groupKey", "=", p.groupKey),
    ),
    dropOpen: store.prepare((db, p: Params<{ name: string }>) =>
      db.deleteFrom("foldedRows").where("seq", "=", OPEN).where("name", "=", p.name),
    ),
    before: store.prepare((db, p: Params<{ seq: number; before: number }>) =>
      db
        .selectFrom("foldedRows")
        .select(["id", "rowKey", "data"])
        .where("seq", "=", p.seq)
        .where("id", "<", p.before)
        .orderBy("id", "desc")
        .limit(ROWS_PER_PAGE),
    ),
  };
}

/** The changes behind a coalesced event. When its last row is out of someone's reach, they get an earlier one. */
export class FoldedRows {
  readonly #sql: ReturnType<typeof statements>;

  constructor(store: Store) {
    this.#sql = statements(store);
  }

  /** Inside a transaction: keeps a change that is being folded, if access to it can differ from that to the others. */
  add(kind: EventKind, group: Group, { rowKey, data }: NewEvent): void {
    // A row without a key cannot be seen to move, but the app knows it by the request's arguments.
    const asked = kind.confirmedBy && Object.keys(kind.confirmedBy.input.shape).map((name) => data[name]);
    const key = rowKey ?? (asked && NO_KEY + JSON.stringify(asked));
    if (key) this.#sql.add.run({ ...group, rowKey: key, data: JSON.stringify(data) });
  }

  /** Inside a transaction: gives a window's changes to the event that was recorded at its end. */
  close(group: Group, seq: number): void {
    this.#sql.close.run({ ...group, seq });
  }

  /** Inside a transaction: forgets the changes in a type's open windows. */
  dropOpen(name: string): void {
    this.#sql.dropOpen.run({ name });
  }

  /** The event as each of its rows would have made it, newest first, in pages. It begins with itself, or with row `from`. */
  *rowsOf(event: LoggedEvent, from?: number): Iterable<LoggedEvent[]> {
    if (!from) yield [event];
    const own = JSON.stringify(event.data);
    for (let before = from ? from + 1 : Number.MAX_SAFE_INTEGER; ; ) {
      const rows = this.#sql.before.all({ seq: event.seq, before });
      const last = rows.at(-1);
      if (!last) return;
      yield rows
        .map(({ id, rowKey, data }) => ({ id, rowKey: rowKey.startsWith(NO_KEY) ? null : rowKey, data }))
        .filter(({ rowKey, data }) => (rowKey === null ? data !== own : rowKey !== event.rowKey))
        .map(({ id, rowKey, data }) => ({ ...event, foldedId: id, rowKey, data: JSON.parse(data) }));
      before = last.id;
    }
  }
}
