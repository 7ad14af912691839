import { randomUUID } from "node:crypto";
import { type Kysely, type Selectable, sql } from "kysely";
import { CLIENT_PROFILES } from "../../feed/client-profiles.ts";
import type { Occurrence } from "../../feed/event.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { atMost } from "../../store/table.ts";
import type { SubscriptionRecord } from "./subscription.ts";

/** A message that waits to be acknowledged. */
export type Pending = Selectable<Tables["outbox"]>;

type Key = Pick<Pending, "subscriptionId" | "kind" | "seq" | "messageId">;
type Retry = Key & Pick<Pending, "attempts" | "dueAt">;
type Owner = Pick<Pending, "subscriptionId">;

const hasKey = ({ subscriptionId, kind, seq, messageId }: Params<Key>) =>
  sql<boolean>`subscriptionId = ${subscriptionId} AND kind = ${kind} AND seq = ${seq} AND messageId IS ${messageId}`;
const rowsOf = (db: Kysely<Tables>, p: Params<Owner>) =>
  db.selectFrom("outbox").where("subscriptionId", "=", p.subscriptionId);

function statements(store: Store) {
  return {
    add: store.prepare(
      (db, { subscriptionId, kind, seq, messageId, body }: Params<Key & Pick<Pending, "body">>) =>
        db
          .insertInto("outbox")
          .values({ subscriptionId, kind, seq, messageId, body, attempts: 0, dueAt: 0 })
          // An event that is already there goes now, under the `webhook-id` that it had. A second gap replaces the
          // first under a new one, so that the first one's acknowledgement does not settle it.
          .onConflict((conflict) =>
            conflict.doUpdateSet({
              dueAt: 0,
              messageId: sql`iif(kind = 'event', messageId, excluded.messageId)`,
              body: sql`excluded.body`,
            }),
          ),
    ),
    addRetry: store.prepare((db, { subscriptionId, kind, seq, messageId, attempts, dueAt }: Params<Retry>) =>
      db
        .insertInto("outbox")
        .values({ subscriptionId, kind, seq, messageId, attempts, dueAt })
        .onConflict((conflict) => conflict.doNothing()),
    ),
    retryEarly: store.prepare((db, p: Params<Owner & { count: number }>) => ({
      compile: () =>
        sql`UPDATE outbox SET dueAt = 0, wasEarly = 1 WHERE subscriptionId = ${p.subscriptionId} AND (kind, seq) IN (
          SELECT kind, seq FROM outbox WHERE subscriptionId = ${p.subscriptionId} AND dueAt > 0 AND attempts > 0 AND NOT wasEarly
          ORDER BY kind, seq LIMIT ${p.count}
        )`.compile(db),
    })),
    postpone: store.prepare((db, p: Params<Retry>) =>
      db.updateTable("outbox").set({ attempts: p.attempts, dueAt: p.dueAt }).where(hasKey(p)),
    ),
    limitWaits: store.prepare((db, p: Params<{ latest: string }>) => {
      // One that has had no attempt is waiting for the app's answer, and counts as a first retry.
      const latest = sql<number>`${p.latest} ->> max(attempts - 1, 0)`;
      return db
        .updateTable("outbox")
        .set({ dueAt: latest })
        .where("dueAt", ">", latest)
        .returning("subscriptionId");
    }),
    remove: store.prepare((db, p: Params<Key>) => db.deleteFrom("outbox").where(hasKey(p))),
    handOver: store.prepare((db, p: Params<{ from: string; to: string }>) => ({
      compile: () =>
        sql`UPDATE OR IGNORE outbox SET subscriptionId = ${p.to} WHERE subscriptionId = ${p.from}`.compile(
          db,
        ),
    })),
    inDueOrder: store.prepare((db, p: Params<Owner>) =>
      rowsOf(db, p).selectAll().orderBy("dueAt").orderBy("seq"),
    ),
    nonEvents: store.prepare((db, p: Params<Owner>) =>
      rowsOf(db, p).selectAll().where("kind", "in", ["gap", "terminated", "test"]),
    ),
    any: store.prepare((db, p: Params<Owner>) => rowsOf(db, p).select("seq").limit(1)),
    eventsFrom: store.prepare((db, p: Params<Owner & { seq: number }>) =>
      rowsOf(db, p)
        .select("seq")
        .where("kind", "=", "event")
        .where("seq", ">=", p.seq)
        .orderBy("seq")
        .limit(2),
    ),
    owners: store.prepare((db) => db.selectFrom("outbox").select("subscriptionId").distinct()),
  };
}

/** The messages that are stored one by one: retries, redeliveries and bodies that are not events. */
export class Outbox {
  readonly #sql: ReturnType<typeof statements>;
  #onAdd: (subscriptionId: string) => void = () => {};

  constructor(private readonly store: Store) {
    this.#sql = statements(store);
  }

  /** The sender's way of hearing, after the commit, that a subscription has something new. */
  onAdd(listener: (subscriptionId: string) => void): void {
    this.#onAdd = listener;
  }

  /** An event that the operator wants sent again. The `add` methods belong inside a transaction. */
  addRedelivery({ id, client }: SubscriptionRecord, seq: number): void {
    const messageId = CLIENT_PROFILES[client].randomWebhookIds ? `msg_${randomUUID()}` : null;
    this.#sql.add.run({ subscriptionId: id, kind: "event", seq, messageId, body: null });
    this.store.afterCommit(() => this.#onAdd(id));
  }

  addControl({ id, client }: SubscriptionRecord, type: "gap" | "terminated", fields: object = {}): void {
    if (!CLIENT_PROFILES[client].takesControlBodies) return;
    this.#addBody(id, type, `msg_${type}_${randomToken()}`, { type, ...fields });
  }

  /** An event that is not in the log, made up by the operator to try one subscription. */
  addTest({ id }: SubscriptionRecord, occurrence: Occurrence): void {
    this.#addBody(id, "test", occurrence.eventId, occurrence);
  }

  /** An event out of the backlog that has to wait. */
  addRetry(retry: Retry): void {
    this.#sql.addRetry.run(retry);
  }

  postpone(retry: Retry): void {
    this.#sql.postpone.run(retry);
  }

  /** Makes up to `count` retries due now, of those that have never been brought forward. */
  retryEarly(subscriptionId: string, count: number): void {
    this.#sql.retryEarly.run({ subscriptionId, count });
  }

  /**
   * Brings each retry forward to `latest` at the most, which holds a time for the first retry, the second, …
   * Returns the subscriptions that this touched.
   */
  limitWaits(latest: number[]): Set<string> {
    const moved = this.#sql.limitWaits.all({ latest: JSON.stringify(latest) });
    return new Set(moved.map(({ subscriptionId }) => subscriptionId));
  }

  remove(key: Key): void {
    this.#sql.remove.run(key);
  }

  removeEvents(subscriptionId: string, through: number): void {
    this.store.table("outbox").remove({ subscriptionId, kind: "event", seq: atMost(through) });
  }

  /** Gives what one subscription has pending to the one that replaces it. */
  handOver(from: string, to: string): void {
    this.#sql.handOver.run({ from, to });
  }

  clear(subscriptionId: string): void {
    this.store.table("outbox").remove({ subscriptionId });
  }

  inDueOrder(subscriptionId: string, { withEvents }: { withEvents: boolean }): Iterable<Pending> {
    if (withEvents) return this.#sql.inDueOrder.iterate({ subscriptionId });
    return this.#sql.nonEvents.all({ subscriptionId }).sort((a, b) => a.dueAt - b.dueAt);
  }

  hasAny(subscriptionId: string): boolean {
    return this.#sql.any.get({ subscriptionId }) !== undefined;
  }

  hasGap(subscriptionId: string): boolean {
    return this.#sql.nonEvents.all({ subscriptionId }).some(({ kind }) => kind === "gap");
  }

  hasEvent(subscriptionId: string, seq: number): boolean {
    return this.#sql.eventsFrom.get({ subscriptionId, seq })?.seq === seq;
  }

  /** The `seq` of its two oldest events. */
  oldestEvents(subscriptionId: string): number[] {
    return this.#sql.eventsFrom.all({ subscriptionId, seq: 0 }).map(({ seq }) => seq);
  }

  /** The ids of the subscriptions that have anything pending. */
  owners(): string[] {
    return this.#sql.owners.all().map(({ subscriptionId }) => subscriptionId);
  }

  #addBody(subscriptionId: string, kind: Pending["kind"], messageId: string, body: object): void {
    this.#sql.add.run({ subscriptionId, kind, seq: 0, messageId, body: JSON.stringify(body) });
    this.store.afterCommit(() => this.#onAdd(subscriptionId));
  }
}
