import type {
  SubscribeEventsRequestParams,
  UnsubscribeEventsRequestParams,
} from "@modelcontextprotocol/core/ext/events";
import type { Settings } from "../config/settings.ts";
import type { Access } from "../feed/access.ts";
import type { Caller, FindCaller } from "../feed/caller.ts";
import type { ClientKind } from "../feed/client-profiles.ts";
import type { Feed } from "../feed/feed.ts";
import type { History } from "../feed/history.ts";
import type { EventLog } from "../feed/log.ts";
import { connectionEnded, invalidParams, overLimit, Unanswered } from "../feed/refusal.ts";
import type { Watch } from "../feed/watch.ts";
import { type Clock, DAY, SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import { scopeEntries } from "../source/catalog.ts";
import type { Source } from "../source/contract.ts";
import type { Store } from "../store/store.ts";
import { destinationProblem } from "./address-guard.ts";
import type { FanOut } from "./fan-out.ts";
import type { Ledger } from "./ledger.ts";
import type { Outbox } from "./outbox.ts";
import { secretKey } from "./secret.ts";
import type { Sender } from "./sender.ts";
import { canonicalArguments, type Subscription, subscriptionId } from "./subscription.ts";
import type { Subscriptions } from "./subscriptions.ts";
import type { Verifier } from "./verifier.ts";
import { watermarkOf } from "./watermark.ts";

const MAX_URL_LENGTH = 2048;
/** A receiver learns the id from our answer, and turns deliveries away until it has read that. */
const HEAD_START_MS = 200;
const REFRESH_PATIENCE_MS = SECOND;

type Key = Pick<Subscription, "id" | "connectionId" | "url" | "name" | "arguments">;

export interface Subscribed {
  subscription: Subscription;
  cursor: string;
  truncated: boolean;
  isRefresh: boolean;
}

interface Parts {
  settings: Settings;
  store: Store;
  source: Source;
  log: EventLog;
  history: History;
  feed: Feed;
  access: Access;
  subscriptions: Subscriptions;
  verifier: Verifier;
  outbox: Outbox;
  ledger: Ledger;
  fanOut: FanOut;
  sender: Sender;
  findCaller: FindCaller;
  clock: Clock;
}

/** Admits, refreshes and removes subscriptions at a client's request. */
export class Registrar {
  constructor(private readonly parts: Parts) {}

  async subscribe(
    caller: Caller,
    client: ClientKind,
    request: SubscribeEventsRequestParams,
  ): Promise<Subscribed> {
    const { feed, access, history, subscriptions, verifier, settings } = this.parts;
    checkDelivery(request.delivery, settings.webhooks.trustedOrigins);
    history.startOf(request.cursor);
    const key = keyOf(caller, request);
    const known = this.#current(key);
    const starting = !known && subscriptions.record(key.id)?.endReason !== "lapsed";
    const opening = feed.open(access.inquire(), caller, request, { starting });
    if (known) await refusalIfAny(opening);
    if (known?.endedAt === null) return this.#refresh(known, caller, request);

    const watch = await opening;
    if (!this.#current(key)) {
      this.#checkRoom(caller, key);
      await this.#checkHoldings(caller, watch);
      await verifier.verify(caller, { ...request.delivery, subscriptionId: key.id, name: key.name });
    }
    // The same request may have come in twice and won meanwhile.
    const live = this.#current(key);
    return live
      ? this.#refresh(live, caller, request)
      : this.#create({ ...key, client, watch }, caller, request);
  }

  /** Returns false if there was no such live subscription. */
  unsubscribe(caller: Caller, request: UnsubscribeEventsRequestParams): boolean {
    const live = this.#current(keyOf(caller, request));
    if (live) this.parts.subscriptions.end([live], "unsubscribed");
    return live !== undefined;
  }

  #current({ id }: Key): Subscription | undefined {
    const { subscriptions } = this.parts;
    const subscription = subscriptions.live(id);
    if (subscription) subscriptions.endLapsed([subscription]);
    return subscriptions.live(id);
  }

  #refresh(subscription: Subscription, caller: Caller, request: SubscribeEventsRequestParams): Subscribed {
    const truncated = subscription.missedAt !== null;
    this.parts.subscriptions.renew(subscription, request.delivery.secret, this.#leaseEnd(caller, request));
    return { subscription, cursor: this.#cursorOf(subscription), truncated, isRefresh: true };
  }

  #create(
    identity: Key & Pick<Subscription, "client" | "watch">,
    caller: Caller,
    request: SubscribeEventsRequestParams,
  ): Subscribed {
    const { store, log, history, access, subscriptions, outbox, fanOut, sender, findCaller, clock } =
      this.parts;
    if (!findCaller(caller.connectionId)) throw connectionEnded();
    this.#checkRoom(caller, identity);

    const replaced = this.#predecessors(caller, identity);
    const start = history.startOf(request.cursor, request.maxAgeMs);
    const after = Math.min(start.after, ...replaced.map((old) => fanOut.queuedThrough(old)));
    const subscription: Subscription = {
      ...identity,
      subject: caller.subject,
      secret: request.delivery.secret,
      createdAt: clock.now(),
      expiresAt: this.#leaseEnd(caller, request),
      liveAfter: log.head,
      replayAfter: after < log.head ? after : null,
      ...{ oldSecret: null, rotatedAt: null, endedAt: null, endReason: null },
      ...{ lastDeliveryAt: null, lastError: null, failedSince: null, missedAt: null },
    };
    store.transaction(() => {
      subscriptions.create(subscription);
      for (const old of replaced) outbox.handOver(old.id, subscription.id);
      subscriptions.end(replaced, "replaced");
    });
    access.forgetShared();
    sender.pause(subscription.id, HEAD_START_MS);
    fanOut.replay(subscription);
    return {
      subscription,
      cursor: this.#cursorOf(subscription),
      truncated: start.truncated,
      isRefresh: false,
    };
  }

  /** The same watch, made before the person consented again to the same client. */
  #predecessors(caller: Caller, key: Key): Subscription[] {
    const { subscriptions, findCaller } = this.parts;
    if (caller.clientId === null) return [];
    return subscriptions
      .ofOwner(caller)
      .filter((old) => old.url === key.url && old.name === key.name && old.arguments === key.arguments)
      .filter((old) => findCaller(old.connectionId)?.clientId === caller.clientId);
  }

  #checkRoom(caller: Caller, key: Key): void {
    const { subscriptions, settings } = this.parts;
    const { subscriptions: total, subscriptionsPerSubject: each } = settings.limits;
    subscriptions.endLapsed(
      subscriptions.count >= total ? subscriptions.all() : subscriptions.ofOwner(caller),
    );
    const freed = this.#predecessors(caller, key).length;
    if (subscriptions.ofOwner(caller).length - freed >= each) {
      throw overLimit(
        "subscriptionsPerSubject",
        each,
        `One account may have ${each} subscriptions. End one first.`,
      );
    }
    if (subscriptions.count - freed >= total)
      throw overLimit("subscriptions", total, "The server has no room for more subscriptions");
  }

  async #checkHoldings({ subject }: Caller, { kind }: Watch): Promise<void> {
    const { source, access, settings } = this.parts;
    for (const [scope] of scopeEntries(kind.scope)) {
      const max = settings.limits.heldPerSubject[scope];
      if (subject === null || max === undefined) continue;
      if ((await access.ask(() => source.countHeld?.(subject, scope) ?? 0)) > max) {
        throw overLimit(
          `heldPerSubject.${scope}`,
          max,
          `An account with more than ${max} of "${scope}" cannot subscribe`,
        );
      }
    }
  }

  #leaseEnd(
    { expiresAt = Number.POSITIVE_INFINITY }: Caller,
    { ttlMs }: SubscribeEventsRequestParams,
  ): number {
    const leaseMs = Math.max(SECOND, Math.min(ttlMs ?? DAY, DAY));
    return Math.floor(Math.min(this.parts.clock.now() + leaseMs, expiresAt));
  }

  #cursorOf(subscription: Subscription): string {
    return this.parts.history.cursorAt(watermarkOf(this.parts, subscription).seq);
  }
}

// A lease must not run out because the host is down or slow. Every delivery is still checked.
async function refusalIfAny(check: Promise<unknown>): Promise<void> {
  await within(REFRESH_PATIENCE_MS, check).catch((error) => {
    if (!(error instanceof Unanswered)) throw error;
  });
}

function keyOf({ connectionId }: Caller, request: UnsubscribeEventsRequestParams): Key {
  const key = {
    connectionId,
    url: request.delivery.url,
    name: request.name,
    arguments: canonicalArguments(request.arguments),
  };
  return { ...key, id: subscriptionId(key) };
}

function checkDelivery({ url, secret }: { url: string; secret: string }, trustedOrigins: string[]): void {
  const problem = urlProblem(url, trustedOrigins);
  if (problem) throw invalidParams("delivery.url", problem);
  if (!secretKey(secret))
    throw invalidParams("delivery.secret", 'must be "whsec_" and the base64 of 24 to 64 bytes');
}

function urlProblem(text: string, trustedOrigins: string[]): string | undefined {
  if (text.length > MAX_URL_LENGTH) return `must be at most ${MAX_URL_LENGTH} characters`;
  if (!URL.canParse(text)) return "must be an absolute https URL";
  const url = new URL(text);
  return url.username || url.password
    ? "must not hold a user name or password"
    : destinationProblem(url, trustedOrigins);
}
