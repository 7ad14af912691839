import { type FindCaller, mayCall } from "../../feed/caller.ts";
import type { EndReason } from "../../store/delivery-states.ts";
import type { Subscription } from "./subscription.ts";
import type { Subscriptions } from "./subscriptions.ts";

/** Ends the subscriptions whose connection was revoked or suspended, perhaps by another process, or lost their tool. */
export function endDisconnected(
  subscriptions: Subscriptions,
  findCaller: FindCaller,
  among = subscriptions.all(),
): void {
  const ids = new Set(among.map(({ connectionId }) => connectionId));
  const callers = new Map(Array.from(ids, (id) => [id, findCaller(id)]));
  function reasonToEnd({ connectionId, watch }: Subscription): EndReason | undefined {
    const caller = callers.get(connectionId);
    if (!caller) return "revoked";
    if (caller.suspendedAt !== null) return "left";
    return mayCall(caller, watch.kind.tool) ? undefined : "tool_removed";
  }
  for (const reason of ["revoked", "left", "tool_removed"] as const)
    subscriptions.end(
      among.filter((one) => reasonToEnd(one) === reason),
      reason,
    );
}
