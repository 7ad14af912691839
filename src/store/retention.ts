import { setImmediate as nextTurn } from "node:timers/promises";
import { sql } from "kysely";
import type { Tables } from "./migrations/index.ts";
import type { Params } from "./statement.ts";
import type { Store } from "./store.ts";

/** Rows deleted per transaction, so that cleaning never holds the thread for long. */
export const CLEAN_STEP = 1000;

/** Deletes up to CLEAN_STEP rows that have outlived their use by `now`, and returns how many. */
export type Cleaner = (now: number) => number;

/** A cleaner for rows whose time in `column` is more than `keepMs` ago. */
export function expireRows<Table extends keyof Tables>(
  store: Store,
  table: Table,
  column: keyof Tables[Table] & string,
  keepMs: number,
): Cleaner {
  const remove = store.prepare((db, p: Params<{ before: number }>) => ({
    compile: () =>
      sql`DELETE FROM ${sql.table(table)} WHERE rowid IN (
        SELECT rowid FROM ${sql.table(table)} WHERE ${sql.ref(column)} < ${p.before} LIMIT ${CLEAN_STEP}
      )`.compile(db),
  }));
  return (now) => remove.run({ before: now - keepMs }).changes;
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
