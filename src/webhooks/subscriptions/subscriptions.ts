import type { Insertable } from "kysely";
import { type Caller, ownerOf } from "../../feed/caller.ts";
import { CLIENT_PROFILES, refusalOnWire } from "../../feed/client-profiles.ts";
import { connectionEnded, noSuchEvent, notAMember, type Refusal } from "../../feed/refusal.ts";
import type { Watch } from "../../feed/watch.ts";
import { watchStopped } from "../../feed/watch-list.ts";
import { messageOf } from "../../runtime/errors.ts";
import { TokenBucket } from "../../runtime/token-bucket.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import type { Tables } from "../../store/schema.ts";
import type { Params } from "../../store/statement.ts";
import type { WebhookParts } from "../parts.ts";
import type { Outbox } from "./outbox.ts";
import type { Status, Subscription, SubscriptionKey, SubscriptionRecord } from "./subscription.ts";
import { Groups, SubscriptionIndex } from "./subscription-index.ts";

/** What the receiver is told when a subscription ends. It already knows of the ends that its client chose. */
const TERMINATIONS: Partial<Record<EndReason, (name: string) => Refusal>> = {
  revoked: connectionEnded,
  left: notAMember,
  tool_removed: noSuchEvent,
  event_removed: noSuchEvent,
};

interface Parts extends Pick<WebhookParts, "store" | "clock" | "logger"> {
  outbox: Outbox;
  /** Hears, after the commit, that a subscription has ended. */
  onEnd(id: string): void;
  /** Where a lapsed subscription is to go on from, if not from the present. */
  placeToKeep(subscription: Subscription): string | null;
}

/** The live subscriptions, in memory and in the store. Memory changes only once the store has. */
export class Subscriptions {
  readonly index = new SubscriptionIndex();
  readonly #table;
  readonly #noteOutage;
  readonly #live = new Map<string, Subscription>();
  readonly #byOwner = new Groups<Subscription>();
  readonly #outageNotes: TokenBucket;

  constructor(private readonly parts: Parts) {
    this.#table = parts.store.table("subscriptions");
    this.#noteOutage = parts.store.prepare((db, { outageAt }: Params<{ outageAt: number }>) => {
      const vouched = db.selectFrom("connections").select("id").where("kind", "in", ["host", "outside"]);
      const live = db.updateTable("subscriptions").set({ outageAt }).where("endedAt", "is", null);
      return live.where("outageAt", "is", null).where("connectionId", "in", vouched).returning("id");
    });
    this.#outageNotes = new TokenBucket(parts.clock, () => ({ burst: 10, perSecond: 1 }));
  }

  get count(): number {
    return this.#live.size;
  }

  /**
   * A request was turned away because the host or the issuer could not say whose it was, so it may have been the
   * refresh of anyone they vouch for. A lease still ends on time, as its credential does. But if one of these lapses
   * before its next refresh, it keeps its place in the log, and goes on from there when its client is back.
   */
  noteOutage(): void {
    const { store, clock, logger } = this.parts;
    if (!this.#outageNotes.take()) return;
    const outageAt = clock.now();
    const note = (): void => {
      for (const { id } of this.#noteOutage.all({ outageAt }))
        store.afterCommit(() => Object.assign(this.#live.get(id) ?? {}, { outageAt }));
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
    return this.record(id) ?? this.#table.all(alike, "createdAt DESC", 1)[0];
  }

  resume(subscription: Subscription): void {
    this.#live.set(subscription.id, subscription);
    this.#byOwner.add(ownerOf(subscription), subscription);
    this.index.add(subscription);
  }

  /** Inside a transaction. */
  create(row: Insertable<Tables["subscriptions"]>, watch: Watch): Subscription {
    // An ended subscription with this id may have left its `terminated` unsent.
    this.parts.outbox.clear(row.id);
    this.#table.insert(row, "replace");
    const subscription = { ...(this.record(row.id) as SubscriptionRecord), watch };
    this.parts.store.afterCommit(() => this.resume(subscription));
    return subscription;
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
  end(subscriptions: SubscriptionRecord[], endReason: EndReason, why = TERMINATIONS[endReason]): void {
    const { store, outbox, clock, placeToKeep } = this.parts;
    const ending = subscriptions.filter(({ endedAt }) => endedAt === null);
    if (ending.length === 0) return;
    const end = { endedAt: clock.now(), endReason };
    store.transaction(() => {
      for (const subscription of ending) {
        const { id, name, client } = subscription;
        const live = endReason === "lapsed" && this.#live.get(id);
        if (live) this.#table.update({ id }, { resumeCursor: placeToKeep(live) });
        if (live && outbox.has({ subscriptionId: id, kind: "gap" }))
          this.#table.update({ id }, { missedAt: end.endedAt });
        this.#table.update({ id }, end);
        outbox.clear(id);
        if (why) outbox.addControl(subscription, "terminated", { error: refusalOnWire(why(name), client) });
        store.afterCommit(() => this.#forget(Object.assign(subscription, end)));
      }
    });
  }

  /** Inside a transaction: unsubscribes at the person's wish, of which the client has yet to hear. */
  stop(subscription: Subscription): void {
    this.end([subscription], "unsubscribed", () => watchStopped());
  }

  /** Ends those whose lease has run out. One that was still owed something keeps its place. */
  endLapsed(subscriptions: Subscription[]): void {
    const now = this.parts.clock.now();
    const lapsed = subscriptions.filter(({ expiresAt }) => expiresAt <= now);
    this.end(lapsed, "lapsed");
  }

  #save(subscription: SubscriptionRecord, fields: Partial<SubscriptionRecord>): void {
    this.#table.update({ id: subscription.id }, fields);
    this.parts.store.afterCommit(() => Object.assign(subscription, fields));
  }

  #forget({ id, name, endReason }: SubscriptionRecord): void {
    this.parts.logger.info({ subscription: id, event: name, reason: endReason }, "subscription ended");
    this.parts.onEnd(id);
    const subscription = this.#live.get(id);
    if (!subscription) return;
    this.#live.delete(id);
    this.#byOwner.delete(ownerOf(subscription), subscription);
    this.index.delete(subscription);
  }
}
