import { setImmediate as nextTurn } from "node:timers/promises";
import type { Tables } from "./schema.ts";
import type { Store } from "./store.ts";
import { below, type Table } from "./table.ts";

/** Rows deleted per transaction, so that cleaning never holds the thread for long. */
export const CLEAN_STEP = 1000;

/** Deletes up to CLEAN_STEP rows that have outlived their use by `now`, and returns how many. */
export type Cleaner = (now: number) => number;

/** A cleaner for rows whose time in `column` is more than `keepMs` ago. */
export function expireRows<Name extends keyof Tables>(
  store: Store,
  table: Name,
  column: keyof Tables[Name] & string,
  keepMs: number,
): Cleaner {
  const rows = store.table(table) as Table<Record<string, number>>;
  return (now) => rows.removeSome({ [column]: below(now - keepMs) }, CLEAN_STEP);
}

/** Runs each cleaner until it has nothing left, then moves the WAL's pages into the main file. */
export async function clean(
  store: Store,
  cleaners: Cleaner[],
  now: number,
  signal: AbortSignal,
): Promise<void> {
  for (const cleaner of cleaners) {
    while (!signal.aborted && store.transaction(() => cleaner(now)) >= CLEAN_STEP) await nextTurn();
  }
  if (!signal.aborted) store.db.pragma("wal_checkpoint(PASSIVE)");
}
