import { randomUUID } from "node:crypto";
import { type Kysely, type Selectable, sql } from "kysely";
import { CLIENT_PROFILES } from "../../feed/client-profiles.ts";
import type { Occurrence } from "../../feed/event.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { atMost, is } from "../../store/table.ts";
import type { SubscriptionRecord } from "./subscription.ts";

/** A message that waits to be acknowledged. */
export type Pending = Selectable<Tables["outbox"]>;

type Key = Pick<Pending, "subscriptionId" | "kind" | "seq" | "messageId">;
type Owner = Pick<Pending, "subscriptionId">;

const rowOf = ({ subscriptionId, kind, seq, messageId }: Key) => ({
  subscriptionId,
  kind,
  seq,
  messageId: is(messageId),
});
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
    retryEarly: store.prepare((db, p: Params<Owner & { count: number }>) => ({
      compile: () =>
        sql`UPDATE outbox SET dueAt = 0, wasEarly = 1 WHERE subscriptionId = ${p.subscriptionId} AND (kind, seq) IN (
          SELECT kind, seq FROM outbox WHERE subscriptionId = ${p.subscriptionId} AND dueAt > 0 AND attempts > 0 AND NOT wasEarly
          ORDER BY kind, seq LIMIT ${p.count}
        )`.compile(db),
    })),
    limitWaits: store.prepare((db, p: Params<{ latest: string }>) => {
      // One that has had no attempt is waiting for the app's answer, and counts as a first retry.
      const latest = sql<number>`${p.latest} ->> max(attempts - 1, 0)`;
      return db
        .updateTable("outbox")
        .set({ dueAt: latest })
        .where("dueAt", ">", latest)
        .returning("subscriptionId");
    }),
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
    owners: store.prepare((db) => db.selectFrom("outbox").select("subscriptionId").distinct()),
  };
}

/** The messages that are stored one by one: retries, redeliveries and bodies that are not events. */
export class Outbox {
  readonly #sql: ReturnType<typeof statements>;
  readonly #rows;
  #onAdd: (subscriptionId: string) => void = () => {};

  constructor(private readonly store: Store) {
    this.#sql = statements(store);
    this.#rows = store.table("outbox");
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

  /** For a message that has failed: a row of the outbox, or an event out of the backlog that now becomes one. */
  retry(message: Key & { isStored: boolean }, next: Pick<Pending, "attempts" | "dueAt">): void {
    const { subscriptionId, kind, seq, messageId } = message;
    if (message.isStored) this.#rows.update(rowOf(message), next);
    else this.#rows.insert({ subscriptionId, kind, seq, messageId, ...next }, "ignore");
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
    this.#rows.remove(rowOf(key));
  }

  removeEvents(subscriptionId: string, through: number): void {
    this.#rows.remove({ subscriptionId, kind: "event", seq: atMost(through) });
  }

  /** Gives what one subscription has pending to the one that replaces it. */
  handOver(from: string, to: string): void {
    this.#sql.handOver.run({ from, to });
  }

  clear(subscriptionId: string): void {
    this.#rows.remove({ subscriptionId });
  }

  inDueOrder(subscriptionId: string, { withEvents }: { withEvents: boolean }): Iterable<Pending> {
    if (withEvents) return this.#sql.inDueOrder.iterate({ subscriptionId });
    return this.#sql.nonEvents.all({ subscriptionId }).sort((a, b) => a.dueAt - b.dueAt);
  }

  hasAny(subscriptionId: string): boolean {
    return this.#rows.find({ subscriptionId }) !== undefined;
  }

  hasGap(subscriptionId: string): boolean {
    return this.#rows.find({ subscriptionId, kind: "gap" }) !== undefined;
  }

  hasEvent(subscriptionId: string, seq: number): boolean {
    return this.#rows.find({ subscriptionId, kind: "event", seq }) !== undefined;
  }

  /** The `seq` of its two oldest events. */
  oldestEvents(subscriptionId: string): number[] {
    return this.#rows.all({ subscriptionId, kind: "event" }, "seq", 2).map(({ seq }) => seq);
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
