import type { Access } from "../../feed/access.ts";
import type { FindCaller } from "../../feed/caller.ts";
import type { Subscriptions } from "./subscriptions.ts";

const SUBJECTS_AT_ONCE = 50;

interface Parts {
  subscriptions: Subscriptions;
  access: Access;
  findCaller: FindCaller;
}

/** Ends the subscriptions of connections that were revoked, perhaps by another process. */
export function endRevoked({ subscriptions, findCaller }: Parts): void {
  const live = subscriptions.all();
  const connections = new Set(live.map(({ connectionId }) => connectionId));
  for (const id of connections) if (findCaller(id)) connections.delete(id);
  subscriptions.end(
    live.filter(({ connectionId }) => connections.has(connectionId)),
    "revoked",
  );
}

/** Ends the subscriptions of those who have left, also where no event would show it. */
export async function endDeparted({ subscriptions, access }: Parts, signal: AbortSignal): Promise<void> {
  const owners = [
    ...new Map(subscriptions.all().map((subscription) => [subscription.subject, subscription])).values(),
  ];
  for (let start = 0; start < owners.length && !signal.aborted; start += SUBJECTS_AT_ONCE) {
    const inquiry = access.inquire();
    const batch = owners.slice(start, start + SUBJECTS_AT_ONCE);
    // Only a definite no ends anything.
    const stays = await Promise.all(batch.map(({ subject }) => inquiry.isMember(subject).catch(() => true)));
    subscriptions.end(
      batch.flatMap((owner, i) => (stays[i] ? [] : subscriptions.ofOwner(owner))),
      "left",
    );
  }
}
