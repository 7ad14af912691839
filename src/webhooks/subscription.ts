import type { Selectable } from "kysely";
import { connectionEnded, noSuchEvent, notAMember, Refusal } from "../feed/refusal.ts";
import type { Watch } from "../feed/watch.ts";
import { MINUTE } from "../runtime/clock.ts";
import { digest } from "../runtime/tokens.ts";
import type { EndReason } from "../store/migrations/004-webhooks.ts";
import type { Tables } from "../store/migrations/index.ts";

/** A subscription as stored, live or ended. */
export type SubscriptionRecord = Selectable<Tables["subscriptions"]>;

/** A live subscription. There is one such object for each, kept in step with its row. */
export type Subscription = SubscriptionRecord & { watch: Watch };

/** How long a replaced secret keeps signing beside the new one. */
const ROTATION_GRACE_MS = 15 * MINUTE;

export function subscriptionId(
  key: Pick<SubscriptionRecord, "connectionId" | "url" | "name" | "arguments">,
): string {
  return `sub_${digest(JSON.stringify([key.connectionId, key.url, key.name, key.arguments])).slice(0, 22)}`;
}

/** Arguments are flat, so sorting the top level makes them canonical. */
export function canonicalArguments(args: Record<string, unknown> = {}): string {
  return JSON.stringify(Object.fromEntries(Object.entries(args).sort(([a], [b]) => (a < b ? -1 : 1))));
}

export function signingSecrets({ secret, oldSecret, rotatedAt }: SubscriptionRecord, now: number): string[] {
  return oldSecret && now - (rotatedAt ?? 0) < ROTATION_GRACE_MS ? [secret, oldSecret] : [secret];
}

/** What the receiver is told when a subscription ends. It already knows of the ends that its client chose. */
export function terminationOf(
  reason: EndReason,
  name: string,
  feature = "payloadSchema",
): Refusal | undefined {
  switch (reason) {
    case "revoked":
      return connectionEnded();
    case "left":
      return notAMember();
    case "tool_removed":
    case "event_removed":
      return noSuchEvent(name);
    case "schema_changed":
      return new Refusal("unsupported", `${name} has changed. List the events and subscribe again.`, {
        feature,
        reason,
      });
    default:
      return undefined;
  }
}
