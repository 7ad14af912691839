import { type Caller, ownerOf } from "../../feed/caller.ts";
import { CLIENT_PROFILES, refusalOnWire } from "../../feed/client-profiles.ts";
import { watchStopped } from "../../feed/watch-list.ts";
import type { MonotonicClock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { TokenBucket } from "../../runtime/token-bucket.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { is } from "../../store/table.ts";
import type { Outbox } from "./outbox.ts";
import {
  type Status,
  type Subscription,
  type SubscriptionKey,
  type SubscriptionRecord,
  terminationOf,
} from "./subscription.ts";
import { Groups, SubscriptionIndex } from "./subscription-index.ts";

function statements(store: Store) {
  return {
    noteOutage: store.prepare((db, p: Params<{ now: number }>) =>
      db
        .updateTable("subscriptions")
        .set({ outageAt: p.now })
        .where("endedAt", "is", null)
        .where("outageAt", "is", null)
        .where(
          "connectionId",
          "in",
          db.selectFrom("connections").select("id").where("kind", "in", ["host", "outside"]),
        )
        .returning("id"),
    ),
  };
}

/** The live subscriptions, in memory and in the store. Memory changes only once the store has. */
export class Subscriptions {
  readonly index = new SubscriptionIndex();
  readonly #sql: ReturnType<typeof statements>;
  readonly #table;
  readonly #live = new Map<string, Subscription>();
  readonly #byOwner = new Groups<Subscription>();
  #onEnd: (id: string) => void = () => {};
  #cursorOf: (subscription: Subscription) => string | null = () => null;
  readonly #outageNotes: TokenBucket;

  constructor(
    private readonly parts: { store: Store; outbox: Outbox; clock: MonotonicClock; logger: Logger },
  ) {
    this.#sql = statements(parts.store);
    this.#table = parts.store.table("subscriptions");
    this.#outageNotes = new TokenBucket(parts.clock, () => ({ burst: 10, perSecond: 1 }));
  }

  get count(): number {
    return this.#live.size;
  }

  /** The sender's way of hearing, after the commit, that a subscription has ended. */
  onEnd(listener: (id: string) => void): void {
    this.#onEnd = listener;
  }

  /** The sender's way of saying where a lapsed subscription is to go on from, if not from the present. */
  cursorsBy(cursorOf: (subscription: Subscription) => string | null): void {
    this.#cursorOf = cursorOf;
  }

  /**
   * A request was turned away because the host or the issuer could not say whose it was, so it may have been the
   * refresh of anyone they vouch for. A lease still ends on time, as its credential does. But if one of these lapses
   * before its next refresh, it keeps its place in the log, and goes on from there when its client is back.
   */
  noteOutage(): void {
    const { store, clock, logger } = this.parts;
    if (!this.#outageNotes.take()) return;
    const now = clock.now();
    const note = (): void => {
      for (const { id } of this.#sql.noteOutage.all({ now }))
        store.afterCommit(() => Object.assign(this.#live.get(id) ?? {}, { outageAt: now }));
    };
    store.commit(note).catch((error) => logger.error({ error: messageOf(error) }, "cannot note an outage"));
  }

  all(): Subscription[] {
    return [...this.#live.values()];
  }

  live(id: string): Subscription | undefined {
    return this.#live.get(id);
  }

  ofOwner(owner: Pick<Caller, "subject" | "connectionId">): Subscription[] {
    return [...this.#byOwner.get(ownerOf(owner))];
  }

  /** From the store, live or ended. */
  record(id: string): SubscriptionRecord | undefined {
    return this.#table.find({ id });
  }

  /** An ended subscription with the same id, or else its connection's last for the same events at another address. */
  before({ id, connectionId, name, arguments: args }: SubscriptionKey): SubscriptionRecord | undefined {
    const alike = { connectionId, name, arguments: args };
    return this.record(id) ?? this.parts.store.table("subscriptions").all(alike, "createdAt DESC", 1)[0];
  }

  /** What was live when the server last stopped. Each is then either resumed or ended. */
  unfinished(): SubscriptionRecord[] {
    return this.#table.all({ endedAt: is(null) });
  }

  resume(subscription: Subscription): void {
    this.#live.set(subscription.id, subscription);
    this.#byOwner.add(ownerOf(subscription), subscription);
    this.index.add(subscription);
  }

  create(subscription: Subscription): void {
    const { store, outbox } = this.parts;
    const { watch: _, ...record } = subscription;
    store.transaction(() => {
      // An ended subscription with this id may have left its `terminated` unsent.
      outbox.clear(subscription.id);
      this.#table.insert(record, "replace");
      store.afterCommit(() => this.resume(subscription));
    });
  }

  renew(subscription: Subscription, secret: string, expiresAt: number): void {
    const rotation =
      secret === subscription.secret
        ? {}
        : { secret, oldSecret: subscription.secret, rotatedAt: this.parts.clock.now() };
    const lease = { ...rotation, expiresAt, missedAt: null, outageAt: null };
    this.#table.update({ id: subscription.id }, lease);
    Object.assign(subscription, lease);
  }

  /** Inside a transaction. */
  saveBacklog(subscription: SubscriptionRecord, backlog: string): void {
    if (backlog !== subscription.backlog) this.#save(subscription, { backlog });
  }

  /** Inside a transaction. */
  saveStatus(subscription: SubscriptionRecord, status: Status): void {
    this.#save(subscription, status);
    // The news of a missed event waits until the receiver answers again, or it would be given up as well.
    if (status.missedAt !== null && status.lastError === null) this.announceGap(subscription);
  }

  /** Inside a transaction: tells of skipped events, by a `gap` body where the client takes one, or else at its next refresh. */
  announceGap(subscription: SubscriptionRecord): void {
    const { outbox, clock } = this.parts;
    const missedAt = CLIENT_PROFILES[subscription.client].takesControlBodies ? null : clock.now();
    outbox.addControl(subscription, "gap");
    this.#save(subscription, { missedAt });
  }

  /** Ends subscriptions, drops what they had pending, and tells their receivers where that is due. */
  end(subscriptions: SubscriptionRecord[], endReason: EndReason, changedSchema?: string): void {
    const { store, outbox, clock } = this.parts;
    const ending = subscriptions.filter(({ endedAt }) => endedAt === null);
    if (ending.length === 0) return;
    const end = { endedAt: clock.now(), endReason };
    store.transaction(() => {
      for (const subscription of ending) {
        const live = this.#live.get(subscription.id);
        if (endReason === "lapsed" && live) {
          const { id } = live;
          this.#table.update({ id }, { resumeCursor: this.#cursorOf(live) });
          if (outbox.hasGap(id)) this.#table.update({ id }, { missedAt: end.endedAt });
        }
        this.#table.update({ id: subscription.id }, end);
        outbox.clear(subscription.id);
        const refusal = terminationOf(endReason, subscription.name, changedSchema);
        if (refusal)
          outbox.addControl(subscription, "terminated", {
            error: refusalOnWire(refusal, subscription.client),
          });
        store.afterCommit(() => this.#forget(Object.assign(subscription, end)));
      }
    });
  }

  /** Inside a transaction: unsubscribes at the person's wish, of which the client has yet to hear. */
  stop(subscription: Subscription): void {
    this.end([subscription], "unsubscribed");
    const error = refusalOnWire(watchStopped(), subscription.client);
    this.parts.outbox.addControl(subscription, "terminated", { error });
  }

  /** Ends those whose lease has run out. One that was still owed something keeps its place. */
  endLapsed(subscriptions: Subscription[]): void {
    const now = this.parts.clock.now();
    this.end(
      subscriptions.filter(({ expiresAt }) => expiresAt <= now),
      "lapsed",
    );
  }

  #save(subscription: SubscriptionRecord, fields: Partial<SubscriptionRecord>): void {
    this.#table.update({ id: subscription.id }, fields);
    this.parts.store.afterCommit(() => Object.assign(subscription, fields));
  }

  #forget({ id, name, endReason }: SubscriptionRecord): void {
    this.parts.logger.info({ subscription: id, event: name, reason: endReason }, "subscription ended");
    this.#onEnd(id);
    const subscription = this.#live.get(id);
    if (!subscription) return;
    this.#live.delete(id);
    this.#byOwner.delete(ownerOf(subscription), subscription);
    this.index.delete(subscription);
  }
}
