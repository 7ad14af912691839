import { ANSWER_LIFE_MS } from "../../feed/access/access.ts";
import { type Case, reasonOf } from "../../feed/access/rule.ts";
import { mayCall } from "../../feed/caller.ts";
import type { LoggedEvent } from "../../feed/event.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { expiry, SECOND } from "../../runtime/clock.ts";
import type { WebhookParts } from "../parts.ts";
import type { Outbox } from "../subscriptions/outbox.ts";
import type { Range, Subscription, SubscriptionRecord } from "../subscriptions/subscription.ts";
import type { Subscriptions } from "../subscriptions/subscriptions.ts";
import {
  type AttemptResult,
  type DeliveryAttempt,
  firstMessage,
  jsonOf,
  type Message,
  messageKeyOf,
  statusAfter,
} from "./attempt.ts";
import { Backlog, rangeOf, union } from "./backlog.ts";
import { BatchSize } from "./batch-size.ts";
import type { SendProgress } from "./checkpoint.ts";

/** Until a backlog is this old it goes in order. From then on, its newest events take turns with its oldest. */
const BEHIND_MS = SECOND;

type Source = "oldest" | "newest" | "outbox";
const SOURCES: Source[] = ["oldest", "newest", "outbox"];

export interface QueueParts
  extends Pick<
    WebhookParts,
    "store" | "log" | "history" | "pauses" | "feed" | "access" | "findCaller" | "clock"
  > {
  subscriptions: Subscriptions;
  outbox: Outbox;
  checkpoint: SendProgress;
}

/**
 * What one subscription is owed, and what goes next. An owed event is in exactly one place: the backlog,
 * `#undecided`, the outbox, or `#open`, between the backlog and its result. A row of the outbox is also open while
 * it is being tried, or waits for the app.
 */
export class SubscriptionQueue {
  readonly #backlog: Backlog;
  /** Messages that are checked or on the wire, and those whose result the outbox does not show yet. */
  readonly #open = new Map<string | number, Message>();
  /** Events that wait for the app's answer. `noteNews` returns one to the backlog. */
  readonly #undecided = new Backlog([]);
  /** The same for retries, and for events that the app failed to answer for. These stay in `#open` meanwhile. */
  readonly #stuck = new Map<number, Message>();
  /** The events that the app has answered for since the last access check began. */
  readonly #news = new Set<number>();
  /** Set while its person is at the limit of confirmations under way. */
  #isDeferred = false;
  #isLoading = false;
  readonly #batchSize: BatchSize;
  readonly #nextRetry: Alarm;
  readonly #backlogRest: Alarm;
  #batch: DeliveryAttempt[] = [];
  #isBatchStale = (): boolean => false;
  #lastSource = SOURCES.length - 1;
  #backlogSince: number;
  #hasOutbox: boolean;
  #outboxMayBeDue: boolean;
  #earlyRetries = 0;
  #interruptions = 0;
  #isPaused = false;
  #isClosed = false;

  /** `subscription` has no `watch` if it has ended, and is owed only its `terminated`. */
  constructor(
    readonly subscription: SubscriptionRecord & Partial<Subscription>,
    private readonly parts: QueueParts,
    private readonly onWork: () => void,
  ) {
    this.#backlog = new Backlog(subscription.endedAt === null ? JSON.parse(subscription.backlog) : []);
    this.#backlogSince = parts.clock.elapsed();
    this.#hasOutbox = parts.outbox.has({ subscriptionId: subscription.id });
    this.#outboxMayBeDue = this.#hasOutbox;
    this.#batchSize = new BatchSize(parts.clock);
    this.#nextRetry = new Alarm(parts.clock, () => this.noteOutbox());
    this.#backlogRest = new Alarm(parts.clock, onWork);
  }

  get hasWork(): boolean {
    const mayRead = !this.#isDeferred && (this.#outboxMayBeDue || this.#mayReadBacklog);
    return !this.#isClosed && !this.#isLoading && (this.#batch.length > 0 || mayRead);
  }

  get isBehind(): boolean {
    return !this.#backlog.isEmpty && this.parts.clock.elapsed() - this.#backlogSince > BEHIND_MS;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  get hasOutbox(): boolean {
    return this.#hasOutbox;
  }

  /** The events that have had no attempt that the store knows of. */
  unsent(except?: Set<Message>): Range[] {
    const taken = [...this.#open.values()].filter((message) => !message.isStored && !except?.has(message));
    // Most of these will turn out not to be for this person, so no page counts them as queued.
    const undecided = this.#undecided.ranges.map((range) => ({ ...range, count: 0 }));
    return union([...this.#backlog.ranges, ...undecided, ...taken.map(({ seq }) => rangeOf(seq))]);
  }

  /** Adds a new event. `noteBacklog` follows the last of a run. */
  add(seq: number): void {
    if (this.#backlog.isEmpty) this.#backlogSince = this.parts.clock.elapsed();
    this.#backlog.add(seq);
  }

  noteBacklog(): void {
    this.parts.checkpoint.include(this);
    this.onWork();
  }

  /** The app has answered something for its person. Without `seq`, the oldest event that waits is looked at again. */
  noteNews(seq = this.#oldestOwed()[0]): void {
    if (this.#isLoading) this.#news.add(seq);
    this.#isDeferred = false;
    const stuck = this.#stuck.get(seq);
    if (stuck && this.#stuck.delete(seq)) this.putBack([stuck]);
    if (this.#undecided.has(seq)) {
      if (this.#backlog.isEmpty) this.#backlogSince = this.parts.clock.elapsed();
      this.#undecided.remove(rangeOf(seq));
      this.#backlog.putBack([seq]);
    }
    this.onWork();
  }

  /** The outbox has changed, or one of its rows has fallen due. */
  noteOutbox(): void {
    this.#hasOutbox = this.parts.outbox.has({ subscriptionId: this.subscription.id });
    this.#outboxMayBeDue = this.#hasOutbox;
    this.onWork();
  }

  /** Its event type may have been paused or released. */
  notePauses(): void {
    this.#isPaused = false;
    this.#interruptions++;
    this.#dropBatch();
    this.noteOutbox();
  }

  /** Makes no first attempts for a while. Retries keep their schedule. */
  restBacklog(ms: number): void {
    this.#backlogRest.set(ms);
    this.#dropBatch();
  }

  resumeBacklog(): void {
    this.#backlogRest.clear();
  }

  /** With the next checkpoint, makes this many retries due, of those that have never been brought forward. */
  retryEarly(count: number): void {
    this.#earlyRetries = Math.max(this.#earlyRetries, count);
    this.parts.checkpoint.include(this);
  }

  /** The next attempt of the batch, unless its access check has grown too old. */
  take(): DeliveryAttempt | undefined {
    if (this.#isBatchStale()) this.#dropBatch();
    const attempt = this.#batch.shift();
    if (this.#batch.length === 0) this.#batchSize.noteEmptied();
    return attempt;
  }

  /** Reads the next few messages and checks access. Throws HostUnavailable, having taken nothing. */
  async loadBatch(): Promise<void> {
    this.#isPaused = this.parts.pauses.stopsWebhooks(this.subscription.name);
    const source = this.#nextSource();
    this.#news.clear();
    this.#isLoading = true;
    try {
      if (source === "outbox") await this.#loadOutbox();
      else if (source) await this.#loadBacklog(source);
    } finally {
      this.#isLoading = false;
    }
  }

  /** Returns messages that were not tried, or whose attempt does not count. */
  putBack(messages: Message[]): void {
    // One that is no longer open was discarded on its way.
    const owed = messages.filter((message) => this.#open.delete(messageKeyOf(message)));
    this.#backlog.putBack(owed.filter(({ isStored }) => !isStored).map(({ seq }) => seq));
    this.#outboxMayBeDue ||= messages.some(({ isStored }) => isStored);
  }

  settle(result: AttemptResult): void {
    const { message, outcome } = result;
    // A failure stays open until it is written, so no cursor passes it before it is a retry or a gap.
    const isOver = outcome === "delivered" || outcome === "declined";
    if (outcome === "throttled") this.putBack([message]);
    else if (isOver && !message.isStored) this.#open.delete(message.seq);
    this.parts.checkpoint.include(this, result);
  }

  /** Inside the checkpoint's transaction. */
  save(results: AttemptResult[]): void {
    const { store, outbox, subscriptions } = this.parts;
    const { id, endedAt } = this.subscription;
    // Ending emptied its outbox. What is there now may belong to a new subscription under the same id.
    if (this.#isClosed && endedAt !== null) return;
    const settled = new Set<Message>();
    const write = ({ message, outcome, at, waitMs = 0 }: AttemptResult): void => {
      if (outcome === "throttled" || this.#open.get(messageKeyOf(message)) !== message) return;
      settled.add(message);
      const row = { ...message, subscriptionId: id };
      if (outcome === "failed")
        outbox.retry(row, { attempts: message.attempts + 1, dueAt: Math.ceil(at + waitMs) });
      else if (message.isStored) outbox.remove(row);
    };
    // A success says nothing of the failures that came after it, and must not use up their early retry.
    // Without one here, it was another path's of the same origin, and counts as the last result.
    const afterSuccess =
      results.findLastIndex(({ outcome }) => outcome === "delivered") + 1 || results.length;
    for (const result of results.slice(0, afterSuccess)) write(result);
    if (this.#earlyRetries > 0) outbox.retryEarly(id, this.#earlyRetries);
    for (const result of results.slice(afterSuccess)) write(result);

    const backlog = JSON.stringify(this.unsent(settled));
    if (endedAt === null) {
      subscriptions.saveBacklog(this.subscription, backlog);
      if (results.length > 0)
        subscriptions.saveStatus(this.subscription, statusAfter(this.subscription, results));
    }

    store.afterCommit(() => {
      for (const message of settled) this.#open.delete(messageKeyOf(message));
      this.#earlyRetries = 0;
      if (settled.size > 0 || this.#hasOutbox) this.noteOutbox();
    });
  }

  /** Inside a transaction: drops the events up to `seq`. Attempts on the wire run their course, and are not retried. */
  discardThrough(seq: number): void {
    const { store, outbox, subscriptions } = this.parts;
    const rest = new Backlog(this.unsent());
    rest.remove({ after: 0, through: seq, count: 0 });
    outbox.removeEvents(this.subscription.id, seq);
    subscriptions.saveBacklog(this.subscription, JSON.stringify(rest.ranges));
    store.afterCommit(() => {
      this.notePauses();
      for (const owed of [this.#backlog, this.#undecided]) owed.remove({ after: 0, through: seq, count: 0 });
      this.putBack([...this.#stuck.values()]);
      this.#stuck.clear();
      for (const [key, message] of this.#open)
        if (!message.isStored && message.seq <= seq) this.#open.delete(key);
    });
  }

  /** The place up to which nothing more is owed. */
  get watermark(): number {
    return this.#before(this.#oldestOwed()[0]);
  }

  close(): void {
    this.#isClosed = true;
    this.#interruptions++;
    this.#batch = [];
    this.#nextRetry.clear();
    this.#backlogRest.clear();
  }

  get #mayReadBacklog(): boolean {
    return !this.#backlog.isEmpty && !this.#isPaused && !this.#backlogRest.isSet;
  }

  #dropBatch(): void {
    if (this.#batch.length > 0) this.putBack(this.#batch.splice(0).map(({ message }) => message));
  }

  #nextSource(): Source | undefined {
    const has = {
      oldest: this.#mayReadBacklog,
      newest: this.#mayReadBacklog && this.isBehind,
      outbox: this.#outboxMayBeDue,
    };
    for (const _ of SOURCES) {
      this.#lastSource = (this.#lastSource + 1) % SOURCES.length;
      const source = SOURCES[this.#lastSource] as Source;
      if (has[source]) return source;
    }
    return undefined;
  }

  async #loadBacklog(end: "oldest" | "newest"): Promise<void> {
    const { log, outbox, checkpoint } = this.parts;
    const { subscription } = this;
    if (this.#backlog.after < log.tail) return this.#dropExpired();
    const { events, ranges } = this.#backlog.read(log, subscription.name, end, this.#batchSize.value);
    this.#batchSize.noteRead(events.length);
    const admitted = await this.#admit(events);
    if (!admitted) return;
    for (const range of ranges) this.#backlog.remove(range);
    checkpoint.include(this);
    // An event that is refused at its first check leaves no attempt, or an import would leave one per subscription.
    const kept = new Set(admitted.map(({ event }) => event.seq));
    // A replay or a redelivery can name an event twice. The outbox has its count of attempts.
    const isTaken = (seq: number): boolean =>
      this.#open.has(seq) ||
      (this.#hasOutbox && outbox.has({ subscriptionId: subscription.id, kind: "event", seq }));
    const owed = events.filter(({ seq }) => kept.has(seq) && !isTaken(seq));
    const messages = owed.map((event) => firstMessage(subscription, event));
    this.#sort(messages, admitted);
  }

  async #loadOutbox(): Promise<void> {
    const { log } = this.parts;
    const { watch } = this.subscription;
    const due = this.#dueMessages();
    if (due.length === 0) return;
    // All that an ended subscription has pending is its `terminated`, which holds nothing of the host's.
    if (!watch) return this.#sort(due, []);

    const events = due.flatMap(({ kind, seq }) => (kind === "event" && log.get(seq)) || []);
    const admitted = await this.#admit(events).catch((error) => {
      this.#outboxMayBeDue = true;
      throw error;
    });
    if (admitted) this.#sort(due, admitted);
  }

  /** Makes the batch of those messages that may go, and deals with the others. */
  #sort(messages: Message[], cases: Case[]): void {
    const { log } = this.parts;
    const bySeq = new Map(cases.map((one) => [one.event.seq, one]));
    const sendable: [Message, LoggedEvent | undefined][] = [];
    const undecided: number[] = [];
    for (const message of messages) {
      const { kind, seq, isStored } = message;
      const one = bySeq.get(seq);
      const waitsFor = reasonOf(one);
      this.#open.set(messageKeyOf(message), message);
      if (kind !== "event") sendable.push([message, undefined]);
      else if (one?.verdict.answer === "yes") sendable.push([message, one.event]);
      else if (!waitsFor) this.#settleUnsent(message, one || seq <= log.tail ? "expired" : "refused");
      else if (waitsFor === "unconfirmed" || this.#news.has(seq)) this.putBack([message]);
      else if (isStored || waitsFor === "no_answer") this.#stuck.set(seq, message);
      else if (this.#open.delete(seq)) undecided.push(seq);
    }
    this.#undecided.putBack(undecided);
    this.#isDeferred = this.#news.size === 0 && cases.some((one) => reasonOf(one) === "unconfirmed");
    if (sendable.length > 0) this.#setBatch(sendable);
    else this.#batchSize.noteEmptied();
  }

  /** The outbox's next rows. If it reaches one that is not due yet, it sets the alarm for that. */
  #dueMessages(): Message[] {
    const { outbox, clock } = this.parts;
    const now = clock.now();
    const due: Message[] = [];
    for (const row of outbox.inDueOrder(this.subscription.id, { withEvents: !this.#isPaused })) {
      if (this.#open.has(messageKeyOf(row))) continue;
      if (row.dueAt > now) this.#nextRetry.set(row.dueAt - now);
      if (row.dueAt > now || due.push({ ...row, isStored: true }) === this.#batchSize.value) break;
    }
    this.#outboxMayBeDue = due.length === this.#batchSize.value;
    this.#batchSize.noteRead(due.length);
    return due;
  }

  /**
   * Puts events to the access check, or ends the subscription if its owner is gone. Returns nothing if an end, a pause
   * or a discard came while the host was being asked.
   */
  async #admit(events: LoggedEvent[]): Promise<Case[] | undefined> {
    const { feed, access, subscriptions, findCaller } = this.parts;
    const subscription = this.subscription as Subscription;
    const { watch, connectionId, liveAfter } = subscription;
    const caller = findCaller(connectionId);
    if (!caller) return void subscriptions.end([subscription], "revoked");
    if (!mayCall(caller, watch.kind.tool)) return void subscriptions.end([subscription], "tool_removed");

    const interruptions = this.#interruptions;
    const check = access.shared(Math.max(liveAfter, ...events.map(({ seq }) => seq)));
    const standing = await feed.standing(check, caller, watch.kind);
    if (standing === "left") return void subscriptions.end([subscription], "left");
    const { cases } = await feed.admit(check, caller, watch, events);
    return interruptions === this.#interruptions ? cases : undefined;
  }

  #dropExpired(): void {
    const { tail } = this.parts.log;
    const seq = this.#backlog.after + 1;
    this.#backlog.remove({ after: 0, through: tail, count: 0 });
    // One result stands for them all.
    const message: Message = {
      kind: "event",
      seq,
      messageId: null,
      body: null,
      attempts: 0,
      isStored: false,
    };
    this.#settleUnsent(message, "expired");
  }

  #settleUnsent(message: Message, outcome: "refused" | "expired"): void {
    this.#open.set(messageKeyOf(message), message);
    const at = this.parts.clock.now();
    this.settle({ subscriptionId: this.subscription.id, message, outcome, at, status: null, error: null });
  }

  #setBatch(entries: [Message, LoggedEvent | undefined][]): void {
    const { history, clock } = this.parts;
    const { watch } = this.subscription;
    // The oldest owed event may carry a cursor that passes it, since whoever has the cursor has the event.
    const [oldest, second] = this.#oldestOwed();
    let shared: string | undefined;
    const cursorFor = ({ seq }: Message): string => {
      if (seq === oldest) return history.cursorAt(this.#before(second));
      shared ??= history.cursorAt(this.#before(oldest));
      return shared;
    };
    this.#isBatchStale = expiry(clock, ANSWER_LIFE_MS);
    this.#batch = entries.map(([message, event]) => ({
      message,
      webhookId: message.messageId ?? (event?.id as string),
      json: event && watch ? jsonOf(watch.kind, event) : (message.body as string),
      cursor: watch && cursorFor(message),
      recordedAt: event?.recordedAt,
    }));
  }

  /** The two oldest events that may be owed. Infinity stands for none. */
  #oldestOwed(): [number, number] {
    const seqs = new Set([Number.POSITIVE_INFINITY]);
    for (const { after } of [this.#backlog, this.#undecided]) seqs.add(after + 1).add(after + 2);
    for (const { kind, seq } of this.#open.values()) if (kind === "event") seqs.add(seq);
    if (this.#hasOutbox)
      for (const seq of this.parts.outbox.oldestEvents(this.subscription.id)) seqs.add(seq);
    const [oldest, second = Number.POSITIVE_INFINITY] = Float64Array.from(seqs).sort();
    return [oldest as number, second];
  }

  #before(seq: number): number {
    return Math.min(seq - 1, Math.max(this.subscription.liveAfter, this.parts.checkpoint.through));
  }
}
