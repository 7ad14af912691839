/**
 * Keeps a flood of events from waking anybody, until the operator has looked at it.
 *
 * Events that might be part of one are set aside on disk, in a batch, in the transaction that found them. When
 * the sweep or the push is complete, the batch is counted as a whole and either released or held. A command
 * changes only a batch's state. The server alone moves released events into the log, so that is safe from any
 * process. An event is always in exactly one place: a batch, or the log.
 *
 * With `holdOver: 100`, an import of 3,000 rows is held whole, and so is whatever follows within a minute. A row
 * after that flows as usual, while the 3,000 wait for `release` or `discard`.
 */

import { type Selectable, sql } from "kysely";
import { type Causes, setAside } from "../../agents/causes.ts";
import type { NewEvent } from "../../feed/event.ts";
import { type Cancel, type Clock, MINUTE, SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { STEP } from "../step.ts";

/** A change of this many rows or fewer is never treated as a reload, a migration or a restore. */
export const FEW_ROWS = 24;
/** The higher limit for rows that an app may well change together, as when it publishes old drafts. */
export const MANY_ROWS = 100;

type Batch = Selectable<Tables["heldBatches"]>;
type State = Batch["state"];
type Opening = { finder: Finder; reason: HoldReason; now: number };
type Named = { name: string };
type Parts = { store: Store; catalog: Catalog; causes: Causes; clock: Clock; logger: Logger };

type HoldReason = Tables["heldBatches"]["reason"];
/** Why an event might come from a migration or a config edit, and not from a change in the app. Each reason has its own limit, in `decide`. */
export type Doubt = Exclude<HoldReason, "burst">;

/** Why events are held, as the end of a sentence. */
export const HOLD_CAUSES: Record<HoldReason, string> = {
  burst: "more came within a minute than its holdOver allows",
  surfaced: "many old rows appeared in its query at once",
  repeated: "most of the rows that it knew would be announced anew",
  edited: "many rows differ after an edit, and the earlier query cannot say which the app changed",
  database: "the config names another database than before",
};

/**
 * Who found an event. Each finder's events are counted and decided on together. A `recheck` follows a comparison:
 * what it finds counts toward that one's flood, and is decided with the next comparison's.
 */
export type Finder = Tables["heldBatches"]["finder"];

/** How an event was found. */
export interface Origin {
  finder: Finder;
  doubt?: Doubt;
  /** When the read that gave its values began. */
  foundAt?: number;
}

/** What is held of one event type. */
export interface Hold {
  name: string;
  count: number;
  /** When the first of them was found. */
  since: number;
  /** Why the first of them was held. */
  reason: HoldReason;
}

function statements(store: Store) {
  return {
    open: store.prepare((db, { name, finder, reason, now }: Params<Named & Opening>) =>
      db
        .insertInto("heldBatches")
        .values({ name, finder, reason, since: now, state: "counting", count: 0 })
        .returningAll(),
    ),
    batches: store.prepare((db, p: Params<Named & { state: State }>) =>
      db.selectFrom("heldBatches").selectAll().where("state", "=", p.state).where("name", "=", p.name),
    ),
    // SQLite takes `reason` from the row that has the minimum.
    held: store.prepare((db) =>
      db
        .selectFrom("heldBatches")
        .select(["name", "reason", sql<number>`min(since)`.as("since"), sql<number>`sum(count)`.as("count")])
        .where("state", "=", "held")
        .groupBy("name"),
    ),
    nextToEmpty: store.prepare((db) =>
      db
        .selectFrom("heldBatches")
        .selectAll()
        .where("state", "in", ["released", "discarded"])
        .orderBy("id")
        .limit(1),
    ),
    save: store.prepare((db, { id, state, finder, reason, count }: Params<Batch>) =>
      db.updateTable("heldBatches").set({ state, finder, reason, count }).where("id", "=", id),
    ),
    add: store.prepare((db, p: Params<{ batchId: number; event: string; foldBy: string }>) =>
      db.insertInto("heldEvents").values({ batchId: p.batchId, event: p.event, foldBy: p.foldBy }),
    ),
    removeEvent: store.prepare((db, p: Params<{ id: number }>) =>
      db.deleteFrom("heldEvents").where("id", "=", p.id),
    ),
    arrive: store.prepare((db, p: Params<Named & { second: number; count: number }>) =>
      db
        .insertInto("arrivals")
        .values({ name: p.name, second: p.second, count: p.count })
        .onConflict((row) => row.doUpdateSet({ count: sql`count + excluded.count` })),
    ),
    // This also forgets seconds in the future, which were counted before the clock was set back.
    forgetArrivals: store.prepare((db, p: Params<Named & { second: number }>) =>
      db
        .deleteFrom("arrivals")
        .where("name", "=", p.name)
        .where(sql<boolean>`second NOT BETWEEN ${p.second} - 59 AND ${p.second}`),
    ),
    arrivals: store.prepare((db, p: Params<Named>) =>
      db.selectFrom("arrivals").select(sql<number>`total(count)`.as("count")).where("name", "=", p.name),
    ),
  };
}

export class Holds {
  readonly #sql: ReturnType<typeof statements>;
  #cancelWatch: Cancel | undefined;

  constructor(private readonly parts: Parts) {
    this.#sql = statements(parts.store);
  }

  /** What waits for the operator, per event type. What was released or discarded is no longer listed. */
  list(): Hold[] {
    return this.#sql.held.all();
  }

  /**
   * Sends what is held of an event type, and returns how many events that is. It works from any process: a running
   * server puts them into the log within a second, and a stopped one when it starts.
   */
  release(name: string): number {
    if (!this.parts.catalog.events.has(name) && this.#sql.batches.get({ name, state: "held" }))
      throw new UsageError(`${name} is not in the config. Put it back to send its events, or discard them.`);
    return this.#resolve(name, () => this.#moveOn(name, "held", "released"));
  }

  /**
   * Drops the events of a type that are on their way to the log: held, released and not yet there, or folded.
   * Returns how many. It works from any process.
   */
  discard(name: string): number {
    return this.#resolve(
      name,
      () =>
        this.#moveOn(name, "held", "discarded") +
        this.#moveOn(name, "released", "discarded") +
        this.parts.causes.discard(name),
    );
  }

  /** Drops only what is held, and returns how many events that is. */
  discardHeld(name: string): number {
    return this.#resolve(name, () => this.#moveOn(name, "held", "discarded"));
  }

  /** Inside a transaction: passes an event on, or sets it aside for `decide` if it might be part of a flood. */
  add(kind: EventKind, event: NewEvent, row: Row, { finder, doubt, foundAt }: Origin): void {
    const { causes, clock } = this.parts;
    const span = causes.spanOf(kind, finder === "look");
    if (!doubt && kind.holdOver === undefined) return void causes.add(kind, { ...event, span, foundAt }, row);
    const [{ name }, now] = [kind, clock.now()];
    const reason = doubt ?? "burst";
    const open = this.#counting(name, finder).find((one) => one.reason === reason);
    const batch = open ?? (this.#sql.open.get({ name, finder, reason, now }) as Batch);
    this.#sql.add.run({ batchId: batch.id, ...setAside(kind, { ...event, span, foundAt }, row, now) });
    this.#sql.save.run({ ...batch, count: batch.count + 1 });
  }

  /** Whether any of a finder's events wait for `decide`. */
  isCounting({ name }: EventKind, finder: Finder): boolean {
    return this.#counting(name, finder).length > 0;
  }

  /**
   * Inside a transaction, once a sweep or a push is complete: releases or holds what it set aside. `spanMs` is the
   * time over which those events may have happened, and is long if Wakeline was stopped. More than `repeated` events
   * that announce known rows anew are held.
   */
  decide(
    { name, holdOver }: EventKind,
    finder: Finder,
    spanMs = 0,
    repeated = Number.POSITIVE_INFINITY,
  ): void {
    const own = this.#counting(name, finder);
    const rechecked = finder === "comparison" ? this.#counting(name, "recheck") : [];
    const limits: Record<Doubt, number> = {
      surfaced: holdOver ?? MANY_ROWS,
      repeated,
      edited: FEW_ROWS,
      database: 0,
    };
    const flood = Object.entries(limits).flatMap(([doubt, limit]) => {
      const batches = [...own, ...rechecked].filter(({ reason }) => reason === doubt);
      return total(batches) > limit ? batches : [];
    });
    const [others = [], later = []] = [own, rechecked].map((batches) =>
      batches.filter((batch) => !flood.includes(batch)),
    );
    const perMinute = total(others) / Math.max(1, spanMs / MINUTE);
    // A look and a comparison that run side by side may each have found a part of one commit.
    const alongside = this.#sql.batches
      .all({ name, state: "counting" })
      .filter((batch) => batch.finder !== finder && batch.reason === "burst")
      .filter((batch) => batch.finder === "recheck" || this.parts.clock.now() - batch.since < MINUTE);
    const isBurst =
      holdOver !== undefined && perMinute > 0 && this.#arrive(name, perMinute) + total(alongside) > holdOver;

    for (const batch of flood) this.#hold(batch);
    if (isBurst) {
      this.#arrive(name, total(later));
      for (const batch of [...others, ...later]) this.#hold({ ...batch, reason: "burst" });
      return;
    }
    for (const batch of others) this.#sql.save.run({ ...batch, state: "released" });
    for (const batch of later) this.#sql.save.run({ ...batch, finder: "comparison" });
    this.#emptyStep();
  }

  /** In the server: carries out releases and discards, also those of other processes. */
  start(): void {
    const { store, catalog, clock } = this.parts;
    const counting = store.table("heldBatches").all({ state: "counting" });
    // No sweep will ever decide on these, since their event type is no longer detected.
    const stranded = counting.filter(({ name }) => !catalog.events.get(name)?.detect);
    for (const batch of stranded) store.transaction(() => this.#hold(batch));
    const watch = (): void => {
      this.#cancelWatch = clock.after(SECOND, watch);
      this.#empty();
    };
    watch();
  }

  stop(): void {
    this.#cancelWatch?.();
    this.#cancelWatch = undefined;
  }

  #counting(name: string, finder: Finder) {
    return this.#sql.batches.all({ name, state: "counting" }).filter((batch) => batch.finder === finder);
  }

  /** Adds to the count of arrivals, and returns how many have come within the last minute. */
  #arrive(name: string, count: number): number {
    const second = Math.floor(this.parts.clock.now() / SECOND);
    this.#sql.forgetArrivals.run({ name, second });
    this.#sql.arrive.run({ name, second, count });
    return this.#sql.arrivals.get({ name })?.count ?? 0;
  }

  #hold(batch: Batch): void {
    const { name, reason, count } = batch;
    const { store, logger } = this.parts;
    const isFirst = this.#sql.batches.get({ name, state: "held" }) === undefined;
    this.#sql.save.run({ ...batch, state: "held" });
    // A burst of pushes makes many batches of one event each, and only the first gets a warning.
    if (!isFirst && count === 1) return;
    const remedy = `send them with "wakeline release ${name}", or drop them with "wakeline discard --held ${name}"`;
    store.afterCommit(() =>
      logger.warn({ event: name, count }, `events are held, since ${HOLD_CAUSES[reason]}; ${remedy}`),
    );
  }

  #resolve(name: string, change: () => number): number {
    const { store } = this.parts;
    const count = store.transaction(() => {
      // The flood has been dealt with, and must not count against the next event.
      if (this.#sql.batches.get({ name, state: "held" })) store.table("arrivals").remove({ name });
      return change();
    });
    this.#empty();
    return count;
  }

  /** Gives a type's batches another state, and returns how many events they hold. */
  #moveOn(name: string, from: State, state: State): number {
    const batches = this.#sql.batches.all({ name, state: from });
    for (const batch of batches) this.#sql.save.run({ ...batch, state });
    return total(batches);
  }

  #empty(): void {
    const { store, logger } = this.parts;
    if (!this.#cancelWatch) return;
    try {
      if (this.#sql.nextToEmpty.get()) store.transaction(() => this.#emptyStep());
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot release or discard held events; trying again");
    }
  }

  #emptyStep(): void {
    const { store, catalog, causes, logger } = this.parts;
    let room = STEP;
    for (let batch = this.#sql.nextToEmpty.get(); batch && room > 0; batch = this.#sql.nextToEmpty.get()) {
      const { id, name, state, count } = batch;
      const kind = state === "released" ? catalog.events.get(name) : undefined;
      // Its type has left the config since the release. It is held again, since only a discard may drop events.
      if (state === "released" && !kind) {
        this.#hold(batch);
        continue;
      }
      const events = store.table("heldEvents").all({ batchId: id }, "id", room);
      for (const held of events) {
        this.#sql.removeEvent.run({ id: held.id });
        if (kind) causes.add(kind, JSON.parse(held.event), JSON.parse(held.foldBy));
      }
      if (events.length < room) {
        store.table("heldBatches").remove({ id });
        if (!kind) store.afterCommit(() => logger.warn({ event: name, count }, "held events were discarded"));
      } else if (kind) this.#sql.save.run({ ...batch, count: count - events.length });
      room -= events.length;
    }
    if (room === 0) store.afterCommit(() => setImmediate(() => this.#empty()));
  }
}

function total(batches: { count: number }[]): number {
  return batches.reduce((sum, { count }) => sum + count, 0);
}
