import type { FindCaller } from "../../feed/caller.ts";
import type { Subscriptions } from "./subscriptions.ts";

/** Ends the subscriptions of connections that were revoked or suspended, perhaps by another process. */
export function endDisconnected(subscriptions: Subscriptions, findCaller: FindCaller): void {
  const live = subscriptions.all();
  const ids = new Set(live.map(({ connectionId }) => connectionId));
  const callers = new Map(Array.from(ids, (id) => [id, findCaller(id)]));
  subscriptions.end(
    live.filter(({ connectionId }) => !callers.get(connectionId)),
    "revoked",
  );
  subscriptions.end(
    live.filter(({ connectionId }) => callers.get(connectionId)?.suspendedAt),
    "left",
  );
}
