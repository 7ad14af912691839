import type { Access } from "../feed/access.ts";
import type { FindCaller } from "../feed/caller.ts";
import type { LoggedEvent } from "../feed/event.ts";
import type { Feed } from "../feed/feed.ts";
import type { Subscription } from "./subscription.ts";
import type { Subscriptions } from "./subscriptions.ts";

/** Puts a subscription's events to the feed's access check, and ends subscriptions whose owner is gone. */
export class Gate {
  constructor(
    private readonly parts: {
      feed: Feed;
      access: Access;
      subscriptions: Subscriptions;
      findCaller: FindCaller;
    },
  ) {}

  /** The events that may be sent now, or undefined if the subscription may be sent nothing. Throws Unanswered. */
  async admit(subscription: Subscription, events: LoggedEvent[]): Promise<LoggedEvent[] | undefined> {
    const { feed, access, subscriptions, findCaller } = this.parts;
    const caller = findCaller(subscription.connectionId);
    if (!caller) return void subscriptions.end([subscription], "revoked");

    const inquiry = access.shared(Math.max(subscription.liveAfter, ...events.map(({ seq }) => seq)));
    const standing = await feed.standing(inquiry, caller, subscription.watch.kind);
    if (standing === "left") return void subscriptions.end(subscriptions.ofOwner(subscription), "left");
    return standing === "good" ? feed.admit(inquiry, caller, subscription.watch, events) : undefined;
  }
}
