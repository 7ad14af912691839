import type { Access } from "../../feed/access.ts";
import { type FindCaller, mayCall } from "../../feed/caller.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import type { Feed } from "../../feed/feed.ts";
import { Unanswered } from "../../feed/refusal.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";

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
  toSend(subscription: Subscription, events: LoggedEvent[]): Promise<LoggedEvent[] | undefined> {
    return this.#check(subscription, events);
  }

  /** The events that are owed. Without an answer that is all of them, since each attempt is checked too. */
  async toQueue(subscription: Subscription, events: LoggedEvent[]): Promise<LoggedEvent[]> {
    try {
      return (await this.#check(subscription, events)) ?? [];
    } catch (error) {
      if (error instanceof Unanswered) return events;
      throw error;
    }
  }

  async #check(subscription: Subscription, events: LoggedEvent[]): Promise<LoggedEvent[] | undefined> {
    const { feed, access, subscriptions, findCaller } = this.parts;
    const { watch } = subscription;
    const caller = findCaller(subscription.connectionId);
    if (!caller) return void subscriptions.end([subscription], "revoked");
    if (!mayCall(caller, watch.kind.tool)) return void subscriptions.end([subscription], "tool_removed");

    const inquiry = access.shared(Math.max(subscription.liveAfter, ...events.map(({ seq }) => seq)));
    const standing = await feed.standing(inquiry, caller, watch.kind);
    if (standing === "left") return void subscriptions.end([subscription], "left");
    return standing === "good" ? feed.admit(inquiry, caller, watch, events) : undefined;
  }
}
