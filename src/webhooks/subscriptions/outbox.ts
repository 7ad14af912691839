import { randomUUID } from "node:crypto";
import { sql } from "kysely";
import { CLIENT_PROFILES } from "../../feed/client-profiles.ts";
import type { Occurrence } from "../../feed/event.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { Stored } from "../../store/schema.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import { atMost, is, type Where } from "../../store/table.ts";
import type { SubscriptionRecord } from "./subscription.ts";

/** A message that waits to be acknowledged. */
export type Pending = Stored<"outbox">;

type Key = Pick<Pending, "subscriptionId" | "kind" | "seq" | "messageId">;

const rowOf = ({ subscriptionId, kind, seq, messageId }: Key) => ({
  subscriptionId,
  kind,
  seq,
  messageId: is(messageId),
});

function statements(store: Store) {
  return {
    retryEarly: store.prepare((db, p: Params<{ subscriptionId: string; count: number }>) => ({
      compile: () =>
        sql`UPDATE outbox SET dueAt = 0, wasEarly = 1 WHERE subscriptionId = ${p.subscriptionId} AND (kind, seq) IN (
          SELECT kind, seq FROM outbox WHERE subscriptionId = ${p.subscriptionId} AND dueAt > 0 AND attempts > 0 AND NOT wasEarly
          ORDER BY kind, seq LIMIT ${p.count}
        )`.compile(db),
    })),
    limitWaits: store.prepare((db, p: Params<{ latest: string }>) => {
      // One that has had no attempt is waiting for the app's answer, and counts as a first retry.
      const latest = sql<number>`${p.latest} ->> max(attempts - 1, 0)`;
      return db.updateTable("outbox").set({ dueAt: latest }).where("dueAt", ">", latest);
    }),
    owners: store.prepare((db) => db.selectFrom("outbox").select("subscriptionId").distinct()),
  };
}

/** The messages that are stored one by one: retries, redeliveries and bodies that are not events. */
export class Outbox {
  readonly #sql: ReturnType<typeof statements>;
  readonly #rows;

  constructor(
    private readonly store: Store,
    /** Hears, after the commit, that a subscription has something new. */
    private readonly onAdd: (subscriptionId: string) => void,
  ) {
    this.#sql = statements(store);
    this.#rows = store.table("outbox");
  }

  /** An event that the operator wants sent again. The `add` methods belong inside a transaction. */
  addRedelivery({ id, client }: SubscriptionRecord, seq: number): void {
    const messageId = CLIENT_PROFILES[client].randomWebhookIds ? `msg_${randomUUID()}` : null;
    const row = { subscriptionId: id, kind: "event", seq, messageId, attempts: 0, dueAt: 0 } as const;
    // One that is already there goes now, under the `webhook-id` that it had.
    this.#rows.upsert(row, { dueAt: 0 });
    this.store.afterCommit(() => this.onAdd(id));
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

  /** Brings each retry forward to `latest` at the most, which holds a time for the first retry, the second, and so on. */
  limitWaits(latest: number[]): void {
    this.#sql.limitWaits.run({ latest: JSON.stringify(latest) });
  }

  remove(key: Key): void {
    this.#rows.remove(rowOf(key));
  }

  removeEvents(subscriptionId: string, through: number): void {
    this.#rows.remove({ subscriptionId, kind: "event", seq: atMost(through) });
  }

  /** Copies what a subscription has pending to the one that replaces it. Ending the first then drops its own. */
  handOver(from: string, to: string): void {
    for (const row of this.#rows.all({ subscriptionId: from }))
      this.#rows.insert({ ...row, subscriptionId: to }, "ignore");
  }

  clear(subscriptionId: string): void {
    this.#rows.remove({ subscriptionId });
  }

  inDueOrder(subscriptionId: string, { withEvents }: { withEvents: boolean }): Iterable<Pending> {
    if (withEvents) return this.#rows.iterate({ subscriptionId }, "dueAt, seq");
    const bodies = (["gap", "terminated", "test"] as const).flatMap((kind) =>
      this.#rows.all({ subscriptionId, kind }),
    );
    return bodies.sort((a, b) => a.dueAt - b.dueAt);
  }

  has(where: Where<Pending>): boolean {
    return this.#rows.find(where) !== undefined;
  }

  /** The `seq` of its two oldest events. */
  oldestEvents(subscriptionId: string): number[] {
    return this.#rows.all({ subscriptionId, kind: "event" }, "seq", 2).map(({ seq }) => seq);
  }

  /** The ids of the subscriptions that have anything pending. */
  owners(): string[] {
    return this.#sql.owners.all().map(({ subscriptionId }) => subscriptionId);
  }

  // A second gap replaces the first under a new id, so that the first one's acknowledgement does not settle it.
  #addBody(subscriptionId: string, kind: Pending["kind"], messageId: string, fields: object): void {
    const message = { messageId, body: JSON.stringify(fields), dueAt: 0 };
    this.#rows.upsert({ subscriptionId, kind, seq: 0, attempts: 0, ...message }, message);
    this.store.afterCommit(() => this.onAdd(subscriptionId));
  }
}
