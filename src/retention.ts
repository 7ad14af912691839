import type { Core } from "./core.ts";
import { AFTER_RELEASE_MS } from "./feed/pauses.ts";
import { DAY, HOUR } from "./runtime/clock.ts";
import { CLEAN_STEP, type Cleaner, expireRows } from "./store/retention.ts";
import type { Params } from "./store/statement.ts";
import type { Store } from "./store/store.ts";

/** How long people can look back at tool calls, rejected rows and ended subscriptions. */
const RECORDS_MS = 30 * DAY;
/**
 * Readers outlast their events by this much: a day for a webhook's lease, an hour since reads are noted seldom, and
 * three weeks so that someone who is back from a holiday gets the events still kept.
 */
const ABSENCE_MS = 22 * DAY + HOUR;
/** The delivery log is the largest table, so it is bounded in rows as well as in time. */
const MAX_ATTEMPTS = 1_000_000;

/** How long the store keeps each kind of row. The outbox and folds empty themselves. */
export function cleanersOf(core: Core): Cleaner[] {
  const { settings, store, log, pauses, writes, approvals, connections, watchList, sweeper } = core;
  const eventsMs = settings.retentionDays * DAY;
  /** For the log, and for what its events cannot be read without. */
  const unlessPaused =
    (cleaner: Cleaner): Cleaner =>
    (now) =>
      cleaner(pauses.retentionTime(now));
  return [
    expireRows(store, "pauses", "releasedAt", AFTER_RELEASE_MS),
    unlessPaused((now) => log.expire(now - eventsMs)),
    unlessPaused(expireRows(store, "epochs", "endedAt", eventsMs)),
    expireRows(store, "pushedIds", "pushedAt", Math.max(eventsMs, DAY)),
    // A folded event can be recorded up to a day after its row moved.
    unlessPaused(expireRows(store, "movedRows", "seenAt", eventsMs + DAY)),
    unlessPaused(expireRows(store, "readers", "readAt", eventsMs + ABSENCE_MS)),
    unlessPaused(expireRows(store, "readerFilters", "readAt", eventsMs + ABSENCE_MS)),
    expireAttempts(store, eventsMs),
    expireRows(store, "withheld", "at", eventsMs),
    expireRows(store, "rejectedRows", "foundAt", RECORDS_MS),
    expireRows(store, "toolCalls", "calledAt", RECORDS_MS),
    expireRows(store, "subscriptions", "endedAt", RECORDS_MS),
    expireRows(store, "failedVerifications", "at", RECORDS_MS),
    expireRows(store, "adminSignIns", "expiresAt", 0),
    expireRows(store, "turns", "givenAt", eventsMs),
    // These parts know themselves how long their rows are kept.
    ...writes.cleaners,
    ...approvals.cleaners,
    ...connections.cleaners,
    ...watchList.cleaners,
    ...sweeper.cleaners,
  ];
}

// Looks only at the oldest rows, which spares the busiest table an index on time.
function expireAttempts(store: Store, keepMs: number): Cleaner {
  const remove = store.prepare((db, p: Params<{ before: number }>) => {
    const oldest = db.selectFrom("attempts").select("id").orderBy("id").limit(CLEAN_STEP);
    const lastSurplus = db
      .selectFrom("attempts")
      .select((eb) => eb(eb.fn.max("id"), "-", MAX_ATTEMPTS).as("id"));
    return db
      .deleteFrom("attempts")
      .where("id", "in", oldest)
      .where((eb) => eb("at", "<", p.before).or("id", "<=", lastSurplus));
  });
  return (now) => remove.run({ before: now - keepMs }).changes;
}
