import { Alarm } from "../../runtime/alarm.ts";
import { SECOND } from "../../runtime/clock.ts";
import type { WebhookClient } from "../http/client.ts";
import type { WebhookParts } from "../parts.ts";
import { signingSecrets } from "../subscriptions/subscription.ts";
import { bodyOf, type DeliveryAttempt, messageKeyOf, type Verdict, verdictOn } from "./attempt.ts";
import type { Priority } from "./concurrency.ts";
import type { Origin } from "./origin.ts";
import type { SubscriptionQueue } from "./subscription-queue.ts";

/** POSTs at once, so that one that hangs does not hold up the next. */
const MAX_POSTS = 4;
/** A receiver that has POSTs under way is taken to be alive for this long after an answer. */
const ALIVE_MS = SECOND;
/** After so many first attempts have failed in a row, the backlog is only sampled, so it stays a range. */
const DOWN = { afterFailures: 100, sampleEveryMs: 5 * SECOND };

export type ReceiverParts = Pick<WebhookParts, "settings" | "clock"> & { client: WebhookClient };

/** One subscription's callback: posts its queue's attempts, and learns from the answers how it is doing. */
export class Receiver {
  readonly #rest: Alarm;
  /** The keys of messages that met a stale connection. */
  readonly #needNewConnection = new Set<string | number>();
  #posts = 0;
  #answeredAt = Number.NEGATIVE_INFINITY;
  #isFailing: boolean;
  #wasProbed = false;
  #failedFirstAttempts = 0;
  #throttledInARow = 0;

  constructor(
    readonly queue: SubscriptionQueue,
    private readonly origin: Origin<Receiver>,
    private readonly parts: ReceiverParts,
    onRested: () => void,
  ) {
    const { lastError, throttledAt, throttledUntil } = queue.subscription;
    this.#rest = new Alarm(parts.clock, onRested);
    this.#isFailing = lastError !== null;
    if (this.#isFailing) origin.noteFailure(this);
    // No longer than was asked for, however far the clock has been set back.
    const waitMs = (throttledUntil ?? 0) - Math.max(parts.clock.now(), throttledAt ?? 0);
    if (waitMs > 0) this.#throttle(waitMs);
  }

  /** Whether it should have a turn. If only its origin's pace is in the way, this puts it in line there. */
  wantsTurn(): boolean {
    const isFree = !this.#rest.isSet && this.#posts < MAX_POSTS;
    return isFree && this.queue.hasWork && this.origin.pace.permits(this);
  }

  get priority(): Priority {
    const isSilent = this.#posts > 0 && this.parts.clock.elapsed() - this.#answeredAt > ALIVE_MS;
    if (this.#isFailing || isSilent) return "troubled";
    return this.queue.isBehind ? "behind" : "prompt";
  }

  /** About how long deliveries are still held back because the receiver asked for that. */
  get throttledMs(): number {
    return Math.max(this.#throttledInARow > 0 ? this.#rest.leftMs : 0, this.origin.pace.delayMs(this));
  }

  /** Sends it nothing for a while. */
  rest(ms: number): void {
    this.#rest.extend(ms);
  }

  /** Its origin is back, so it may be too. One retry finds out, once for each time that it has begun to fail. */
  probe(): void {
    if (!this.#isFailing || this.#wasProbed) return;
    this.#wasProbed = true;
    this.queue.retryEarly(1);
  }

  async post(attempt: DeliveryAttempt): Promise<void> {
    const { client, clock, settings } = this.parts;
    const { subscription } = this.queue;
    const { id: subscriptionId, url } = subscription;
    const { message, webhookId: id, recordedAt } = attempt;
    const secrets = signingSecrets(subscription, clock.now());
    this.origin.pace.notePost(this);
    this.#posts++;
    const answer = await client.post(
      { subscriptionId, url, secrets, id, body: bodyOf(attempt) },
      { onNewConnection: this.#needNewConnection.delete(messageKeyOf(message)) },
    );
    this.#posts--;

    // Our own stop is not the receiver's failure, so it uses up no retry.
    if (client.isClosed && answer.status === null) return;
    if (client.metStaleConnection(answer)) {
      this.#needNewConnection.add(messageKeyOf(message));
      return this.queue.putBack([message]);
    }
    const at = clock.now();
    const { outcome, waitMs } = verdictOn(answer, {
      retrySeconds: settings.webhooks.retrySeconds[message.attempts],
      throttledInARow: this.#throttledInARow,
      now: at,
    });
    const { status, failure: error } = answer;
    const ageMs = recordedAt === undefined ? undefined : at - recordedAt;
    this.queue.settle({ subscriptionId, message, outcome, waitMs, at, status, error, ageMs });
    if (status !== null) this.#answeredAt = clock.elapsed();
    if (!this.queue.isClosed) this.#learn({ outcome, waitMs }, message.isStored);
  }

  close(): void {
    this.queue.close();
    this.#rest.clear();
    this.origin.forget(this);
  }

  #learn({ outcome, waitMs = 0 }: Verdict, isRetry: boolean): void {
    if (outcome !== "throttled" && !this.#rest.isSet) this.#throttledInARow = 0;
    if (outcome === "throttled") this.#throttle(waitMs);
    else if (outcome === "delivered") this.#noteSuccess();
    else if (outcome === "declined") this.origin.pace.noteAccepted();
    else this.#noteFailure(isRetry);
  }

  #noteSuccess(): void {
    if (this.#isFailing) this.queue.retryEarly(Number.MAX_SAFE_INTEGER);
    this.queue.resumeBacklog();
    this.#isFailing = false;
    this.#wasProbed = false;
    this.#failedFirstAttempts = 0;
    this.origin.noteSuccess();
  }

  #noteFailure(isRetry: boolean): void {
    this.#isFailing = true;
    if (!isRetry && ++this.#failedFirstAttempts >= DOWN.afterFailures)
      this.queue.restBacklog(DOWN.sampleEveryMs);
    this.origin.noteFailure(this);
  }

  #throttle(waitMs: number): void {
    // POSTs that were under way together count as one refusal.
    if (!this.#rest.isSet) this.#throttledInARow++;
    this.rest(waitMs);
    this.origin.pace.noteRefused(this, waitMs);
  }
}
