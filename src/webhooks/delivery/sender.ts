/**
 * How an event in the log becomes a POST.
 *
 * 1. The fan-out adds it to the backlog of each subscription that asks for it. A backlog is a few ranges of the
 *    log, in memory, so an import costs each subscription one range, and nothing is written before sending.
 * 2. Subscriptions take turns, one POST each. Those that are up to date go first, then those that are behind, then
 *    those in trouble. The later ones can never use up the connections that the earlier ones need.
 * 3. A turn that has nothing ready reads a small batch and checks access to it. The batch comes from the oldest
 *    end of the backlog, from the newest end once the subscription is behind, or from the retries that are due,
 *    in rotation. What is not sent within half a second goes back, to be checked again. An event that waits
 *    for the app is set aside until there is news of it.
 * 4. The answer decides. A 2xx, 410 or 413 ends the delivery. A 429, or a 503 with `Retry-After`, puts the event
 *    back, rests the subscription and slows it to its origin's pace. Anything else makes the event a row of the
 *    outbox, which is retried by the schedule, and once early when the receiver answers again.
 * 5. A checkpoint writes all of this down a moment later. After a crash, whatever it missed is sent again.
 *
 * What always holds: nothing leaves without a fresh access check, every owed event is in a backlog or the outbox
 * as stored, and no cursor passes an owed event other than the one that it comes with.
 *
 * Say 20,000 rows are imported and a person then opens a ticket. Their team's subscription has the backlog
 * (0, 20001]. It sends 1 to 4, then 20001 down to 19998, then 5 to 8, with a cursor that stays below the oldest
 * unsent. Another team's subscription has the same range, is refused the 20,000 in batches, and posts nothing.
 */
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { HostUnavailable } from "../../feed/refusal.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { WebhookParts } from "../parts.ts";
import type { Range, Subscription, SubscriptionRecord } from "../subscriptions/subscription.ts";
import { type DeliveryAttempt, RETRY_SPREAD } from "./attempt.ts";
import { Concurrency, PRIORITIES, type Priority } from "./concurrency.ts";
import { FanOut } from "./fan-out.ts";
import { Origin } from "./origin.ts";
import { Receiver, type ReceiverParts } from "./receiver.ts";
import { type QueueParts, SubscriptionQueue } from "./subscription-queue.ts";

/** A receiver learns the id from our answer, and turns deliveries away until it has read that. */
const HEAD_START_MS = 200;
/** Until access is checked again, when the host gave no answer. */
const HOLD_MS = SECOND;
const STOP_GRACE_MS = 2 * SECOND;
const MAX_ORIGINS = 1000;

type Parts = QueueParts & ReceiverParts & Pick<WebhookParts, "catalog" | "logger">;

export class Sender {
  readonly #receivers = new Map<string, Receiver>();
  readonly #origins = new LRUCache<string, Origin<Receiver>>({
    max: MAX_ORIGINS,
    memoMethod: () => new Origin(this.parts.clock, (receiver) => this.#lineUp(receiver)),
  });
  // Sets keep insertion order, which makes them lines that nobody can join twice.
  readonly #lines: Record<Priority, Set<Receiver>> = {
    prompt: new Set(),
    behind: new Set(),
    troubled: new Set(),
  };
  readonly #concurrency = new Concurrency(() => this.#giveTurns());
  readonly #fanOut: FanOut;
  #running = false;
  #areTurnsComing = false;

  constructor(private readonly parts: Parts) {
    const queueOf = (subscription: Subscription): SubscriptionQueue => this.#receiverOf(subscription).queue;
    this.#fanOut = new FanOut({ ...parts, queueOf });
    parts.checkpoint.onWritten(() => this.#giveTurns());
  }

  start(): void {
    this.#running = true;
    this.parts.pauses.onChange(() => {
      if (this.#running) this.#applyDiscards();
      for (const { queue } of this.#receivers.values()) queue.notePauses();
    });
    for (const subscription of this.parts.subscriptions.all())
      if (subscription.backlog !== "[]") this.#lineUp(this.#receiverOf(subscription));
    this.#fanOut.start();
    this.sweep();
  }

  /** Looks at every subscription that has retries. Alarms do this on time, unless the wall clock was set. */
  sweep(): void {
    const { outbox, clock, settings } = this.parts;
    const { retrySeconds } = settings.webhooks;
    // An event can expire while it waits for the app, and nothing announces that.
    for (const { queue } of this.#receivers.values())
      if (queue.subscription.watch?.kind.confirmedBy) queue.noteNews();
    // Their turns come after this call, and so see the waits as they are shortened below.
    for (const id of outbox.owners()) this.#lookAtOutbox(id);
    // A clock that was set back must not stretch a one-minute wait to an hour.
    const latest = retrySeconds.map((wait) => Math.ceil(clock.now() + wait * SECOND * (1 + RETRY_SPREAD)));
    outbox.limitWaits(latest);
  }

  noteOutbox(id: string): void {
    // Deferred until the commit's other effects have shown whether the subscription is still live.
    queueMicrotask(() => this.#lookAtOutbox(id));
  }

  noteNews(subject: string, seq: number): void {
    for (const { id } of this.parts.subscriptions.ofOwner({ subject, connectionId: "" }))
      this.#receivers.get(id)?.queue.noteNews(seq);
  }

  /** Gives attempts under way a moment to finish. The rest stay owed, for the next start. */
  async stop(): Promise<void> {
    this.#running = false;
    this.#fanOut.stop();
    for (let waited = 0; this.#concurrency.posts > 0 && waited < STOP_GRACE_MS; waited += 10) await sleep(10);
    await this.parts.client.close();
    for (const receiver of this.#receivers.values()) receiver.close();
  }

  /** Takes up a subscription that has just been stored. */
  begin(subscription: Subscription): void {
    this.drop(subscription.id);
    this.#receiverOf(subscription).rest(HEAD_START_MS);
  }

  /** The events that have had no attempt yet. */
  unsent(subscription: Subscription): Range[] {
    const { log, checkpoint } = this.parts;
    const notOffered = log.rangeOf(subscription.name, Math.max(subscription.liveAfter, checkpoint.through));
    return [...this.#receiverOf(subscription).queue.unsent(), ...notOffered];
  }

  /** The cursor up to which it is owed nothing more, and about how long its receiver has asked for deliveries to wait. */
  progressOf(subscription: Subscription): { cursor: string; throttledMs: number } {
    const { queue, throttledMs } = this.#receiverOf(subscription);
    return { cursor: this.parts.history.cursorAt(queue.watermark), throttledMs };
  }

  /** A cursor for a lease that has run out while events were owed, or while its refresh may have been turned away. */
  placeToKeep(subscription: Subscription): string | null {
    const { log, history } = this.parts;
    const place = this.#receiverOf(subscription).queue.watermark;
    const wasOwed = place < log.head && (log.timeOf(place + 1) ?? 0) <= subscription.expiresAt;
    return wasOwed || subscription.outageAt !== null ? history.cursorAt(place) : null;
  }

  drop(id: string): void {
    this.#receivers.get(id)?.close();
    this.#receivers.delete(id);
  }

  /** Carries out the operator's discards. Until then, their event types count as paused. */
  #applyDiscards(): void {
    const { store, pauses, subscriptions, checkpoint } = this.parts;
    for (const discard of pauses.unappliedDiscards()) {
      const { name, throughSeq, hadHeld, isApplied } = discard;
      this.#fanOut.catchUp();
      checkpoint.write();
      store.transaction(() => {
        for (const subscription of subscriptions.all().filter((live) => live.name === name)) {
          const { queue } = this.#receiverOf(subscription);
          if (hadHeld || queue.watermark < throughSeq) subscriptions.announceGap(subscription);
          if (!isApplied) queue.discardThrough(throughSeq);
        }
        pauses.noteApplied(discard);
      });
    }
  }

  #receiverOf(subscription: SubscriptionRecord): Receiver {
    const known = this.#receivers.get(subscription.id);
    if (known) return known;
    const lineUp = (): void => this.#lineUp(receiver);
    const queue = new SubscriptionQueue(subscription, this.parts, lineUp);
    const origin = this.#origins.memo(new URL(subscription.url).origin);
    const receiver = new Receiver(queue, origin, this.parts, lineUp);
    this.#receivers.set(subscription.id, receiver);
    return receiver;
  }

  #lookAtOutbox(id: string): void {
    if (!this.#running) return;
    const { subscriptions, outbox } = this.parts;
    const subscription = subscriptions.live(id) ?? subscriptions.record(id);
    if (subscription) this.#receiverOf(subscription).queue.noteOutbox();
    else {
      outbox.clear(id);
      this.drop(id);
    }
  }

  #lineUp(receiver: Receiver): void {
    const { subscription, hasOutbox, isClosed } = receiver.queue;
    // An ended subscription has a receiver only until its `terminated` is out.
    if (subscription.endedAt !== null && !hasOutbox && !isClosed) this.drop(subscription.id);
    if (!this.#running || !receiver.wantsTurn()) return;
    const { priority } = receiver;
    for (const other of PRIORITIES) if (other !== priority) this.#lines[other].delete(receiver);
    this.#lines[priority].add(receiver);
    // Deferred, so that a turn never starts in the middle of a commit's effects, or of another turn.
    if (!this.#areTurnsComing) queueMicrotask(() => this.#giveTurns());
    this.#areTurnsComing = true;
  }

  #giveTurns(): void {
    this.#areTurnsComing = true;
    for (const priority of PRIORITIES) {
      const line = this.#lines[priority];
      for (const receiver of line) {
        if (!this.#running || this.parts.checkpoint.isOverdue || !this.#concurrency.mayBegin(priority)) break;
        line.delete(receiver);
        if (receiver.wantsTurn()) void this.#takeTurn(receiver, priority);
      }
    }
    this.#areTurnsComing = false;
  }

  async #takeTurn(receiver: Receiver, priority: Priority): Promise<void> {
    const end = this.#concurrency.begin(priority);
    try {
      const attempt = receiver.queue.take() ?? (await this.#load(receiver, priority));
      if (attempt) await this.#post(receiver, attempt);
      // A run of refused events touches no socket, and would otherwise never let the event loop turn.
      else await nextTurn();
    } catch (error) {
      if (!(error instanceof HostUnavailable) && this.#running)
        this.parts.logger.error({ error: messageOf(error) }, "cannot deliver; trying again");
      if (this.#running && !receiver.queue.isClosed) receiver.rest(HOLD_MS);
    }
    end();
    this.#areTurnsComing = true;
    this.#lineUp(receiver);
    this.#giveTurns();
  }

  /** Loads the next batch, and takes its first attempt unless the wait for the host has changed things. */
  async #load(receiver: Receiver, priority: Priority): Promise<DeliveryAttempt | undefined> {
    await receiver.queue.loadBatch();
    const mayPost = this.#running && this.#concurrency.mayPost(priority) && receiver.wantsTurn();
    return mayPost ? receiver.queue.take() : undefined;
  }

  async #post(receiver: Receiver, attempt: DeliveryAttempt): Promise<void> {
    const { subscriptions, clock } = this.parts;
    const { subscription } = receiver.queue;
    if (subscription.endedAt === null && subscription.expiresAt <= clock.now()) {
      receiver.queue.putBack([attempt.message]);
      return subscriptions.end([subscription], "lapsed");
    }
    this.#concurrency.posts++;
    const posted = receiver.post(attempt);
    this.#lineUp(receiver);
    await posted.finally(() => this.#concurrency.posts--);
  }
}
