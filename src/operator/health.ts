import { sql } from "kysely";
import type { Core } from "../core.ts";
import type { Hold } from "../detect/record/holds.ts";
import { DAY, MINUTE, SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import type { EventKind } from "../source/catalog.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { reasonOf } from "./finding.ts";
import { accessQuestions, NOBODY } from "./questions.ts";

/** A monitor gives a scrape ten seconds, and a host that hangs must not cost it the other figures. */
const PATIENCE_MS = 4 * SECOND;
export const RECENT_CALLS = { rows: 10_000, ms: 15 * MINUTE };

export interface EventHealth {
  name: string;
  mode: "append" | "diff" | "custom" | "pushed";
  /** "starting" until the first sweep ends, and "stalled" once none has ended for several intervals. */
  state: "ok" | "starting" | "stalled" | "failing";
  sweptAt: number | null;
  error: string | null;
  lastEventAt: number | null;
  subscriptions: number;
  pausedAt: number | undefined;
  hold: Hold | undefined;
  /** Rows of the last day that could not become events. */
  invalidRows: number;
  lastInvalidRow: { foundAt: number; reason: string } | undefined;
}

function statements(store: Store) {
  type Named = { name: string };
  return {
    sweep: store.prepare((db, p: Params<Named>) =>
      db.selectFrom("sweeps").selectAll().where("name", "=", p.name),
    ),
    lastEvent: store.prepare((db, p: Params<Named>) =>
      db.selectFrom("events").select("recordedAt").where("name", "=", p.name).orderBy("seq", "desc").limit(1),
    ),
    invalidRowCount: store.prepare((db, p: Params<Named & { since: number }>) =>
      db
        .selectFrom("misfits")
        .select(db.fn.countAll<number>().as("count"))
        .where("name", "=", p.name)
        .where("foundAt", ">", p.since),
    ),
    lastInvalidRow: store.prepare((db, p: Params<Named>) =>
      db
        .selectFrom("misfits")
        .select(["foundAt", "reason"])
        .where("name", "=", p.name)
        .orderBy("foundAt", "desc")
        .limit(1),
    ),
    watchers: store.prepare((db, p: Params<{ now: number }>) =>
      db
        .selectFrom("subscriptions")
        .select([
          "name",
          db.fn.countAll<number>().as("count"),
          db.fn.count<number>("failedSince").as("failing"),
          sql<number>`total(throttledUntil > ${p.now})`.as("throttled"),
        ])
        .where("endedAt", "is", null)
        .where("expiresAt", ">", p.now)
        .groupBy("name"),
    ),
    waiting: store.prepare((db) => db.selectFrom("outbox").select(db.fn.countAll<number>().as("count"))),
    unsent: store.prepare((db) => ({
      compile: () =>
        sql<{ count: number; oldest: number | null }>`
          SELECT total(value ->> 'count') AS count, min(value ->> 'after') + 1 AS oldest
          FROM subscriptions, json_each(backlog) WHERE endedAt IS NULL`.compile(db),
    })),
    // One seek per subscription, however long each one's queue is.
    oldestWaiting: store.prepare((db) =>
      db
        .selectFrom("subscriptions")
        .select(
          sql<
            number | null
          >`min((SELECT min(seq) FROM outbox WHERE subscriptionId = subscriptions.id AND kind = 'event'))`.as(
            "seq",
          ),
        )
        .where("endedAt", "is", null),
    ),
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
    const { catalog, clock } = this.core;
    const watchers = new Map(
      this.#sql.watchers.all({ now: clock.now() }).map(({ name, count }) => [name, count]),
    );
    return Array.from(catalog.events.values(), (kind) => ({
      ...this.ofEvent(kind),
      subscriptions: watchers.get(kind.name) ?? 0,
    }));
  }

  ofEvent({ name, detect }: EventKind): Omit<EventHealth, "subscriptions"> {
    const sweep = detect && this.#sql.sweep.get({ name });
    return {
      name,
      mode: detect?.mode ?? "pushed",
      state: detect ? this.#stateOf(sweep) : "ok",
      sweptAt: sweep?.succeededAt ?? null,
      error: sweep?.error ?? null,
      pausedAt: this.core.pauses.pausedAt(name),
      hold: this.core.holds.list().find((hold) => hold.name === name),
      lastEventAt: this.#sql.lastEvent.get({ name })?.recordedAt ?? null,
      invalidRows: this.#sql.invalidRowCount.get({ name, since: this.core.clock.now() - DAY })?.count ?? 0,
      lastInvalidRow: this.#sql.lastInvalidRow.get({ name }),
    };
  }

  /** The last event that has been offered to every subscription. */
  queuedThrough(): number {
    return this.#sql.queuedThrough.get()?.throughSeq ?? 0;
  }

  /** What is owed to receivers, with the events that have yet to be checked, and so may go to fewer. */
  backlog(): {
    waiting: number;
    oldestAt: number | null;
    failingSubscriptions: number;
    throttledSubscriptions: number;
  } {
    const { log, clock } = this.core;
    const unsent = this.#sql.unsent.get();
    const watchers = this.#sql.watchers.all({ now: clock.now() });
    const oldest = Math.min(
      unsent?.oldest ?? Number.POSITIVE_INFINITY,
      this.#sql.oldestWaiting.get()?.seq ?? Number.POSITIVE_INFINITY,
      this.queuedThrough() + 1,
    );
    return {
      waiting: (this.#sql.waiting.get()?.count ?? 0) + (unsent?.count ?? 0),
      oldestAt: log.timeOf(Math.max(oldest, log.tail + 1)) ?? null,
      failingSubscriptions: watchers.reduce((sum, { failing }) => sum + failing, 0),
      throttledSubscriptions: watchers.reduce((sum, { throttled }) => sum + throttled, 0),
    };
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

  #stateOf(sweep: { attemptedAt: number; error: string | null } | undefined): EventHealth["state"] {
    const { clock, settings } = this.core;
    if (!sweep) return "starting";
    if (sweep.error !== null) return "failing";
    return clock.now() - sweep.attemptedAt > 3 * settings.sweepSeconds * SECOND + MINUTE ? "stalled" : "ok";
  }
}
