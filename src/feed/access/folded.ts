import type { EventKind } from "../../source/catalog.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Store } from "../../store/store.ts";
import { below, type Table } from "../../store/table.ts";
import type { LoggedEvent, NewEvent } from "../event.ts";

type Group = { name: string; groupKey: string };

const OPEN = 0;
const NO_KEY = "asked:";
const ROWS_PER_PAGE = 100;

/** The changes behind a coalesced event. When its last row is out of someone's reach, they get an earlier one. */
export class FoldedRows {
  readonly #rows: Table<Tables["foldedRows"]>;

  constructor(store: Store) {
    this.#rows = store.table("foldedRows");
  }

  /** Inside a transaction: keeps a change that is being folded, if access to it can differ from that to the others. */
  add(kind: EventKind, { name, groupKey }: Group, { rowKey, data }: NewEvent): void {
    // A row without a key cannot be seen to move, but the app knows it by the request's arguments.
    const asked = kind.confirmedBy && Object.keys(kind.confirmedBy.input.shape).map((column) => data[column]);
    const key = rowKey ?? (asked && NO_KEY + JSON.stringify(asked));
    if (key)
      this.#rows.insert({ seq: OPEN, name, groupKey, rowKey: key, data: JSON.stringify(data) }, "replace");
  }

  /** Inside a transaction: gives a window's changes to the event that was recorded at its end. */
  close({ name, groupKey }: Group, seq: number): void {
    this.#rows.update({ seq: OPEN, name, groupKey }, { seq });
  }

  /** Inside a transaction: forgets the changes in a type's open windows. */
  dropOpen(name: string): void {
    this.#rows.remove({ seq: OPEN, name });
  }

  /** The event as each of its rows would have made it, newest first, in pages. It begins with itself, or with row `from`. */
  *rowsOf(event: LoggedEvent, from?: number): Iterable<LoggedEvent[]> {
    if (!from) yield [event];
    const own = JSON.stringify(event.data);
    for (let before = from ? from + 1 : Number.MAX_SAFE_INTEGER; ; ) {
      const rows = this.#rows.all({ seq: event.seq, id: below(before) }, "id DESC", ROWS_PER_PAGE);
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
