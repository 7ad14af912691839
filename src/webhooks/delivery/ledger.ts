import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Failure, Outcome } from "../../store/migrations/004-webhooks.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { Outbox, Pending } from "../subscriptions/outbox.ts";
import type { SubscriptionRecord } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";

/** Results wait for company, to share a disk flush. A crash meanwhile only repeats a delivery. */
const MIN_LINGER_MS = 20;
const MAX_LINGER_MS = 500;
/** A write costs by the subscriptions that it touches, not by its results, so a slow one earns a longer wait. */
const LINGER_PER_WRITE = 40;

/** How one attempt ended. */
export interface Result {
  subscription: SubscriptionRecord;
  pending: Pending;
  outcome: Outcome;
  at: number;
  status: number | null;
  error: Failure | null;
  /** When to try again, for the outcome "failed". */
  retryAt?: number;
  /** From the event's recording to now. */
  ageMs?: number;
}

type Status = Pick<SubscriptionRecord, "id" | "lastDeliveryAt" | "lastError" | "failedSince" | "missedAt">;
type Attempt = Pick<Pending, "subscriptionId" | "kind" | "seq"> &
  Pick<Result, "outcome" | "at" | "status" | "error"> & { number: number };

function statements(store: Store) {
  return {
    logAttempt: store.prepare((db, p: Params<Attempt>) =>
      db.insertInto("attempts").values({
        subscriptionId: p.subscriptionId,
        kind: p.kind,
        seq: p.seq,
        number: p.number,
        at: p.at,
        outcome: p.outcome,
        status: p.status,
        error: p.error,
      }),
    ),
    saveStatus: store.prepare((db, p: Params<Status>) =>
      db
        .updateTable("subscriptions")
        .set({
          lastDeliveryAt: p.lastDeliveryAt,
          lastError: p.lastError,
          failedSince: p.failedSince,
          missedAt: p.missedAt,
        })
        .where("id", "=", p.id),
    ),
  };
}

export function messageKey({ kind, seq }: Pick<Pending, "kind" | "seq">): string | number {
  return kind === "event" ? seq : kind;
}

/** Writes the results of attempts to the outbox and the delivery log, in groups, until the store takes them. */
export class Ledger {
  readonly #sql: ReturnType<typeof statements>;
  readonly #unwritten = new Map<string, Map<string | number, Result>>();
  readonly #listeners: ((results: Result[]) => void)[] = [];
  #timer: NodeJS.Timeout | undefined;
  #lingerMs = MIN_LINGER_MS;

  constructor(
    private readonly parts: { store: Store; outbox: Outbox; subscriptions: Subscriptions; logger: Logger },
  ) {
    this.#sql = statements(parts.store);
  }

  /** Hears of each group of results once it is on disk. */
  onWritten(listener: (results: Result[]) => void): void {
    this.#listeners.push(listener);
  }

  /** A subscription's results that the outbox does not show yet, by message key. */
  unwritten(subscriptionId: string): ReadonlyMap<string | number, Result> | undefined {
    return this.#unwritten.get(subscriptionId);
  }

  add(result: Result): void {
    const { subscription, pending, outcome, at, error } = result;
    if (outcome === "delivered")
      Object.assign(subscription, { lastDeliveryAt: at, lastError: null, failedSince: null });
    if (error) Object.assign(subscription, { lastError: error, failedSince: subscription.failedSince ?? at });
    if ((outcome === "gave_up" || outcome === "expired") && pending.kind !== "test")
      subscription.missedAt = at;

    const results = this.#unwritten.get(subscription.id) ?? new Map();
    this.#unwritten.set(subscription.id, results.set(messageKey(pending), result));
    this.#timer ??= setTimeout(() => this.#writeOrRetry(), this.#lingerMs);
  }

  stop(): void {
    this.#writeOrRetry();
    clearTimeout(this.#timer);
  }

  #writeOrRetry(): void {
    const { store, logger } = this.parts;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const results = [...this.#unwritten.values()].flatMap((group) => [...group.values()]);
    if (results.length === 0) return;
    const began = performance.now();
    try {
      store.transaction(() => this.#write(results));
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot record delivery results; trying again");
      this.#timer = setTimeout(() => this.#writeOrRetry(), SECOND);
      return;
    }
    this.#lingerMs = Math.min(
      Math.max(LINGER_PER_WRITE * (performance.now() - began), MIN_LINGER_MS),
      MAX_LINGER_MS,
    );
    this.#unwritten.clear();
    for (const listener of this.#listeners) listener(results);
  }

  #write(results: Result[]): void {
    const { outbox, subscriptions } = this.parts;
    const touched = new Set<SubscriptionRecord>();
    for (const { subscription, pending, outcome, at, status, error, retryAt } of results) {
      const { subscriptionId, kind, seq, attempts } = pending;
      this.#sql.logAttempt.run({
        subscriptionId,
        kind,
        seq,
        number: attempts + 1,
        at,
        outcome,
        status,
        error,
      });
      // Ending emptied its outbox. What is there now belongs to a new subscription under the same id.
      if (subscription.endedAt !== null && kind !== "terminated") continue;
      if (retryAt === undefined) outbox.remove(pending);
      else outbox.postpone(pending, retryAt);
      if (subscription.endedAt === null) touched.add(subscription);
    }
    for (const subscription of touched) {
      this.#sql.saveStatus.run(subscription);
      // The news waits until the receiver answers again, or it would be given up as well.
      if (subscription.missedAt !== null && subscription.lastError === null)
        subscriptions.announceGap(subscription);
    }
  }
}
