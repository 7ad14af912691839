import { setImmediate as nextTurn } from "node:timers/promises";
import type { LoggedEvent } from "../../feed/event.ts";
import type { EventLog } from "../../feed/log.ts";
import { matches } from "../../feed/watch.ts";
import { type Cancel, type Clock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Catalog } from "../../source/catalog.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { Outbox } from "../subscriptions/outbox.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import type { Gate } from "./gate.ts";

const EVENTS_PER_STEP = 500;
/** A step ends with the event that passes this, which bounds one transaction. */
const DELIVERIES_PER_STEP = 5000;
const CHECKS_AT_ONCE = 250;
/** All subscriptions share one fan-out, so a question that hangs for one subject may hold it only this long. */
const PATIENCE_MS = SECOND;

type Wanted = Map<Subscription, LoggedEvent[]>;

function statements(store: Store) {
  return {
    position: store.prepare((db) => db.selectFrom("fanOut").select("throughSeq")),
    advance: store.prepare((db, p: Params<{ through: number }>) =>
      db.updateTable("fanOut").set({ throughSeq: p.through }),
    ),
    advanceReplay: store.prepare((db, p: Params<{ id: string; replayAfter: number | null }>) =>
      db.updateTable("subscriptions").set({ replayAfter: p.replayAfter }).where("id", "=", p.id),
    ),
  };
}

interface Parts {
  store: Store;
  log: EventLog;
  catalog: Catalog;
  subscriptions: Subscriptions;
  outbox: Outbox;
  gate: Gate;
  clock: Clock;
  logger: Logger;
}

/** Moves events from the log into the outbox of each subscription that wants them and may see them. */
export class FanOut {
  readonly #sql: ReturnType<typeof statements>;
  readonly #replaying = new Set<Subscription>();
  #through: number;
  #running = false;
  #work: Promise<void> | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(private readonly parts: Parts) {
    this.#sql = statements(parts.store);
    this.#through = this.#sql.position.get()?.throughSeq ?? 0;
    parts.log.onAppend(() => this.#wake());
  }

  /** Every event up to this one that the subscription is owed has been put in its outbox. */
  queuedThrough({ replayAfter, liveAfter }: Subscription): number {
    return replayAfter ?? Math.max(liveAfter, this.#through);
  }

  start(): void {
    this.#running = true;
    for (const subscription of this.parts.subscriptions.all()) this.replay(subscription);
    this.#wake();
  }

  /** Queues a subscription's past in the background, while its new events already flow. */
  replay(subscription: Subscription): void {
    if (subscription.replayAfter === null) return;
    this.#replaying.add(subscription);
    this.#wake();
  }

  async stop(): Promise<void> {
    this.#running = false;
    this.#cancelRetry?.();
    await this.#work;
  }

  get #hasWork(): boolean {
    return this.#running && (this.#through < this.parts.log.head || this.#replaying.size > 0);
  }

  #wake(): void {
    if (this.#work || !this.#hasWork) return;
    this.#cancelRetry?.();
    this.#work = this.#run();
  }

  async #run(): Promise<void> {
    const { log, clock, logger } = this.parts;
    try {
      while (this.#hasWork) {
        if (this.#through < log.head) await this.#stepLive();
        const [next] = this.#replaying;
        if (next) await this.#stepReplay(next);
      }
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot queue deliveries; trying again");
      if (this.#running) this.#cancelRetry = clock.after(SECOND, () => this.#wake());
    }
    this.#work = undefined;
  }

  async #stepLive(): Promise<void> {
    const { store, log, subscriptions } = this.parts;
    const { tail } = log;
    const overtaken =
      this.#through < tail ? subscriptions.all().filter(({ liveAfter }) => liveAfter < tail) : [];
    const { wanted, through } = this.#nextStep();
    if (!(await this.#narrow(wanted))) return;
    await store.commit(() => {
      for (const subscription of overtaken)
        if (subscription.endedAt === null) subscriptions.announceGap(subscription);
      this.#queue(wanted);
      this.#sql.advance.run({ through });
      store.afterCommit(() => {
        this.#through = through;
      });
    });
  }

  #nextStep(): { wanted: Wanted; through: number } {
    const { log, catalog, subscriptions } = this.parts;
    const page = log.page({ after: this.#through, limit: EVENTS_PER_STEP });
    const wanted: Wanted = new Map();
    let deliveries = 0;
    for (const event of page.events) {
      for (const subscription of subscriptions.index.candidates(
        event,
        catalog.events.get(event.name)?.filters ?? [],
      )) {
        if (event.seq <= subscription.liveAfter || !matches(subscription.watch, subscription.subject, event))
          continue;
        if (!wanted.get(subscription)?.push(event)) wanted.set(subscription, [event]);
        deliveries++;
      }
      if (deliveries >= DELIVERIES_PER_STEP) return { wanted, through: event.seq };
    }
    return { wanted, through: page.through };
  }

  async #stepReplay(subscription: Subscription): Promise<void> {
    const { store, log, subscriptions } = this.parts;
    const { id, name, liveAfter: through, watch, subject } = subscription;
    const after = subscription.replayAfter ?? through;
    const isOvertaken = after < log.tail;
    const page = log.page({ name, after, through, limit: EVENTS_PER_STEP });
    const wanted = new Map([[subscription, page.events.filter((event) => matches(watch, subject, event))]]);
    if (!(await this.#narrow(wanted))) return;
    const replayAfter = page.hasMore ? page.through : null;
    await store.commit(() => {
      if (subscription.endedAt !== null) return;
      if (isOvertaken) subscriptions.announceGap(subscription);
      this.#queue(wanted);
      this.#sql.advanceReplay.run({ id, replayAfter });
      store.afterCommit(() => Object.assign(subscription, { replayAfter }));
    });
    // To the back of the line, so that one long replay does not hold up the others.
    this.#replaying.delete(subscription);
    if (page.hasMore && subscription.endedAt === null) this.#replaying.add(subscription);
  }

  /**
   * Leaves each subscription the events that it may see. One whose answer is late keeps all, to be checked when
   * they are sent. Returns false if a stop cut the questions short, which leaves the step to the next start.
   */
  async #narrow(wanted: Wanted): Promise<boolean> {
    // By subject, so that one whose questions hang holds up one batch and not all of them.
    const entries = [...wanted].sort(([a], [b]) => (`${a.subject}` < `${b.subject}` ? -1 : 1));
    for (let start = 0; start < entries.length; start += CHECKS_AT_ONCE) {
      if (start > 0) await nextTurn();
      const checks = entries.slice(start, start + CHECKS_AT_ONCE).map(async ([subscription, events]) => {
        wanted.set(subscription, await this.parts.gate.toQueue(subscription, events));
      });
      await within(PATIENCE_MS, Promise.all(checks));
    }
    return this.#running;
  }

  #queue(wanted: Wanted): void {
    for (const [subscription, events] of wanted) {
      if (subscription.endedAt === null)
        this.parts.outbox.addEvents(
          subscription,
          events.map(({ seq }) => seq),
        );
    }
  }
}
