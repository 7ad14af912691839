import type { Outbox } from "../subscriptions/outbox.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import type { FanOut } from "./fan-out.ts";
import type { Ledger } from "./ledger.ts";

/** The place in the log up to which a subscription is owed nothing more. */
export interface Watermark {
  seq: number;
  /** The oldest unacknowledged event. Its own body may carry a cursor that passes it, but no other. */
  oldest?: { seq: number; watermark: number };
}

export interface WatermarkParts {
  outbox: Outbox;
  ledger: Ledger;
  fanOut: FanOut;
}

export function watermarkOf(parts: WatermarkParts, subscription: Subscription): Watermark {
  const queuedThrough = parts.fanOut.queuedThrough(subscription);
  const unwritten = parts.ledger.unwritten(subscription.id);
  const open: number[] = [];
  for (const { seq } of parts.outbox.eventsInOrder(subscription.id)) {
    const result = unwritten?.get(seq);
    const isSettled = result?.subscription === subscription && result.outcome !== "failed";
    if (!isSettled && open.push(seq) === 2) break;
  }
  const before = (seq = Number.POSITIVE_INFINITY): number => Math.min(seq - 1, queuedThrough);
  const [first, second] = open;
  return {
    seq: before(first),
    oldest: first === undefined ? undefined : { seq: first, watermark: before(second) },
  };
}
