import { randomUUID } from "node:crypto";
import { type Selectable, sql } from "kysely";
import { CLIENT_PROFILES } from "../../feed/client-profiles.ts";
import type { Occurrence } from "../../feed/event.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { SubscriptionRecord } from "./subscription.ts";

/** A message that waits to be acknowledged. */
export type Pending = Selectable<Tables["outbox"]>;

type Key = Pick<Pending, "subscriptionId" | "kind" | "seq" | "messageId">;
type Place = Pick<Pending, "dueAt" | "seq">;
type Owner = Pick<Pending, "subscriptionId">;

function statements(store: Store) {
  return {
    add: store.prepare((db, p: Params<Omit<Pending, "attempts" | "dueAt">>) =>
      db
        .insertInto("outbox")
        .values({
          subscriptionId: p.subscriptionId,
          kind: p.kind,
          seq: p.seq,
          messageId: p.messageId,
          body: p.body,
          attempts: 0,
          dueAt: 0,
        })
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
    postpone: store.prepare((db, p: Params<Key & { attempts: number; dueAt: number }>) =>
      db
        .updateTable("outbox")
        .set({ attempts: p.attempts, dueAt: p.dueAt })
        .where("subscriptionId", "=", p.subscriptionId)
        .where("kind", "=", p.kind)
        .where("seq", "=", p.seq)
        .where("messageId", "is", p.messageId),
    ),
    hasten: store.prepare((db, p: Params<{ latest: string }>) => {
      const latest = sql<number>`${p.latest} ->> (attempts - 1)`;
      return db
        .updateTable("outbox")
        .set({ dueAt: latest })
        .where("attempts", ">", 0)
        .where("dueAt", ">", latest);
    }),
    remove: store.prepare((db, p: Params<Key>) =>
      db
        .deleteFrom("outbox")
        .where("subscriptionId", "=", p.subscriptionId)
        .where("kind", "=", p.kind)
        .where("seq", "=", p.seq)
        .where("messageId", "is", p.messageId),
    ),
    handOver: store.prepare((db, p: Params<{ from: string; to: string }>) => ({
      compile: () =>
        sql`UPDATE OR IGNORE outbox SET subscriptionId = ${p.to} WHERE subscriptionId = ${p.from}`.compile(
          db,
        ),
    })),
    clear: store.prepare((db, p: Params<Owner>) =>
      db.deleteFrom("outbox").where("subscriptionId", "=", p.subscriptionId),
    ),
    inDueOrder: store.prepare((db, p: Params<Owner & Place>) =>
      db
        .selectFrom("outbox")
        .selectAll()
        .where("subscriptionId", "=", p.subscriptionId)
        .where((eb) => eb(eb.refTuple("dueAt", "seq"), ">=", eb.tuple(p.dueAt, p.seq)))
        .orderBy("dueAt")
        .orderBy("seq"),
    ),
    eventsInOrder: store.prepare((db, p: Params<Owner>) =>
      db
        .selectFrom("outbox")
        .select("seq")
        .where("subscriptionId", "=", p.subscriptionId)
        .where("kind", "=", "event")
        .orderBy("seq"),
    ),
    owners: store.prepare((db) => db.selectFrom("outbox").select("subscriptionId").distinct()),
  };
}

/** The durable queue of everything that is owed to a receiver. */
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

  /** The `add` methods belong inside a transaction. */
  addEvents({ id, client }: SubscriptionRecord, seqs: number[]): void {
    if (seqs.length === 0) return;
    for (const seq of seqs) {
      const messageId = CLIENT_PROFILES[client].randomWebhookIds ? `msg_${randomUUID()}` : null;
      this.#sql.add.run({ subscriptionId: id, kind: "event", seq, messageId, body: null });
    }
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

  postpone(pending: Pending, dueAt: number): void {
    this.#sql.postpone.run({ ...pending, attempts: pending.attempts + 1, dueAt });
  }

  /** Brings each retry forward to `latest` at the most, which holds a time for the first retry, the second, … */
  hasten(latest: number[]): void {
    this.#sql.hasten.run({ latest: JSON.stringify(latest) });
  }

  remove(pending: Pending): void {
    this.#sql.remove.run(pending);
  }

  /** Gives what one subscription has pending to the one that replaces it. */
  handOver(from: string, to: string): void {
    this.#sql.handOver.run({ from, to });
  }

  clear(subscriptionId: string): void {
    this.#sql.clear.run({ subscriptionId });
  }

  /** First attempts in log order, then retries as they fall due: all, or from a message on. */
  inDueOrder(subscriptionId: string, { dueAt, seq }: Place = { dueAt: 0, seq: 0 }): Iterable<Pending> {
    return this.#sql.inDueOrder.iterate({ subscriptionId, dueAt, seq });
  }

  eventsInOrder(subscriptionId: string): Iterable<{ seq: number }> {
    return this.#sql.eventsInOrder.iterate({ subscriptionId });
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
