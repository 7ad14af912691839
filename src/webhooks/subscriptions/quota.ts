import type { Caller } from "../../feed/caller.ts";
import { overLimit } from "../../feed/refusal.ts";
import { type EventKind, scopeEntries } from "../../source/catalog.ts";
import type { WebhookParts } from "../parts.ts";
import type { Subscriptions } from "./subscriptions.ts";

export type QuotaParts = Pick<WebhookParts, "settings" | "source" | "access"> & {
  subscriptions: Subscriptions;
};

/** Refuses one more subscription where there is no room, counting out those that it would replace. */
export function checkRoom({ subscriptions, settings }: QuotaParts, caller: Caller, replacing: number): void {
  const { subscriptions: total, subscriptionsPerSubject: each } = settings.limits;
  if (subscriptions.ofOwner(caller).length - replacing >= each) {
    throw overLimit("subscriptionsPerSubject", each, `One account may have ${each} subscriptions`);
  }
  if (subscriptions.count >= total) subscriptions.endLapsed(subscriptions.all());
  if (subscriptions.count - replacing >= total) {
    throw overLimit("subscriptions", total, "The server has no room for more subscriptions");
  }
}

/** Refuses a subject who holds more ids in one of the event's scopes than `limits.heldPerSubject` allows. */
export async function checkHoldings(
  { source, access, settings }: QuotaParts,
  { subject }: Caller,
  kind: EventKind,
): Promise<void> {
  for (const [scope] of scopeEntries(kind.scope)) {
    const max = settings.limits.heldPerSubject[scope];
    if (subject === null || max === undefined) continue;
    const held = await access.ask(() => source.countHeld?.(subject, scope) ?? 0);
    const message = `An account with more than ${max} of "${scope}" cannot subscribe`;
    if (held > max) throw overLimit(`heldPerSubject.${scope}`, max, message);
  }
}
