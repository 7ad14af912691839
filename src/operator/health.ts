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

export type HealthParts = Pick<Core, "settings" | "store" | "catalog" | "log" | "pauses" | "holds" | "clock">;
export type TypeHealth = ReturnType<typeof healthOf>;
export type Health = ReturnType<typeof readHealth>;

/** Every event type, what is owed to the receivers, and the tools that fail. */
export function readHealth(parts: HealthParts) {
  const { store, catalog, log, clock } = parts;
  const totals = webhookTotals(store, clock.now());
  const sum = (figure: "failing" | "throttled" | "waiting"): number =>
    totals.reduce((all, one) => all + one[figure], 0);
  const oldest = Math.min(queuedThrough(store) + 1, ...totals.flatMap(({ oldestOwed }) => oldestOwed ?? []));
  return {
    events: Array.from(catalog.events.values(), (kind) => {
      const { live = 0, waiting = 0, lapsedAt = null } = totals.find(({ name }) => name === kind.name) ?? {};
      return { ...healthOf(parts, kind), live, waiting, lapsedAt };
    }),
    failing: sum("failing"),
    throttled: sum("throttled"),
    /** This counts events that have yet to pass the access check, so fewer may be sent. */
    waiting: sum("waiting"),
    oldestWaitingAt: log.timeOf(Math.max(oldest, log.tail + 1)) ?? null,
    failedCalls: failedCalls(store, clock.now()),
  };
}

export function healthOf(parts: HealthParts, { name, detect, hook }: EventKind) {
  const { store, pauses, holds, clock } = parts;
  const [latest] = select(store, (db) =>
    db.selectFrom("events").select("recordedAt").where("name", "=", name).orderBy("seq", "desc").limit(1),
  );
  // Asking for the maximum makes SQLite take the other columns from the latest row.
  const [rejected] = select(store, (db) =>
    rejectedRows(db, { event: name, since: clock.now() - DAY })
      .select([db.fn.countAll<number>().as("count"), db.fn.max("foundAt").as("lastAt")])
      .groupBy("name"),
  );
  return {
    name,
    /** Undefined for a type that is pushed. */
    sweep: detect && sweepOf(parts, name),
    hook: hook && hookHealth(store, hook.from),
    lastEventAt: latest?.recordedAt ?? null,
    /** The latest of the last day's rejected rows, and how many there are. */
    rejected,
    pausedAt: pauses.pausedAt(name),
    hold: holds.list().find((hold) => hold.name === name),
  };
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

/** Tool → how many of its recent calls failed. */
function failedCalls(store: Store, now: number): Map<string, number> {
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
