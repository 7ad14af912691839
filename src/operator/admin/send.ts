// What an operator can have sent to a subscription: an event again, or a test.
import type { Core } from "../../core.ts";
import { isoTime } from "../../runtime/clock.ts";
import { UsageError } from "../../runtime/errors.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { JsonSchema } from "../../source/catalog.ts";
import type { Subscription } from "../../webhooks/subscriptions/subscription.ts";
import { findRedeliverable } from "../deliveries.ts";
import type { Filter } from "../query.ts";

const TEST_NOTE = "This is a test from the operator. Nothing has happened in the app, so take no action.";

export type SendParts = Pick<Core, "store" | "log" | "subscriptions" | "outbox" | "clock">;

/** Queues an event for a subscription again. Like any delivery, it is sent only if the access check passes then. */
export function redeliver(parts: SendParts, subscriptionId: string, seq: number): void {
  const subscription = liveSubscription(parts, subscriptionId);
  if (parts.log.get(seq)?.name !== subscription.name)
    throw new UsageError("That event is no longer in the log.");
  parts.store.transaction(() => parts.outbox.addRedelivery(subscription, seq));
}

/** Queues every lost delivery that matches and can still be made, and returns how many. */
export async function redeliverLost(parts: SendParts, filter: Filter): Promise<number> {
  const { store, clock, subscriptions, outbox } = parts;
  let count = 0;
  for await (const lost of findRedeliverable(store, filter, clock.now())) {
    if (lost.length === 0) continue;
    store.transaction(() => {
      for (const { subscriptionId, seq } of lost) {
        const subscription = subscriptions.live(subscriptionId);
        if (!subscription) continue;
        outbox.addRedelivery(subscription, seq);
        count++;
      }
    });
  }
  return count;
}

/** Sends one subscription an event of its type in which every value is made up. */
export function sendTest(parts: SendParts, subscriptionId: string): void {
  const subscription = liveSubscription(parts, subscriptionId);
  const { name, fields, tool } = subscription.watch.kind;
  const timestamp = isoTime(parts.clock.now());
  const values = Object.entries(fields).map(([field, schema]) => [field, madeUp(schema, timestamp)]);
  const data = { ...Object.fromEntries(values), tool, wakelineTest: TEST_NOTE };
  const occurrence = { eventId: `evt_test_${randomToken()}`, name, timestamp, data };
  parts.store.transaction(() => parts.outbox.addTest(subscription, occurrence));
}

function liveSubscription({ subscriptions }: SendParts, id: string): Subscription {
  const subscription = subscriptions.live(id);
  if (!subscription) throw new UsageError("That subscription has ended, so nothing can be sent to it.");
  return subscription;
}

function madeUp(schema: JsonSchema, now: string): unknown {
  const [alternative] = schema.anyOf ?? [];
  if (alternative) return madeUp(alternative, now);
  if (schema.format === "date-time") return now;
  const blanks = { string: "TEST", integer: 0, number: 0, boolean: false, array: [], object: {}, null: null };
  return schema.const ?? schema.enum?.[0] ?? blanks[[schema.type].flat()[0] ?? "string"];
}
