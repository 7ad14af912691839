// One reader's questions about one event type. They go to the scopes a page at a time, and then one by one to the app,
// if that decides. Nobody waits for the app here: they are told when there is news, and look again.
import { setImmediate as nextTurn } from "node:timers/promises";
import { type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Timers } from "../../runtime/timers.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { goesTo, type LoggedEvent } from "../event.ts";
import type { EventLog } from "../log.ts";
import type { Pauses } from "../pauses.ts";
import { HostUnavailable, ifUnanswered } from "../refusal.ts";
import { isTimely } from "../values.ts";
import type { Access } from "./access.ts";
import { type AppDecider, isNew } from "./app-decider.ts";
import { type AccessCheck, recordedNeeds } from "./check.ts";
import type { Members } from "./members.ts";
import type { Reader, Readers } from "./readers.ts";
import { type Open, UNCONFIRMED, type Verdict, type Verdicts, YES, type Yes } from "./verdicts.ts";

const EVENTS_PER_PAGE = 500;
const FOR_THE_APP: Verdict = { answer: "open", reason: "app_unasked" };
const CONFIRMING: Verdict = { answer: "open", reason: "confirming" };
const LATE: Verdict = { answer: "yes", isLate: true };
const OUT_OF_SCOPE: Verdict = { answer: "no", reason: "scope" };

export interface LineParts {
  log: EventLog;
  pauses: Pauses;
  catalog: Catalog;
  readers: Readers;
  members: Members;
  access: Access;
  verdicts: Verdicts;
  decider: AppDecider;
  /** How many requests the app takes at once. */
  atOnce: number;
  /** Told of each of the app's answers. `seq` is the event that is settled or that the app fails on, or else 0. */
  onNews(subject: string, seq: number): void;
  timers: Timers;
  clock: MonotonicClock;
  logger: Logger;
}

/** Waits a second. The host's and the app's failures are logged where they happen, and our own are here. */
export function restAfter(error: unknown, { timers, logger }: LineParts): Promise<void> {
  if (!(error instanceof HostUnavailable) && !timers.isStopped)
    logger.error({ error: messageOf(error) }, "cannot ask who may see an event; trying again");
  return timers.pause(SECOND);
}

export class Line {
  /** The scopes have answered for every event up to this one. */
  askedThrough = 0;
  #isCatchingUp = false;
  /** The events that the app has yet to be asked about, and those who take them in turn. */
  readonly #queue: number[] = [];
  readonly #workers = new Set<Promise<void>>();
  #takesNewest = false;
  /** For each question that is with the app: when its first request is over. */
  readonly #begun = new Map<number, Promise<void>>();
  #confirming = 0;
  /** Set while the app cannot be asked as this person. Nothing waits for their questions then. */
  #isBlocked = false;
  #news: Promise<true> | undefined;
  tellNews = (): void => {};

  constructor(
    private readonly parts: LineParts,
    private readonly kind: EventKind,
    public reader: Reader,
    private readonly lineOf: (other: Reader) => Line,
  ) {}

  /** Resolves at the app's next answer. */
  news(): Promise<true> {
    this.#news ??= new Promise((resolve) => {
      this.tellNews = () => resolve(true);
    });
    return this.#news;
  }

  /** Asks about the next page of events, unless one is under way. Returns whether more are left. */
  async catchUp(after: number): Promise<boolean> {
    const { log, access, verdicts } = this.parts;
    if (this.#isCatchingUp) return false;
    this.askedThrough = Math.max(this.askedThrough, this.reader.afterSeq, after);
    const page = log.page({ name: this.kind.name, after: this.askedThrough, limit: EVENTS_PER_PAGE });
    this.#isCatchingUp = true;
    await this.askScopes(access.shared(page.through), page.events).finally(() => {
      this.#isCatchingUp = false;
    });
    for (const { seq } of page.events)
      if (verdicts.of(this.reader, seq).answer === "open") this.#enqueue(seq);
    this.askedThrough = page.through;
    return page.through < log.head;
  }

  /** Puts to the scopes those of `events` that they have yet to answer for. Throws HostUnavailable. */
  async askScopes(check: AccessCheck, events: LoggedEvent[]): Promise<void> {
    const { members, readers, catalog, verdicts, clock } = this.parts;
    const { kind, reader } = this;
    const { subject } = reader;
    const isUnasked = ({ seq }: LoggedEvent): boolean => {
      const verdict = verdicts.of(reader, seq);
      return verdict.answer === "open" && (verdict.reason === "unasked" || !kind.confirmedBy);
    };
    for (const event of events)
      if (!goesTo(kind, subject, event)) verdicts.record(reader, event, { answer: "no", reason: "to" });
    const open = events.filter(isUnasked);
    if (open.length === 0) return;

    const isMember = await members.confirm(reader, check);
    const isOffered = isMember && (await check.isOffered(subject, catalog.tools.get(kind.tool), kind));
    const needsOf = (event: LoggedEvent) => recordedNeeds(kind, event);
    const held = new Set(isOffered ? await check.keepHeld(subject, open, needsOf) : []);
    const isWanted = kind.confirmedBy && readers.interestOf(reader, kind);
    const verdictOn = (event: LoggedEvent): Verdict => {
      if (!isOffered) return { answer: "no", reason: isMember ? "not_offered" : "left" };
      if (!held.has(event)) return OUT_OF_SCOPE;
      if (!isWanted) return isTimely(event, clock) ? YES : LATE;
      return isWanted(event) ? FOR_THE_APP : { answer: "skipped", reason: "filtered" };
    };
    for (const event of open.filter(isUnasked)) verdicts.record(reader, event, verdictOn(event));
  }

  /** Resolves once the app has had a first request for each question so far. */
  asked(): Promise<unknown> {
    return Promise.all(this.#isBlocked ? [] : this.#workers);
  }

  /** Begins to confirm a yes, unless enough are under way: yeses that wait unread only go stale. */
  confirm(event: LoggedEvent): Verdict {
    const { verdicts, atOnce } = this.parts;
    const { reader } = this;
    const { seq } = event;
    if (verdicts.now(reader, seq) !== UNCONFIRMED) return CONFIRMING;
    if (this.#confirming >= atOnce) return UNCONFIRMED;
    this.#confirming++;
    verdicts.noteNow(reader, seq, CONFIRMING);
    const note = (verdict: Verdict): void => {
      const isUnderWay = verdict.answer === "open" && verdict.reason !== "no_answer";
      verdicts.noteNow(reader, seq, isUnderWay ? CONFIRMING : verdict);
    };
    const forget = (): void => verdicts.noteNow(reader, seq, UNCONFIRMED);
    void this.#putToApp(event, note, forget, verdicts.of(reader, seq) as Yes).then(() => {
      this.#confirming--;
      this.#tell(0);
    });
    return CONFIRMING;
  }

  /** One that is given back returns to the end that it was taken from. */
  #enqueue(seq: number): void {
    if (seq < (this.#queue[this.#queue.length >> 1] ?? 0)) this.#queue.unshift(seq);
    else this.#queue.push(seq);
    if (this.#workers.size >= this.parts.atOnce) return;
    const worker: Promise<void> = nextTurn().then(async () => {
      while (this.#queue.length > 0 && !this.parts.timers.isStopped) await this.#takeTurn();
      this.#workers.delete(worker);
    });
    this.#workers.add(worker);
  }

  /** Oldest first. Behind an import, the newest takes every other turn. */
  async #takeTurn(): Promise<void> {
    const seq = (this.#takesNewest ? this.#queue.pop() : this.#queue.shift()) as number;
    try {
      const timeOf = (one = seq): number => this.parts.log.timeOf(one) ?? 0;
      this.#takesNewest = !this.#takesNewest && timeOf(this.#queue.at(-1)) - timeOf(seq) > SECOND;
      await this.#askApp(seq);
    } catch (error) {
      await restAfter(error, this.parts);
      this.#enqueue(seq);
    }
  }

  /** Begins a question, unless it has begun or is settled. Resolves when its first request is over. */
  async #askApp(seq: number): Promise<void> {
    const { log, pauses, verdicts } = this.parts;
    const { kind, reader } = this;
    const event = log.get(seq);
    if (!event) return this.#tell(seq);
    await within(SECOND, this.#askActor(event));
    if (seq <= (pauses.lastDiscard(kind.name)?.throughSeq ?? 0))
      verdicts.record(reader, event, { answer: "skipped", reason: "discarded" });
    if (verdicts.of(reader, seq).answer !== "open" || this.#begun.has(seq)) return this.#begun.get(seq);
    const note = (verdict: Verdict): void => {
      verdicts.record(reader, event, verdict);
      if (verdict.answer === "yes") verdicts.noteNow(reader, seq, verdict);
      if (verdict.answer !== "open") this.#begun.delete(seq);
    };
    const putBack = (): void => {
      this.#begun.delete(seq);
      this.#enqueue(seq);
    };
    this.#begun.set(seq, this.#putToApp(event, note, putBack));
    return this.#begun.get(seq);
  }

  /**
   * Notes each step of a question, and resolves when its first request is over. While the app cannot be asked as this
   * person, the question keeps its place for a second, and is then given back.
   */
  #putToApp(
    event: LoggedEvent,
    note: (verdict: Verdict) => void,
    giveBack: () => void,
    earlier?: Yes,
  ): Promise<void> {
    const { kind, reader } = this;
    return new Promise((onAsked) => {
      const onStep = (verdict: Verdict): void => {
        this.#isBlocked = false;
        note(verdict);
        this.#tell(verdict.answer === "open" && verdict.reason !== "no_answer" ? 0 : event.seq);
        onAsked();
      };
      const onOpen = (reason: Open["reason"]): void => onStep({ answer: "open", reason });
      const onFailure = async (error: unknown): Promise<void> => {
        this.#isBlocked = true;
        this.#tell(0);
        await restAfter(error, this.parts);
        giveBack();
        this.#tell(event.seq);
        onAsked();
      };
      this.parts.decider.decide({ kind, reader, event, earlier, onOpen }).then(onStep).catch(onFailure);
    });
  }

  /** The actor's yes shows that the app has a new item, and spares the others a second asking. */
  async #askActor(event: LoggedEvent): Promise<void> {
    const { readers, access, clock } = this.parts;
    const { name, actor: subject, seq } = event;
    if (subject === null || subject === this.reader.subject || !isNew(event, clock)) return;
    const actor = readers.find({ name, subject });
    const line = actor && this.lineOf(actor);
    if (!line || line.#isBlocked) return;
    await line.askScopes(access.shared(seq), [event]).then(() => line.#askApp(seq), ifUnanswered(undefined));
  }

  #tell(seq: number): void {
    if (this.parts.timers.isStopped) return;
    this.tellNews();
    this.#news = undefined;
    this.parts.onNews(this.reader.subject, seq);
  }
}
