import type {
  SubscribeEventsRequestParams as SubscribeRequest,
  UnsubscribeEventsRequestParams as UnsubscribeRequest,
} from "@modelcontextprotocol/core/ext/events";
import { type Caller, mayCall } from "../../feed/caller.ts";
import type { ClientKind } from "../../feed/client-profiles.ts";
import { connectionEnded, ifUnanswered, noSuchEvent } from "../../feed/refusal.ts";
import { DAY, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { randomToken } from "../../runtime/tokens.ts";
import type { WebhookParts } from "../parts.ts";
import { checkCallback } from "./callback.ts";
import type { Outbox } from "./outbox.ts";
import { checkHoldings, checkRoom, type QuotaParts } from "./quota.ts";
import { keyOf, type Range, type Subscription, type SubscriptionKey } from "./subscription.ts";
import type { Verifier } from "./verifier.ts";

const REFRESH_PATIENCE_MS = SECOND;

type Draft = SubscriptionKey & Pick<Subscription, "client" | "watch">;

interface Subscribed {
  subscription: Subscription;
  cursor: string;
  truncated: boolean;
  isRefresh: boolean;
  /** About how long deliveries are still held back, because the receiver asked for that. */
  throttledMs: number;
}

interface Parts
  extends QuotaParts,
    Pick<WebhookParts, "store" | "log" | "history" | "feed" | "watchList" | "findCaller" | "clock"> {
  verifier: Verifier;
  outbox: Outbox;
  /** What is needed of `delivery/sender.ts`, which builds on this folder. */
  sender: {
    begin(subscription: Subscription): void;
    unsent(subscription: Subscription): Range[];
    progressOf(subscription: Subscription): Pick<Subscribed, "cursor" | "throttledMs">;
  };
}

/** Admits, refreshes and removes subscriptions at a client's request. */
export class Registrar {
  constructor(private readonly parts: Parts) {}

  async subscribe(caller: Caller, client: ClientKind, request: SubscribeRequest): Promise<Subscribed> {
    const { feed, access, history, subscriptions, verifier, settings } = this.parts;
    checkCallback(request.delivery, settings.webhooks.trustedOrigins);
    // Called only because it throws: an unreadable cursor must not cost a verification.
    history.startOf(request.cursor);
    const key = keyOf(caller, request);
    this.parts.watchList.refuseIfStopped(key.id);
    const known = this.#live(caller, key);
    // Tokens of one connection can differ in scope, and a refresh need not wait for the host.
    if (known && !mayCall(caller, known.watch.kind.tool)) throw noSuchEvent(key.name);
    const starting = !known && subscriptions.record(key.id)?.endReason !== "lapsed";
    const opening = feed.open(access.newCheck(), caller, request, { starting });
    // A lease must not run out because the host is down or slow. Every delivery is still checked.
    if (known) await within(REFRESH_PATIENCE_MS, opening).catch(ifUnanswered(undefined));
    if (known?.endedAt === null) return this.#refresh(known, caller, request);

    const watch = await opening;
    if (!this.#live(caller, key)) {
      checkRoom(this.parts, caller, this.#predecessors(caller, key).length);
      await checkHoldings(this.parts, caller, watch.kind);
      await verifier.verify(caller, { ...request.delivery, subscriptionId: key.id, name: key.name });
    }
    // A copy of this request may have made the subscription meanwhile.
    const twin = this.#live(caller, key);
    if (twin) return this.#refresh(twin, caller, request);
    return this.#create({ ...key, client, watch }, caller, request);
  }

  /** Returns false if there was no such live subscription. */
  unsubscribe(caller: Caller, request: UnsubscribeRequest): boolean {
    const live = this.#live(caller, keyOf(caller, request));
    if (live) this.parts.subscriptions.end([live], "unsubscribed");
    return live !== undefined;
  }

  #live(caller: Caller, { id }: SubscriptionKey): Subscription | undefined {
    const { subscriptions } = this.parts;
    subscriptions.endLapsed(subscriptions.ofOwner(caller));
    return subscriptions.live(id);
  }

  #refresh(subscription: Subscription, caller: Caller, request: SubscribeRequest): Subscribed {
    const truncated = subscription.missedAt !== null;
    this.parts.subscriptions.renew(subscription, request.delivery.secret, this.#leaseEnd(caller, request));
    return { subscription, truncated, isRefresh: true, ...this.parts.sender.progressOf(subscription) };
  }

  #create({ watch, ...draft }: Draft, caller: Caller, request: SubscribeRequest): Subscribed {
    const { store, log, feed, access, subscriptions, outbox, sender, clock } = this.parts;
    // The person may have revoked the connection, or stopped the watch, while we waited for an answer.
    const current = this.parts.findCaller(caller.connectionId);
    if (!current) throw connectionEnded();
    if (!mayCall(current, watch.kind.tool)) throw noSuchEvent(draft.name);
    this.parts.watchList.refuseIfStopped(draft.id);
    const replaced = this.#predecessors(caller, draft);
    checkRoom(this.parts, caller, replaced.length);

    // What a lapsed lease was owed is sent if its client is back at the same address, and is a gap at another.
    const earlier = subscriptions.before(draft);
    const lapsed = earlier?.endReason === "lapsed" ? earlier : undefined;
    const cursor = request.cursor ?? (lapsed?.id === draft.id ? lapsed.resumeCursor : null);
    const hasMissed =
      lapsed && request.cursor == null && Boolean(lapsed.missedAt ?? (!cursor && lapsed.resumeCursor));
    const start = feed.startOf(caller, watch, { ...request, cursor });
    const truncated = start.truncated || hasMissed || replaced.some(({ missedAt }) => missedAt !== null);
    const backlog = [
      ...log.rangeOf(draft.name, start.after),
      ...replaced.flatMap((old) => sender.unsent(old)),
    ];
    const row = {
      ...draft,
      subject: caller.subject,
      secret: request.delivery.secret,
      createdAt: clock.now(),
      expiresAt: this.#leaseEnd(caller, request),
      startedAfter: Math.min(
        log.head,
        ...backlog.map(({ after }) => after),
        earlier?.id === draft.id ? earlier.startedAfter : log.head,
      ),
      liveAfter: log.head,
      backlog: JSON.stringify(backlog.sort((a, b) => a.after - b.after)),
      messageKey: replaced[0]?.messageKey ?? randomToken(16),
    };
    const subscription = store.transaction(() => {
      const created = subscriptions.create(row, watch);
      for (const old of replaced) outbox.handOver(old.id, row.id);
      subscriptions.end(replaced, "replaced");
      return created;
    });
    access.forgetShared();
    sender.begin(subscription);
    return { subscription, truncated, isRefresh: false, ...sender.progressOf(subscription) };
  }

  /** The same watch, made before the person consented again to the same client. */
  #predecessors(caller: Caller, key: SubscriptionKey): Subscription[] {
    const { subscriptions, findCaller } = this.parts;
    if (caller.clientId === null) return [];
    return subscriptions
      .ofOwner(caller)
      .filter((old) => old.url === key.url && old.name === key.name && old.arguments === key.arguments)
      .filter((old) => findCaller(old.connectionId)?.clientId === caller.clientId);
  }

  #leaseEnd({ expiresAt }: Caller, { ttlMs }: SubscribeRequest): number {
    const end = this.parts.clock.now() + Math.max(SECOND, Math.min(ttlMs ?? DAY, DAY));
    return Math.floor(Math.min(end, expiresAt ?? end));
  }
}
