import { withSureValues } from "../../feed/values.ts";
import { matches } from "../../feed/watch.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { WebhookParts } from "../parts.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { SendProgress } from "./checkpoint.ts";
import type { SubscriptionQueue } from "./subscription-queue.ts";

const EVENTS_PER_STEP = 500;
/** A step ends with the event that passes this. */
const OFFERS_PER_STEP = 100_000;
/** The longest that steps follow one another without letting the event loop turn. */
const MAX_RUN_MS = 250;

interface Parts extends Pick<WebhookParts, "log" | "catalog" | "logger"> {
  subscriptions: Subscriptions;
  checkpoint: SendProgress;
  queueOf(subscription: Subscription): SubscriptionQueue;
}

/** Adds each new event to the backlog of the subscriptions that ask for it. It asks the host nothing. */
export class FanOut {
  #running = false;
  #isScheduled = false;

  constructor(private readonly parts: Parts) {
    parts.log.onAppend(() => this.#isScheduled || this.#run());
  }

  start(): void {
    this.#running = true;
    this.#run();
  }

  stop(): void {
    this.#running = false;
  }

  /** Offers every recorded event before it returns. */
  catchUp(): void {
    const { log, checkpoint } = this.parts;
    while (checkpoint.through < log.head) this.#step();
  }

  // It runs for as long as it last waited for the event loop. At one step a turn, it would fall behind under load.
  #run(waitedMs = 0): void {
    const { log, checkpoint, logger } = this.parts;
    this.#isScheduled = this.#running && checkpoint.through < log.head;
    if (!this.#isScheduled) return;
    try {
      const until = performance.now() + Math.min(waitedMs, MAX_RUN_MS);
      do this.#step();
      while (checkpoint.through < log.head && performance.now() < until);
      const pausedAt = performance.now();
      setImmediate(() => this.#run(performance.now() - pausedAt));
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot queue deliveries; trying again");
      setTimeout(() => this.#run(), SECOND).unref();
    }
  }

  #step(): void {
    const { log, catalog, subscriptions, checkpoint, queueOf } = this.parts;
    const page = log.page({ after: checkpoint.through, limit: EVENTS_PER_STEP });
    const offered = new Map<Subscription, SubscriptionQueue>();
    const offer = (subscription: Subscription, seq: number): void => {
      if (seq <= subscription.liveAfter) return;
      if (!offered.has(subscription)) offered.set(subscription, queueOf(subscription));
      offered.get(subscription)?.add(seq);
    };
    // Events expired before anybody was offered them. Each queue finds the last one gone, and tells of the gap.
    if (checkpoint.through < log.tail)
      for (const subscription of subscriptions.all()) offer(subscription, log.tail);

    let { through } = page;
    let offers = 0;
    for (const recorded of page.events) {
      const kind = catalog.events.get(recorded.name);
      const event = kind ? withSureValues(kind, recorded) : recorded;
      for (const subscription of subscriptions.index.candidates(event, kind?.filters ?? [])) {
        if (matches(subscription.watch, subscription.subject, event)) offer(subscription, event.seq);
        offers++;
      }
      if (offers < OFFERS_PER_STEP) continue;
      through = event.seq;
      break;
    }
    checkpoint.advance(through);
    for (const queue of offered.values()) queue.noteBacklog();
  }
}
