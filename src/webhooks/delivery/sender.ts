import { setTimeout as sleep } from "node:timers/promises";
import { ANSWER_LIFE_MS } from "../../feed/access.ts";
import { Unanswered } from "../../feed/refusal.ts";
import { type Clock, DAY, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { WebhookClient } from "../http/client.ts";
import type { Outbox, Pending } from "../subscriptions/outbox.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { Courier } from "./courier.ts";
import { Lane } from "./lane.ts";
import { type Ledger, messageKey } from "./ledger.ts";
import { type Health, Slots } from "./slots.ts";

/** Attempts at once for one subscription, so that one that hangs does not hold up the next. */
const LANE_WIDTH = 4;
const MAX_BATCH = 64;
/** Parcels packed ahead over all lanes: about what can be sent before their access check is too old. */
const PACKED_AHEAD = 3000;
/** A lane rests while this many of its results wait for the store. */
const MAX_UNWRITTEN = 512;
const HOLD_MS = SECOND;
const STOP_GRACE_MS = 2 * SECOND;

interface Parts {
  poster: WebhookClient;
  outbox: Outbox;
  ledger: Ledger;
  courier: Courier;
  subscriptions: Subscriptions;
  clock: Clock;
  logger: Logger;
}

/** Empties the outbox fairly: subscriptions take turns, one attempt each, and troubled receivers queue apart. */
export class Sender {
  readonly #lanes = new Map<string, Lane>();
  // Sets keep insertion order, which makes them queues that a lane cannot join twice.
  readonly #queues = { healthy: new Set<Lane>(), troubled: new Set<Lane>() };
  readonly #slots = new Slots();
  #running = false;

  constructor(private readonly parts: Parts) {
    // Deferred, so that packing never starts in the middle of a commit's other effects.
    parts.outbox.onAdd((id) => queueMicrotask(() => this.#wake(id)));
    parts.ledger.onWritten((results) => {
      const stirred = results.filter(
        ({ subscription, outcome }) => outcome === "failed" || this.#lanes.get(subscription.id)?.awaitsLedger,
      );
      for (const id of new Set(stirred.map(({ subscription }) => subscription.id))) this.#wake(id);
    });
  }

  start(): void {
    this.#running = true;
    this.sweep();
  }

  /** Looks at every subscription with something pending. Alarms do this on time; the sweep is their floor. */
  sweep(): void {
    for (const id of this.parts.outbox.owners()) this.#wake(id);
  }

  /** Sends a subscription nothing for a while. */
  pause(id: string, ms: number): void {
    if (!this.#running) return;
    const lane = this.#laneOf(id);
    lane.paused = true;
    this.#setAlarm(lane, ms);
  }

  /** Gives attempts under way a moment to finish. The rest stay in the outbox for the next start. */
  async stop(): Promise<void> {
    this.#running = false;
    for (let waited = 0; this.#slots.open > 0 && waited < STOP_GRACE_MS; waited += 10) await sleep(10);
    await this.parts.poster.close();
    for (const lane of this.#lanes.values()) lane.cancelAlarm?.();
  }

  #laneOf(id: string): Lane {
    const lane = this.#lanes.get(id) ?? new Lane(id);
    this.#lanes.set(id, lane);
    return lane;
  }

  #wake(id: string): void {
    if (!this.#running) return;
    const lane = this.#laneOf(id);
    lane.lookAgain();
    this.#enqueue(lane);
    this.#pump();
  }

  /** Puts a lane in the queue that fits its health, if it has something to send and room to send it. */
  #enqueue(lane: Lane): void {
    if (lane.packing || lane.paused || lane.sending.size >= LANE_WIDTH) return;
    if (lane.packed.length > 0 || lane.mayHaveDue) {
      const isHealthy = lane.slow === 0 && this.parts.subscriptions.live(lane.id)?.lastError === null;
      this.#queues[isHealthy ? "troubled" : "healthy"].delete(lane);
      this.#queues[isHealthy ? "healthy" : "troubled"].add(lane);
    } else if (lane.sending.size === 0 && !lane.cancelAlarm && !lane.awaitsLedger)
      this.#lanes.delete(lane.id);
  }

  #pump(): void {
    for (const health of ["healthy", "troubled"] as const) {
      const queue = this.#queues[health];
      for (const lane of queue) {
        if (!this.#running || !this.#slots.hasRoom(health)) break;
        queue.delete(lane);
        if (!lane.paused) void this.#takeTurn(lane, health);
      }
    }
  }

  async #takeTurn(lane: Lane, health: Health): Promise<void> {
    const { courier, clock, logger } = this.parts;
    const release = this.#slots.take(health, () => {
      lane.slow++;
      this.#enqueue(lane);
      this.#pump();
    });
    let key: string | number | undefined;
    try {
      if (lane.packed.length === 0 || Math.abs(clock.now() - lane.packedAt) > ANSWER_LIFE_MS)
        await this.#pack(lane);
      const parcel = lane.packed.shift();
      if (parcel && this.#running) {
        key = messageKey(parcel.pending);
        lane.sending.add(key);
        this.#enqueue(lane);
        queueMicrotask(() => this.#pump());
        await courier.deliver(parcel);
      }
    } catch (error) {
      if (!(error instanceof Unanswered))
        logger.error({ error: messageOf(error) }, "cannot deliver; trying again");
      Object.assign(lane, { packed: [], mayHaveDue: false });
      this.#setAlarm(lane, HOLD_MS);
    }
    if (key !== undefined) lane.sending.delete(key);
    // A parcel whose subscription had ended leaves no result to wait for.
    if (lane.awaitsLedger && lane.sending.size === 0 && !this.parts.ledger.unwritten(lane.id))
      lane.lookAgain();
    if (release()) lane.slow--;
    this.#enqueue(lane);
    this.#pump();
  }

  async #pack(lane: Lane): Promise<void> {
    const from = lane.packed.length === 0 ? lane.bookmark : undefined;
    Object.assign(lane, { packed: [], bookmark: undefined, packing: true, mayHaveDue: false });
    try {
      const limit = Math.min(MAX_BATCH, Math.ceil(PACKED_AHEAD / this.#lanes.size));
      // One more than fits shows whether there is more.
      const due = this.#takeDue(lane, from, limit + 1);
      if (due.length === 0) return;
      lane.packed = await this.parts.courier.pack(lane.id, due.slice(0, limit));
      lane.packedAt = this.parts.clock.now();
      if (!lane.mayHaveDue) lane.bookmark = lane.packed.at(-1)?.pending;
      lane.mayHaveDue ||= lane.packed.length < due.length;
    } finally {
      lane.packing = false;
    }
  }

  /** The lane's next due messages. If it reaches one that is not due yet, it sets the alarm for that. */
  #takeDue(lane: Lane, from: Pending | undefined, limit: number): Pending[] {
    const { outbox, ledger, clock } = this.parts;
    const unwritten = ledger.unwritten(lane.id);
    const now = clock.now();
    const due: Pending[] = [];
    lane.awaitsLedger ||= unwritten !== undefined || lane.sending.size > 0;
    if ((unwritten?.size ?? 0) >= MAX_UNWRITTEN) return due;
    for (const pending of outbox.inDueOrder(lane.id, from)) {
      const key = messageKey(pending);
      if (lane.sending.has(key) || unwritten?.has(key)) continue;
      // No longer than a timer can count, which a clock that was set far back would ask for.
      if (pending.dueAt > now) this.#setAlarm(lane, Math.min(pending.dueAt - now, DAY));
      if (pending.dueAt > now || due.push(pending) === limit) break;
    }
    return due;
  }

  #setAlarm(lane: Lane, ms: number): void {
    lane.cancelAlarm?.();
    if (!this.#running) return;
    lane.cancelAlarm = this.parts.clock.after(ms, () => {
      Object.assign(lane, { cancelAlarm: undefined, paused: false });
      this.#wake(lane.id);
    });
  }
}
