// How things stand, for `why`, /admin and /metrics. It is all read from the store, so a command sees what the server does.
import type { Core } from "../core.ts";
import { DAY, MINUTE, SECOND } from "../runtime/clock.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Store } from "../store/store.ts";
import { rejectedRows } from "./events.ts";
import { hookHealth } from "./hook-calls.ts";
import { select } from "./query.ts";
import { webhookTotals } from "./subscriptions.ts";

export const RECENT_CALLS = { rows: 10_000, ms: 15 * MINUTE };

export type HealthParts = Pick<
  Core,
  "settings" | "store" | "catalog" | "log" | "pauses" | "holds" | "hooks" | "clock"
>;
export type EventHealth = ReturnType<typeof healthOf>;
export type Backlog = ReturnType<typeof backlogOf>;

export function healthOf(parts: HealthParts, { name, detect, hook }: EventKind) {
  const { store, pauses, holds, hooks, clock } = parts;
  const now = clock.now();
  const [latest] = select(store, (db) =>
    db.selectFrom("events").select("recordedAt").where("name", "=", name).orderBy("seq", "desc").limit(1),
  );
  // Asking for the maximum makes SQLite take the other columns from the latest row.
  const [rejected] = select(store, (db) =>
    rejectedRows(db, { event: name, since: now - DAY })
      .select([db.fn.countAll<number>().as("count"), db.fn.max("foundAt").as("lastAt")])
      .groupBy("name"),
  );
  return {
    name,
    /** Undefined for a type that is pushed. */
    sweep: detect && sweepOf(parts, name),
    hook: hook && hookHealth(hook.from, hooks.calls()),
    lastEventAt: latest?.recordedAt ?? null,
    /** The latest of the last day's rejected rows, and how many there are. */
    rejected,
    pausedAt: pauses.pausedAt(name),
    hold: holds.list().find((hold) => hold.name === name),
    webhooks: webhookTotals(store, now, name),
  };
}

export function healthOfAll(parts: HealthParts): EventHealth[] {
  return Array.from(parts.catalog.events.values(), (kind) => healthOf(parts, kind));
}

/** "starting" until the first sweep ends, and "stalled" once none has ended for several intervals. */
function sweepOf({ settings, store, clock }: HealthParts, name: string) {
  const { attemptedAt, succeededAt = null, error = null } = store.table("sweeps").find({ name }) ?? {};
  const stateOf = () => {
    if (attemptedAt === undefined) return "starting";
    if (error !== null) return "failing";
    return clock.now() - attemptedAt > 3 * settings.sweepSeconds * SECOND + MINUTE ? "stalled" : "ok";
  };
  return { state: stateOf(), succeededAt, error } as const;
}

/** The event types whose last sweep, made at `since` or later, ended in an error. */
export function failedSweeps(store: Store, since: number): { name: string; error: string | null }[] {
  const sweeps = store.table("sweeps").all();
  return sweeps.filter(({ error, attemptedAt }) => error !== null && attemptedAt >= since);
}

/** The last event that has been offered to every subscription. */
export function queuedThrough(store: Store): number {
  return store.table("fanOut").find({})?.throughSeq ?? 0;
}

/** What is owed to all receivers. It counts events that have yet to pass the access check, so fewer may be sent. */
export function backlogOf({ store, log, clock }: HealthParts) {
  const { oldestOwed, ...totals } = webhookTotals(store, clock.now());
  const oldest = Math.min(queuedThrough(store) + 1, oldestOwed ?? Infinity);
  return { ...totals, oldestAt: log.timeOf(Math.max(oldest, log.tail + 1)) ?? null };
}

/** Tool → how many of its recent calls failed. */
export function failedCalls(store: Store, now: number): Map<string, number> {
  const counts = select(store, (db) =>
    db
      .selectFrom(
        db.selectFrom("toolCalls").selectAll().orderBy("id", "desc").limit(RECENT_CALLS.rows).as("recent"),
      )
      .select(["tool", db.fn.countAll<number>().as("count")])
      .where("calledAt", ">", now - RECENT_CALLS.ms)
      .where("outcome", "=", "failed")
      .groupBy("tool"),
  );
  return new Map(counts.map(({ tool, count }) => [tool, count]));
}
