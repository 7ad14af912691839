import { Invites } from "../../auth/sign-in/invites.ts";
import type { Core } from "../../core.ts";
import { isoTime } from "../../runtime/clock.ts";
import { UsageError } from "../../runtime/errors.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { JsonSchema } from "../../source/catalog.ts";
import type { Subscription } from "../../webhooks/subscriptions/subscription.ts";
import { reasonOf } from "../finding.ts";
import { type DeliveryFilter, findRedeliverable } from "./deliveries.ts";

const TEST_NOTE = "This is a test from the operator. Nothing has happened in the app, so take no action.";

/** Queues an event for a subscription again. Like any delivery, it is sent only if the access check passes then. */
export function redeliver(core: Core, subscriptionId: string, seq: number): void {
  const subscription = liveSubscription(core, subscriptionId);
  if (core.log.get(seq)?.name !== subscription.name)
    throw new UsageError("That event is no longer in the log.");
  core.store.transaction(() => core.outbox.addRedelivery(subscription, seq));
}

/** Queues every lost delivery that matches and can still be made, and returns how many. */
export async function redeliverLost(core: Core, filter: DeliveryFilter): Promise<number> {
  const { store, clock, subscriptions, outbox } = core;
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
export function sendTest(core: Core, subscriptionId: string): void {
  const subscription = liveSubscription(core, subscriptionId);
  const { name, fields, tool } = subscription.watch.kind;
  const timestamp = isoTime(core.clock.now());
  const values = Object.entries(fields).map(([field, schema]) => [field, madeUp(schema, timestamp)]);
  const data = { ...Object.fromEntries(values), tool, wakelineTest: TEST_NOTE };
  const occurrence = { eventId: `evt_test_${randomToken()}`, name, timestamp, data };
  core.store.transaction(() => core.outbox.addTest(subscription, occurrence));
}

export function revoke({ connections }: Core, connectionId: string): void {
  if (!connections.revoke(connectionId)) throw new UsageError("That connection has already ended.");
}

/** Makes a one-time sign-in code for a member. */
export async function invite(
  { store, clock, members }: Core,
  subject: string,
  hours?: number,
): Promise<string> {
  const member =
    subject !== "" &&
    (await members.find(subject).catch((error) => {
      throw new UsageError(
        `No code was made, since the host cannot say who "${subject}" is: ${reasonOf(error)}`,
      );
    }));
  if (!member) {
    throw new UsageError(
      `The host says that "${subject}" is not a member. Pass the user's id, as "member" takes it.`,
    );
  }
  return new Invites(store, clock).create(subject, { since: member.since ?? "", hours });
}

function liveSubscription({ subscriptions }: Core, id: string): Subscription {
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
