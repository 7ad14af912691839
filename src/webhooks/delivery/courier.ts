import { LRUCache } from "lru-cache";
import { type LoggedEvent, toOccurrence } from "../../feed/event.ts";
import type { History } from "../../feed/history.ts";
import type { EventLog } from "../../feed/log.ts";
import { type Clock, SECOND } from "../../runtime/clock.ts";
import type { Outcome } from "../../store/migrations/004-webhooks.ts";
import type { WebhookClient } from "../http/client.ts";
import type { Answer } from "../http/exchange.ts";
import type { Pending } from "../subscriptions/outbox.ts";
import { type Subscription, type SubscriptionRecord, signingSecrets } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { Gate } from "./gate.ts";
import { type WatermarkParts, watermarkOf } from "./watermark.ts";

const CACHED_CHARACTERS = 4_000_000;
const BATCH_CHARACTERS = 256_000;

/** A message that has passed the access check and is ready to go. */
export interface Parcel {
  subscription: SubscriptionRecord;
  pending: Pending;
  id: string;
  /** A JSON object, still without its cursor. */
  json: string;
  cursor?: string;
  recordedAt?: number;
}

interface Content {
  event?: LoggedEvent;
  json: string;
}

interface Parts extends WatermarkParts {
  log: EventLog;
  history: History;
  subscriptions: Subscriptions;
  gate: Gate;
  poster: WebhookClient;
  clock: Clock;
  retrySeconds: number[];
}

/** What one attempt consists of: the access check, the body, the POST and its verdict. The Sender decides when. */
export class Courier {
  // Many subscriptions get the same event, which is read and serialised once.
  readonly #contents = new LRUCache<number, Content>({
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: ({ json }) => json.length + 200,
  });

  constructor(private readonly parts: Parts) {}

  /** Checks access and packs what may go. What may not is settled here. Throws Unanswered, settling nothing. */
  async pack(subscriptionId: string, due: Pending[]): Promise<Parcel[]> {
    const { subscriptions, gate, history } = this.parts;
    const subscription = subscriptions.live(subscriptionId);
    if (!subscription) return this.#packFarewell(subscriptionId, due);

    const contents = this.#contentsOf(subscription, due);
    const admitted = await gate.toSend(
      subscription,
      [...contents.values()].flatMap((content) => content?.event ?? []),
    );
    if (subscription.endedAt !== null) return [];

    const allowed = new Map(admitted?.map((event) => [event.seq, event]));
    const { seq, oldest } = watermarkOf(this.parts, subscription);
    const cursor = history.cursorAt(seq);
    const parcels: Parcel[] = [];
    for (const [pending, content] of contents) {
      const event = content?.event;
      const sent = event && allowed.get(event.seq);
      if (!content) this.#settleUnsent(subscription, pending, "expired");
      else if (!admitted || (event && !sent)) this.#settleUnsent(subscription, pending, "refused");
      else {
        parcels.push({
          subscription,
          pending,
          id: pending.messageId ?? (event?.id as string),
          json:
            sent && sent !== event
              ? JSON.stringify(toOccurrence(subscription.watch.kind, sent))
              : content.json,
          cursor: oldest && event?.seq === oldest.seq ? history.cursorAt(oldest.watermark) : cursor,
          recordedAt: event?.recordedAt,
        });
      }
    }
    return parcels;
  }

  /** Sends a parcel, unless its subscription has ended or begun anew since it was packed. */
  async deliver({ subscription, pending, id, json, cursor, recordedAt }: Parcel): Promise<void> {
    const { subscriptions, poster, ledger, clock, retrySeconds } = this.parts;
    const live = subscriptions.live(subscription.id);
    if (live && live.expiresAt <= clock.now()) return subscriptions.end([live], "lapsed");
    if (live !== (pending.kind === "terminated" ? undefined : subscription)) return;

    const body = cursor ? `${json.slice(0, -1)},"cursor":"${cursor}"}` : json;
    const secrets = signingSecrets(subscription, clock.now());
    const answer = await poster.post({
      subscriptionId: subscription.id,
      url: subscription.url,
      secrets,
      id,
      body,
    });
    // Our own stop is not the receiver's failure, so it uses up no retry.
    if (poster.isClosed && answer.status === null) return;

    const at = clock.now();
    const wait = retrySeconds[pending.attempts];
    const outcome = outcomeOf(answer, wait !== undefined);
    const retryAt = outcome === "failed" ? Math.ceil(at + (wait ?? 0) * SECOND) : undefined;
    const ageMs = recordedAt === undefined ? undefined : at - recordedAt;
    ledger.add({
      subscription,
      pending,
      outcome,
      at,
      status: answer.status,
      error: answer.failure,
      retryAt,
      ageMs,
    });
  }

  // All that an ended subscription can have pending is its `terminated`, which holds nothing of the host's.
  #packFarewell(subscriptionId: string, due: Pending[]): Parcel[] {
    const { subscriptions, outbox } = this.parts;
    const subscription = subscriptions.record(subscriptionId);
    const pending = due.find(({ kind }) => kind === "terminated");
    if (subscription && pending)
      return [{ subscription, pending, id: pending.messageId as string, json: pending.body as string }];
    outbox.clear(subscriptionId);
    return [];
  }

  #contentsOf(subscription: Subscription, due: Pending[]): Map<Pending, Content | undefined> {
    const contents = new Map<Pending, Content | undefined>();
    let characters = 0;
    for (const pending of due) {
      const content =
        pending.body === null ? this.#eventContent(subscription, pending.seq) : { json: pending.body };
      contents.set(pending, content);
      characters += content?.json.length ?? 0;
      if (characters > BATCH_CHARACTERS) break;
    }
    return contents;
  }

  #eventContent({ watch }: Subscription, seq: number): Content | undefined {
    const cached = this.#contents.get(seq);
    if (cached) return cached;
    const event = this.parts.log.get(seq);
    if (event?.name !== watch.kind.name) return undefined;
    const content = { event, json: JSON.stringify(toOccurrence(watch.kind, event)) };
    this.#contents.set(seq, content);
    return content;
  }

  #settleUnsent(subscription: Subscription, pending: Pending, outcome: Outcome): void {
    const { ledger, clock } = this.parts;
    ledger.add({ subscription, pending, outcome, at: clock.now(), status: null, error: null });
  }
}

function outcomeOf({ status, failure }: Answer, mayRetry: boolean): Outcome {
  if (!failure) return "delivered";
  if (status === 410 || status === 413) return "declined";
  return mayRetry ? "failed" : "gave_up";
}
