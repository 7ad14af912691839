// The changes behind a coalesced event. When its last row is out of someone's reach, they get an earlier one.
import type { EventKind } from "../../source/catalog.ts";
import type { Store } from "../../store/store.ts";
import { below } from "../../store/table.ts";
import type { LoggedEvent, NewEvent } from "../event.ts";

const NO_KEY = "asked:";
const ROWS_PER_PAGE = 100;

/** What a folded change is kept under, if access to it can differ from that to the others. */
export function foldedKeyOf({ confirmedBy }: EventKind, { rowKey, data }: NewEvent): string | undefined {
  // A row without a key cannot be seen to move, but the app knows it by the request's arguments.
  const asked = confirmedBy && Object.keys(confirmedBy.input.shape).map((column) => data[column]);
  return rowKey ?? (asked && NO_KEY + JSON.stringify(asked));
}

/** The event as each of its rows would have made it, newest first, in pages. It begins with itself, or with row `from`. */
export function* foldedRowsOf(store: Store, event: LoggedEvent, from?: number): Iterable<LoggedEvent[]> {
  if (!from) yield [event];
  const own = JSON.stringify(event.data);
  for (let before = from ? from + 1 : Number.MAX_SAFE_INTEGER; ; ) {
    const rows = store
      .table("foldedRows")
      .all({ seq: event.seq, id: below(before) }, "id DESC", ROWS_PER_PAGE);
    const last = rows.at(-1);
    if (!last) return;
    yield rows
      .map(({ id, rowKey, data }) => ({ id, rowKey: rowKey.startsWith(NO_KEY) ? null : rowKey, data }))
      .filter(({ rowKey, data }) => (rowKey === null ? data !== own : rowKey !== event.rowKey))
      .map(({ id, rowKey, data }) => ({ ...event, foldedId: id, rowKey, data: JSON.parse(data) }));
    before = last.id;
  }
}
