import { setImmediate as nextTurn } from "node:timers/promises";
import { sql } from "kysely";
import type { Core } from "../core.ts";
import { HOUR } from "../runtime/clock.ts";
import type { Outcome } from "../store/migrations/004-webhooks.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";

const HOURS = 24;
const ROWS_PER_STEP = 10_000;

export interface Hour {
  startsAt: number;
  delivered: number;
  failed: number;
}

function statements(store: Store) {
  return {
    newest: store.prepare((db) => db.selectFrom("attempts").select("id").orderBy("id", "desc").limit(1)),
    tally: store.prepare((db, p: Params<{ through: number }>) =>
      db
        .selectFrom("attempts")
        .select([
          sql<number>`at - at % ${sql.lit(HOUR)}`.as("startsAt"),
          "outcome",
          db.fn.countAll<number>().as("count"),
        ])
        .where("id", "<=", p.through)
        .where("id", ">", sql<number>`${p.through} - ${ROWS_PER_STEP}`)
        .groupBy(["startsAt", "outcome"]),
    ),
  };
}

/** Deliveries and failures by the hour. The delivery log is read once, in steps; the rest is counted as it happens. */
export class Activity {
  readonly #sql: ReturnType<typeof statements>;
  readonly #hours = new Map<number, Hour>();
  /** The attempts up to this id are from before this run, and not counted yet. */
  #uncounted: number;

  constructor(private readonly core: Core) {
    this.#sql = statements(core.store);
    this.#uncounted = this.#sql.newest.get()?.id ?? 0;
    core.checkpoint.onWritten((results) => {
      for (const { at, outcome } of results) this.#add(at - (at % HOUR), outcome, 1);
    });
  }

  /** The last 24 hours, oldest first. */
  async lastDay(): Promise<Hour[]> {
    const now = this.core.clock.now();
    const first = now - (now % HOUR) - (HOURS - 1) * HOUR;
    while (this.#uncounted > 0) {
      const tallies = this.#sql.tally
        .all({ through: this.#uncounted })
        .filter(({ startsAt }) => startsAt >= first);
      for (const { startsAt, outcome, count } of tallies) this.#add(startsAt, outcome, count);
      this.#uncounted = tallies.length > 0 ? this.#uncounted - ROWS_PER_STEP : 0;
      await nextTurn();
    }
    return Array.from({ length: HOURS }, (_, index) => first + index * HOUR).map(
      (startsAt) => this.#hours.get(startsAt) ?? { startsAt, delivered: 0, failed: 0 },
    );
  }

  #add(startsAt: number, outcome: Outcome, count: number): void {
    // The access check's no is not a failure, and neither is being asked to wait.
    if (outcome === "refused" || outcome === "throttled") return;
    let hour = this.#hours.get(startsAt);
    if (!hour) {
      hour = { startsAt, delivered: 0, failed: 0 };
      for (const old of this.#hours.keys()) if (old < startsAt - HOURS * HOUR) this.#hours.delete(old);
      this.#hours.set(startsAt, hour);
    }
    hour[outcome === "delivered" ? "delivered" : "failed"] += count;
  }
}
