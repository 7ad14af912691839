import type { UnsubscribeEventsRequestParams } from "@modelcontextprotocol/core/ext/events";
import type { Caller } from "../../feed/caller.ts";
import type { Watch } from "../../feed/watch.ts";
import { MINUTE } from "../../runtime/clock.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Stored } from "../../store/schema.ts";

/** A subscription as stored, live or ended. */
export type SubscriptionRecord = Stored<"subscriptions">;

/** A live subscription. There is one such object for each, kept in step with its row. */
export type Subscription = SubscriptionRecord & { watch: Watch };

/** What makes two requests the same subscription, and the id derived from that. */
export type SubscriptionKey = Pick<SubscriptionRecord, "id" | "connectionId" | "url" | "name" | "arguments">;

/** The events after `after` and up to `through`, of which at most about `count` are owed. */
export interface Range {
  after: number;
  through: number;
  count: number;
}

/** How a subscription's deliveries have been going. */
export type Status = Pick<
  SubscriptionRecord,
  "lastDeliveryAt" | "lastError" | "failedSince" | "missedAt" | "throttledAt" | "throttledUntil"
>;

/** How long a replaced secret keeps signing beside the new one. */
const ROTATION_GRACE_MS = 15 * MINUTE;

export function keyOf(
  { connectionId }: Caller,
  { name, arguments: given = {}, delivery: { url } }: UnsubscribeEventsRequestParams,
): SubscriptionKey {
  // Arguments are flat, so sorting the top level makes them canonical.
  const args = JSON.stringify(Object.fromEntries(Object.entries(given).sort(([a], [b]) => (a < b ? -1 : 1))));
  const id = `sub_${digest(JSON.stringify([connectionId, url, name, args])).slice(0, 22)}`;
  return { id, connectionId, url, name, arguments: args };
}

export function signingSecrets({ secret, oldSecret, rotatedAt }: SubscriptionRecord, now: number): string[] {
  return oldSecret && now - (rotatedAt ?? 0) < ROTATION_GRACE_MS ? [secret, oldSecret] : [secret];
}
