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

import { sql } from "kysely";
import { type Causes, setAside } from "../../agents/causes.ts";
import type { NewEvent } from "../../feed/event.ts";
import { type Cancel, type Clock, MINUTE, SECOND } from "../../runtime/clock.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { Stored } from "../../store/schema.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { above, below, plus } from "../../store/table.ts";
import { STEP } from "../step.ts";

/** A change of this many rows or fewer is never treated as a reload, a migration or a restore. */
export const FEW_ROWS = 24;
/** The higher limit for rows that an app may well change together, as when it publishes old drafts. */
export const MANY_ROWS = 100;

type Batch = Stored<"heldBatches">;
type Parts = { store: Store; catalog: Catalog; causes: Causes; clock: Clock; logger: Logger };

type HoldReason = Batch["reason"];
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
export type Finder = Batch["finder"];

/** How an event was found. */
export interface Origin {
  finder: Finder;
  doubt?: Doubt;
  /** When the read that gave its values began. */
  foundAt?: number;
}

/** What is held of one event type: how many events, when the first of them was found, and why that one was held. */
export type Hold = Pick<Batch, "name" | "count" | "since" | "reason">;

function statements(store: Store) {
  return {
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
    arrivals: store.prepare((db, p: Params<{ name: string }>) =>
      db.selectFrom("arrivals").select(sql<number>`total(count)`.as("count")).where("name", "=", p.name),
    ),
  };
}

export class Holds {
  readonly #sql: ReturnType<typeof statements>;
  readonly #batches;
  #cancelWatch: Cancel | undefined;

  constructor(private readonly parts: Parts) {
    this.#sql = statements(parts.store);
    this.#batches = parts.store.table("heldBatches");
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
    if (!this.parts.catalog.events.has(name) && this.#isHolding(name))
      throw new UsageError(`${name} is not in the config. Put it back to send its events, or discard them.`);
    return this.#resolve(name, ["held"], "released");
  }

  /**
   * Drops the events of a type that are on their way to the log: held, released and not yet there, or folded.
   * Returns how many. It works from any process.
   */
  discard(name: string): number {
    const { store, causes } = this.parts;
    return store.transaction(
      () => causes.discard(name) + this.#resolve(name, ["held", "released"], "discarded"),
    );
  }

  /** Drops only what is held, and returns how many events that is. */
  discardHeld(name: string): number {
    return this.#resolve(name, ["held"], "discarded");
  }

  /** Inside a transaction: passes an event on, or sets it aside for `decide` if it might be part of a flood. */
  add(kind: EventKind, event: NewEvent, row: Row, { finder, doubt, foundAt }: Origin): void {
    const { store, causes, clock } = this.parts;
    const found = { ...event, span: causes.spanOf(kind, finder === "look"), foundAt };
    if (!doubt && kind.holdOver === undefined) return void causes.add(kind, found, row);
    const batch = { name: kind.name, state: "counting", finder, reason: doubt ?? "burst" } as const;
    const now = clock.now();
    const id =
      this.#batches.find(batch)?.id ??
      Number(this.#batches.insert({ ...batch, since: now, count: 0 }).lastInsertRowid);
    store.table("heldEvents").insert({ batchId: id, ...setAside(kind, found, row, now) });
    this.#batches.update({ id }, { count: plus(1) });
  }

  /** Whether any of a finder's events wait for `decide`. */
  isCounting({ name }: EventKind, finder: Finder): boolean {
    return this.#batches.find({ name, state: "counting", finder }) !== undefined;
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
    const counting = this.#batches.all({ name, state: "counting" });
    const own = counting.filter((batch) => batch.finder === finder);
    const rechecked = counting.filter((batch) => finder === "comparison" && batch.finder === "recheck");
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
    const alongside = counting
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
    for (const { id } of others) this.#batches.update({ id }, { state: "released" });
    for (const { id } of later) this.#batches.update({ id }, { finder: "comparison" });
    this.#emptyStep();
  }

  /** In the server: carries out releases and discards, also those of other processes. */
  start(): void {
    const { store, catalog, clock } = this.parts;
    // No sweep will ever decide on these, since their event type is no longer detected.
    for (const batch of this.#batches.all({ state: "counting" }))
      if (!catalog.events.get(batch.name)?.detect) store.transaction(() => this.#hold(batch));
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

  #isHolding(name: string): boolean {
    return this.#batches.find({ name, state: "held" }) !== undefined;
  }

  /** Adds to the count of arrivals, and returns how many have come within the last minute. */
  #arrive(name: string, count: number): number {
    const second = Math.floor(this.parts.clock.now() / SECOND);
    const arrivals = this.parts.store.table("arrivals");
    // Seconds in the future were counted before the clock was set back.
    for (const outside of [below(second - 59), above(second)]) arrivals.remove({ name, second: outside });
    arrivals.upsert({ name, second, count }, { count: plus(count) });
    return this.#sql.arrivals.get({ name })?.count ?? 0;
  }

  #hold({ id, name, reason, count }: Batch): void {
    const { store, logger } = this.parts;
    const isFirst = !this.#isHolding(name);
    this.#batches.update({ id }, { state: "held", reason });
    // A burst of pushes makes many batches of one event each, and only the first gets a warning.
    if (!isFirst && count === 1) return;
    const remedy = `send them with "wakeline release ${name}", or drop them with "wakeline discard --held ${name}"`;
    store.afterCommit(() =>
      logger.warn({ event: name, count }, `events are held, since ${HOLD_CAUSES[reason]}; ${remedy}`),
    );
  }

  /** Gives a type's batches another state, and returns how many events they hold. */
  #resolve(name: string, from: Batch["state"][], to: Batch["state"]): number {
    const { store } = this.parts;
    const batches = store.transaction(() => {
      // The flood has been dealt with, and must not count against the next event.
      if (this.#isHolding(name)) store.table("arrivals").remove({ name });
      const batches = from.flatMap((state) => this.#batches.all({ name, state }));
      for (const { id } of batches) this.#batches.update({ id }, { state: to });
      return batches;
    });
    this.#empty();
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
        store.table("heldEvents").remove({ id: held.id });
        if (kind) causes.add(kind, JSON.parse(held.event), JSON.parse(held.foldBy));
      }
      if (events.length < room) {
        this.#batches.remove({ id });
        if (!kind) store.afterCommit(() => logger.warn({ event: name, count }, "held events were discarded"));
      } else if (kind) this.#batches.update({ id }, { count: count - events.length });
      room -= events.length;
    }
    if (room === 0) store.afterCommit(() => setImmediate(() => this.#empty()));
  }
}

function total(batches: { count: number }[]): number {
  return batches.reduce((sum, { count }) => sum + count, 0);
}
