/**
 * The operator's brake on one event type. While a type is paused, its events are still recorded, but go to nobody,
 * and no cursor moves past them. A discard draws a line at the head of the log: whoever is behind it skips to it,
 * and is told of the gap. Both are rows in the store and are read from there, so a command in another process
 * takes effect at the next read, and outlasts a restart.
 */
import { type Clock, DAY } from "../runtime/clock.ts";
import type { Stored } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { is } from "../store/table.ts";
import type { Start } from "./cursor.ts";
import type { EventLog } from "./log.ts";

/** How long readers have to fetch what a pause kept beyond the retention. */
export const AFTER_RELEASE_MS = DAY;

export type Discard = Stored<"discards">;

export class Pauses {
  readonly #pauses;
  readonly #discards;
  readonly #listeners: (() => void)[] = [];
  #seen = "";

  constructor(private readonly parts: { store: Store; log: EventLog; clock: Clock }) {
    this.#pauses = parts.store.table("pauses");
    this.#discards = parts.store.table("discards");
  }

  /** Inside a transaction, as are the discards. Returns false if it was paused already. */
  pause(name: string): boolean {
    if (this.isPaused(name)) return false;
    const pausedAt = this.parts.clock.now();
    // A pause that follows closely on a release goes on protecting what the earlier one kept.
    this.#pauses.upsert({ name, pausedAt, keepsFrom: pausedAt }, { pausedAt, releasedAt: null });
    return true;
  }

  /** Returns false if it was not paused. */
  release(name: string): boolean {
    return this.#pauses.update({ name, releasedAt: is(null) }, { releasedAt: this.parts.clock.now() }) > 0;
  }

  discard(name: string, { hadHeld }: { hadHeld: boolean }): void {
    const line = { throughSeq: this.parts.log.storedHead(), isApplied: 0 };
    this.#discards.upsert({ name, ...line, hadHeld: 0 }, line);
    if (hadHeld) this.discardHeld(name);
  }

  /** Notes that held events were dropped, which is a gap for every reader. It draws no line. */
  discardHeld(name: string): void {
    const dropped = { heldDroppedAt: this.parts.clock.now(), hadHeld: 1 };
    this.#discards.upsert({ name, throughSeq: 0, isApplied: 1, ...dropped }, dropped);
  }

  /** When the type was paused, if it is. */
  pausedAt(name: string): number | undefined {
    return this.#pauses.find({ name, releasedAt: is(null) })?.pausedAt;
  }

  isPaused(name: string): boolean {
    return this.pausedAt(name) !== undefined;
  }

  /** Webhooks also wait for a discard to be carried out, or a quick release would let its events through. */
  stopsWebhooks(name: string): boolean {
    return this.isPaused(name) || this.lastDiscard(name)?.isApplied === 0;
  }

  lastDiscard(name: string): Discard | undefined {
    return this.#discards.find({ name });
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
    return this.#discards.all().filter(({ isApplied, hadHeld }) => !isApplied || hadHeld);
  }

  noteApplied({ name, throughSeq }: Discard): void {
    this.#discards.update({ name, throughSeq }, { isApplied: 1, hadHeld: 0 });
  }

  /** The time that the retention counts back from. It stands still during a pause, so that nothing expires unsent. */
  retentionTime(now: number): number {
    const earliest = this.#pauses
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
    const state = JSON.stringify([this.#pauses.all(), this.#discards.all()]);
    if (state === this.#seen) return;
    for (const listener of this.#listeners) listener();
    // Last, so that a listener that throws is called again.
    this.#seen = state;
  }
}
