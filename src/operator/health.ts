import { sql } from "kysely";
import type { Core } from "../core.ts";
import type { Hold } from "../detect/record/holds.ts";
import { DAY, MINUTE, SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { reasonOf } from "./finding.ts";
import { type HookHealth, hookHealth } from "./hook-calls.ts";
import { accessQuestions, NOBODY } from "./questions.ts";
import { webhookTotals } from "./subscriptions.ts";

/** A monitor gives a scrape ten seconds, and a host that hangs must not cost it the other figures. */
const PATIENCE_MS = 4 * SECOND;
export const RECENT_CALLS = { rows: 10_000, ms: 15 * MINUTE };

interface Recorded {
  /** When a sweep last ended, and when one last worked. */
  attemptedAt: number | null;
  sweptAt: number | null;
  error: string | null;
  lastEventAt: number | null;
  /** Rows of the last day that could not become events, and the last of them. */
  invalidRows: number;
  invalidAt: number | null;
  invalidReason: string | null;
}

export interface EventHealth extends Recorded {
  name: string;
  mode: "append" | "diff" | "custom" | "pushed";
  /** "starting" until the first sweep ends, and "stalled" once none has ended for several intervals. */
  state: "ok" | "starting" | "stalled" | "failing";
  pausedAt: number | undefined;
  hold: Hold | undefined;
  hook: HookHealth | undefined;
  webhooks: { live: number; waiting: number; lapsedAt: number | null };
}

function statements(store: Store) {
  return {
    event: store.prepare((db, { name, since }: Params<{ name: string; since: number }>) => ({
      compile: () =>
        sql<Recorded>`
          SELECT attemptedAt, succeededAt AS sweptAt, error, invalidRows, invalidAt, invalidReason,
            (SELECT recordedAt FROM events WHERE name = ${name} ORDER BY seq DESC LIMIT 1) AS lastEventAt
          FROM (SELECT count(*) AS invalidRows, max(foundAt) AS invalidAt, reason AS invalidReason
            FROM misfits WHERE name = ${name} AND foundAt > ${since})
          LEFT JOIN sweeps ON name = ${name}`.compile(db),
    })),
    queuedThrough: store.prepare((db) => db.selectFrom("fanOut").select("throughSeq")),
    lastSubject: store.prepare((db) =>
      db
        .selectFrom("connections")
        .select("subject")
        .where("role", "=", "subject")
        .where("revokedAt", "is", null)
        .orderBy("lastUsedAt", "desc")
        .limit(1),
    ),
    failedCalls: store.prepare((db, p: Params<{ since: number }>) =>
      db
        .selectFrom(
          db.selectFrom("toolCalls").selectAll().orderBy("id", "desc").limit(RECENT_CALLS.rows).as("recent"),
        )
        .select(["tool", db.fn.countAll<number>().as("count")])
        .where("calledAt", ">", p.since)
        .where("outcome", "=", "failed")
        .groupBy("tool"),
    ),
  };
}

/** The event types whose last sweep, made at `since` or later, ended in an error. */
export function failedSweeps(store: Store, since: number): { name: string; error: string | null }[] {
  const failed = store.prepare((db) =>
    db
      .selectFrom("sweeps")
      .select(["name", "error"])
      .where("error", "is not", null)
      .where("attemptedAt", ">=", since),
  );
  return failed.all();
}

/** How things stand. It reads the store, so a command beside the server sees what the server does. */
export class Health {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly core: Core) {
    this.#sql = statements(core.store);
  }

  events(): EventHealth[] {
    const { catalog, store, clock, pauses, holds, hooks } = this.core;
    const calls = hooks.calls();
    const totals = webhookTotals(store, clock.now());
    return Array.from(catalog.events.values(), ({ name, detect, hook }) => {
      const [row] = this.#sql.event.all({ name, since: clock.now() - DAY }) as [Recorded];
      return {
        ...row,
        name,
        mode: detect?.mode ?? "pushed",
        state: detect ? this.#stateOf(row) : "ok",
        pausedAt: pauses.pausedAt(name),
        hold: holds.list().find((hold) => hold.name === name),
        hook: hook && hookHealth(hook.from, calls),
        webhooks: totals.find((one) => one.name === name) ?? { live: 0, waiting: 0, lapsedAt: null },
      };
    });
  }

  /** The last event that has been offered to every subscription. */
  queuedThrough(): number {
    return this.#sql.queuedThrough.get()?.throughSeq ?? 0;
  }

  /** What is owed to receivers, with the events that have yet to be checked, and so may go to fewer. */
  backlog(): Record<"waiting" | "failing" | "throttled", number> & { oldestAt: number | null } {
    const { store, log, clock } = this.core;
    const totals = webhookTotals(store, clock.now());
    const sum = (key: "waiting" | "failing" | "throttled"): number =>
      totals.reduce((all, one) => all + one[key], 0);
    const oldest = Math.min(
      this.queuedThrough() + 1,
      ...totals.flatMap(({ oldestOwed }) => oldestOwed ?? []),
    );
    const oldestAt = log.timeOf(Math.max(oldest, log.tail + 1)) ?? null;
    return { waiting: sum("waiting"), failing: sum("failing"), throttled: sum("throttled"), oldestAt };
  }

  /** Tool → how many of its calls failed in the last quarter of an hour. */
  failedCalls(): Map<string, number> {
    const since = this.core.clock.now() - RECENT_CALLS.ms;
    return new Map(this.#sql.failedCalls.all({ since }).map(({ tool, count }) => [tool, count]));
  }

  /** Asks each access question now, and gives its error or null. No sweep would notice one that broke. */
  async accessErrors(): Promise<Map<string, string | null>> {
    const subject = this.#sql.lastSubject.get()?.subject ?? NOBODY;
    const check = this.core.access.newCheck();
    const errorOf = async (ask: () => Promise<unknown>): Promise<string | null> => {
      // Any query takes any subject, but a source written in code expects to be asked about members only.
      if ("query" in this.core.source || (await check.member(subject))) await ask();
      return null;
    };
    const errors = Array.from(accessQuestions(this.core, check, subject), async ([key, ask]) => {
      const error = await within(PATIENCE_MS, errorOf(ask).catch(reasonOf));
      return [key, error === undefined ? "the host did not answer in time" : error] as const;
    });
    return new Map(await Promise.all(errors));
  }

  #stateOf({ attemptedAt, error }: Recorded): EventHealth["state"] {
    const { clock, settings } = this.core;
    if (attemptedAt === null) return "starting";
    if (error !== null) return "failing";
    return clock.now() - attemptedAt > 3 * settings.sweepSeconds * SECOND + MINUTE ? "stalled" : "ok";
  }
}
