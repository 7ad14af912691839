import type { Access } from "../../feed/access/access.ts";
import type { Case } from "../../feed/access/rule.ts";
import { type FindCaller, mayCall } from "../../feed/caller.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import type { Feed } from "../../feed/feed.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";

/** Puts a subscription's events to the feed's access check, and ends subscriptions whose owner is gone. */
export class DeliveryCheck {
  constructor(
    private readonly parts: {
      feed: Feed;
      access: Access;
      subscriptions: Subscriptions;
      findCaller: FindCaller;
    },
  ) {}

  /** Returns nothing if the subscription has ended. Throws HostUnavailable if all of the events must wait. */
  async admit(subscription: Subscription, events: LoggedEvent[]): Promise<Case[] | undefined> {
    const { feed, access, subscriptions, findCaller } = this.parts;
    const { watch } = subscription;
    const caller = findCaller(subscription.connectionId);
    if (!caller) return void subscriptions.end([subscription], "revoked");
    if (!mayCall(caller, watch.kind.tool)) return void subscriptions.end([subscription], "tool_removed");

    const check = access.shared(Math.max(subscription.liveAfter, ...events.map(({ seq }) => seq)));
    const standing = await feed.standing(check, caller, watch.kind);
    if (standing === "left") return void subscriptions.end([subscription], "left");
    return (await feed.admit(check, caller, watch, events)).cases;
  }
}
