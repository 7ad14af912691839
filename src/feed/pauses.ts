/**
 * The operator's brake on one event type. While a type is paused, its events are still recorded, but go to nobody,
 * and no cursor moves past them. A discard draws a line at the head of the log: whoever is behind it skips to it,
 * and is told of the gap. Both are rows in the store and are read from there, so a command in another process
 * takes effect at the next read, and outlasts a restart.
 */
import { sql } from "kysely";
import { type Clock, DAY } from "../runtime/clock.ts";
import type { Tables } from "../store/migrations/index.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { is } from "../store/table.ts";
import type { Start } from "./cursor.ts";
import { type EventLog, STORED_HEAD } from "./log.ts";

/** How long readers have to fetch what a pause kept beyond the retention. */
export const AFTER_RELEASE_MS = DAY;

export type Discard = Tables["discards"];
type Named = { name: string };

function statements(store: Store) {
  return {
    // A pause that follows closely on a release goes on protecting what the earlier one kept.
    pause: store.prepare((db, p: Params<Named & { now: number }>) =>
      db
        .insertInto("pauses")
        .values({ name: p.name, pausedAt: p.now, keepsFrom: p.now })
        .onConflict((row) =>
          row.doUpdateSet({ pausedAt: p.now, releasedAt: null }).where("releasedAt", "is not", null),
        ),
    ),
    discard: store.prepare((db, p: Params<Named & { heldDroppedAt: number | null; hadHeld: number }>) =>
      db
        .insertInto("discards")
        .values({
          name: p.name,
          throughSeq: STORED_HEAD,
          heldDroppedAt: p.heldDroppedAt,
          hadHeld: p.hadHeld,
          isApplied: 0,
        })
        .onConflict((row) =>
          row.doUpdateSet({
            throughSeq: sql`excluded.throughSeq`,
            heldDroppedAt: sql`coalesce(excluded.heldDroppedAt, heldDroppedAt)`,
            hadHeld: sql`max(hadHeld, excluded.hadHeld)`,
            isApplied: 0,
          }),
        ),
    ),
    discardHeld: store.prepare((db, p: Params<Named & { now: number }>) =>
      db
        .insertInto("discards")
        .values({ name: p.name, throughSeq: 0, heldDroppedAt: p.now, hadHeld: 1, isApplied: 1 })
        .onConflict((row) => row.doUpdateSet({ heldDroppedAt: p.now, hadHeld: 1 })),
    ),
  };
}

export class Pauses {
  readonly #sql: ReturnType<typeof statements>;
  readonly #listeners: (() => void)[] = [];
  #seen = "";

  constructor(private readonly parts: { store: Store; log: EventLog; clock: Clock }) {
    this.#sql = statements(parts.store);
  }

  /** Returns false if it was paused already. */
  pause(name: string): boolean {
    return this.#sql.pause.run({ name, now: this.parts.clock.now() }).changes > 0;
  }

  /** Returns false if it was not paused. */
  release(name: string): boolean {
    const { store, clock } = this.parts;
    return store.table("pauses").update({ name, releasedAt: is(null) }, { releasedAt: clock.now() }) > 0;
  }

  discard(name: string, { hadHeld }: { hadHeld: boolean }): void {
    const heldDroppedAt = hadHeld ? this.parts.clock.now() : null;
    this.#sql.discard.run({ name, heldDroppedAt, hadHeld: Number(hadHeld) });
  }

  /** Notes that held events were dropped, which is a gap for every reader. It draws no line. */
  discardHeld(name: string): void {
    this.#sql.discardHeld.run({ name, now: this.parts.clock.now() });
  }

  /** When the type was paused, if it is. */
  pausedAt(name: string): number | undefined {
    return this.parts.store.table("pauses").find({ name, releasedAt: is(null) })?.pausedAt;
  }

  isPaused(name: string): boolean {
    return this.pausedAt(name) !== undefined;
  }

  /** Webhooks also wait for a discard to be carried out, or a quick release would let its events through. */
  stopsWebhooks(name: string): boolean {
    return this.isPaused(name) || this.lastDiscard(name)?.isApplied === 0;
  }

  lastDiscard(name: string): Discard | undefined {
    return this.parts.store.table("discards").find({ name });
  }

  /** Moves a reader's start past what was discarded of a type, and says so if it missed anything. */
  skipDiscarded(name: string, start: Start): Start {
    const discard = this.lastDiscard(name);
    if (!discard) return start;
    const { throughSeq: through, heldDroppedAt } = discard;
    const missedHeld = heldDroppedAt !== null && start.at !== undefined && start.at < heldDroppedAt;
    const missedLogged = this.parts.log.page({ name, after: start.after, through, limit: 0 }).hasMore;
    const next =
      missedHeld || missedLogged ? { after: Math.max(start.after, through), truncated: true } : start;
    return heldDroppedAt === null ? next : { ...next, at: heldDroppedAt };
  }

  unappliedDiscards(): Discard[] {
    return this.parts.store
      .table("discards")
      .all()
      .filter(({ isApplied, hadHeld }) => !isApplied || hadHeld);
  }

  noteApplied({ name, throughSeq }: Discard): void {
    this.parts.store.table("discards").update({ name, throughSeq }, { isApplied: 1, hadHeld: 0 });
  }

  /** The time that the retention counts back from. It stands still during a pause, so that nothing expires unsent. */
  retentionTime(now: number): number {
    const earliest = this.parts.store
      .table("pauses")
      .all({}, "keepsFrom")
      .find(({ releasedAt }) => now - (releasedAt ?? now) < AFTER_RELEASE_MS);
    return Math.min(now, earliest?.keepsFrom ?? now);
  }

  /** For those who wait for events, and would not otherwise look again. A new listener hears of earlier changes too. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
    this.#seen = "";
  }

  /** Tells the listeners if anything has changed, in this process or another, since the last call. */
  noticeChanges(): void {
    const { store } = this.parts;
    const state = JSON.stringify([store.table("pauses").all(), store.table("discards").all()]);
    if (state === this.#seen) return;
    for (const listener of this.#listeners) listener();
    // Last, so that a listener that throws is called again.
    this.#seen = state;
  }
}
