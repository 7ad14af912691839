// Settles who could see an event when it was recorded, for every remembered reader, in every mode.
//
// An event commits with an open question for each reader of its type. This pass puts those to the host's scopes at
// once, a page of events at a time. Where the app decides, each yes goes on to `app-questions.ts`. A question that
// gets no answer is asked again every second. A reader who cannot wait for the pass has their own asked first.
//
// Example: Bob polls once a day. At 9:00 a ticket is recorded that he may not see, and his verdict is no. At
// noon it is opened to him. His evening poll passes over the event, and so over the title that it had at 9:00.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type Cancel, type Clock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { goesTo, type LoggedEvent } from "../event.ts";
import type { EventLog } from "../log.ts";
import { ifUnanswered } from "../refusal.ts";
import { isTimely } from "../values.ts";
import type { Access } from "./access.ts";
import type { AppQuestions } from "./app-questions.ts";
import { type AccessCheck, recordedNeeds } from "./check.ts";
import type { Members } from "./members.ts";
import type { Reader, Readers } from "./readers.ts";
import type { Verdict, Verdicts } from "./verdicts.ts";

const EVENTS_PER_PAGE = 500;
/** Few, so that the checks of deliveries and polls never queue behind many of these. */
const READERS_AT_ONCE = 8;
/** A question that hangs holds up the other readers' for this long. Its answer still counts when it comes. */
const PATIENCE_MS = SECOND;
/** With many readers and steady events, a pass rests as long as it took, so that the host keeps half its time. */
const MIN_REST_MS = 50;

const YES: Verdict = { answer: "yes" };
const LATE: Verdict = { answer: "yes", isLate: true };
const ANOTHERS: Verdict = { answer: "no", reason: "to" };
const OUT_OF_SCOPE: Verdict = { answer: "no", reason: "scope" };
const FILTERED: Verdict = { answer: "skipped", reason: "filtered" };
const FOR_THE_APP: Verdict = { answer: "open", reason: "app_unasked" };

interface Parts {
  log: EventLog;
  catalog: Catalog;
  readers: Readers;
  members: Members;
  access: Access;
  verdicts: Verdicts;
  appQuestions: AppQuestions | undefined;
  clock: Clock;
  logger: Logger;
}

export class Questions {
  /** The readers whose questions are under way. The pass does not ask them again meanwhile. */
  readonly #asking = new Set<string>();
  /** New events begin after the first. Older ones that are still open are gone through in a circle. */
  #askedThrough = 0;
  #retriedThrough = 0;
  #isRetryDue = true;
  #hasMissedAny = false;
  /** The first round after a start also finds the questions that were left with the app. */
  #isFirstRound = true;
  #isRunning = false;
  #work: Promise<void> | undefined;
  #cancelRetry: Cancel | undefined;

  constructor(private readonly parts: Parts) {
    parts.log.onAppend(() => this.#wake());
  }

  start(): void {
    this.#isRunning = true;
    this.#askedThrough = this.parts.log.head;
    this.#wake();
  }

  /** Asks one reader's questions about these events without waiting for the pass. Throws HostUnavailable. */
  async askFirst(check: AccessCheck, kind: EventKind, reader: Reader, events: LoggedEvent[]): Promise<void> {
    if (!events.some((event) => this.#isUnasked(kind, reader, event))) return;
    // The app is asked about an event's actor before the others, so the pass keeps its order.
    if (kind.confirmedBy) await within(PATIENCE_MS, this.#work ?? Promise.resolve());
    await this.#askScopes(check, kind, reader, events);
  }

  /** Resolves once the events so far have been asked about, or the host or the app has kept us waiting. */
  async settle(): Promise<void> {
    await within(
      PATIENCE_MS,
      Promise.resolve(this.#work).then(() => this.parts.appQuestions?.asked()),
    );
  }

  async stop(): Promise<void> {
    this.#isRunning = false;
    this.#cancelRetry?.();
    this.parts.appQuestions?.stop();
    await this.#work;
    this.parts.verdicts.close();
  }

  #wake(): void {
    if (this.#isRunning) this.#work ??= this.#run();
  }

  async #run(): Promise<void> {
    const { log, logger } = this.parts;
    // Lets `#work` be set first, and the commit's deliveries begin.
    await null;
    try {
      while (this.#isRunning && (this.#askedThrough < log.head || this.#isRetryDue)) {
        const began = performance.now();
        if (this.#askedThrough < log.head)
          this.#askedThrough = (await this.#askPage(this.#askedThrough, log.head)).through;
        if (this.#isRetryDue) await this.#askAgain();
        const tookMs = performance.now() - began;
        if (tookMs > MIN_REST_MS && this.#askedThrough < log.head) await sleep(Math.min(tookMs, PATIENCE_MS));
      }
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot ask who may see new events; trying again");
      this.#retryLater();
    }
    this.#work = undefined;
  }

  async #askAgain(): Promise<void> {
    const end = this.#askedThrough;
    if (this.#retriedThrough === 0) this.#hasMissedAny = false;
    const { through, isComplete } = await this.#askPage(this.#retriedThrough, end);
    this.#retriedThrough = through < end ? through : 0;
    this.#isFirstRound &&= through < end;
    // While the host answers, the next page follows at once. While it does not, one page a second is tried.
    this.#isRetryDue = isComplete && through < end;
    if (this.#hasMissedAny) this.#retryLater();
  }

  #retryLater(): void {
    this.#hasMissedAny = true;
    if (!this.#isRunning) return;
    this.#cancelRetry ??= this.parts.clock.after(SECOND, () => {
      this.#cancelRetry = undefined;
      this.#isRetryDue = true;
      this.#wake();
    });
  }

  /** Asks the open questions of one page of events. Says where the page ended, and whether all were answered. */
  async #askPage(after: number, end: number): Promise<{ through: number; isComplete: boolean }> {
    const { log, catalog, readers, verdicts } = this.parts;
    const seqs = verdicts.openEvents({ after, through: end, limit: EVENTS_PER_PAGE });
    const page = log.page({ after: (seqs[0] ?? end + 1) - 1, through: end, limit: EVENTS_PER_PAGE });
    let isComplete = true;
    // An event type that is out of the config has its questions asked when it is back.
    const all = page.events.filter(({ seq }) => seqs.includes(seq));
    for (const kind of catalog.events.values()) {
      const events = all.filter(({ name }) => name === kind.name);
      if (events.length === 0) continue;
      for (const event of events) verdicts.review(event);
      const actors = new Set(events.map(({ actor }) => actor));
      const waiting = readers
        .ofEvent(kind.name)
        .sort((a, b) => +actors.has(b.subject) - +actors.has(a.subject));
      while (waiting.length > 0 && this.#isRunning) {
        const batch = waiting.splice(0, READERS_AT_ONCE).map((reader) => this.#ask(kind, reader, events));
        const answered = await within(PATIENCE_MS, Promise.all(batch));
        isComplete &&= answered?.every(Boolean) ?? false;
        if (waiting.length > 0) await nextTurn();
      }
    }
    if (!isComplete) this.#retryLater();
    return { through: page.through, isComplete };
  }

  /** Asks one reader's questions, and returns whether the host has answered them all. */
  async #ask(kind: EventKind, reader: Reader, events: LoggedEvent[]): Promise<boolean> {
    const { access, verdicts, appQuestions } = this.parts;
    for (const event of this.#isFirstRound ? events : []) {
      const isWithApp =
        verdicts.of(reader, event.seq).answer === "open" && !this.#isUnasked(kind, reader, event);
      if (isWithApp) appQuestions?.add(reader.subject, event.seq);
    }
    const key = `${kind.name} ${reader.slot}`;
    if (this.#asking.has(key)) return false;
    this.#asking.add(key);
    return this.#askScopes(access.shared((events.at(-1) as LoggedEvent).seq), kind, reader, events)
      .then(() => true, ifUnanswered(false))
      .finally(() => this.#asking.delete(key));
  }

  async #askScopes(
    check: AccessCheck,
    kind: EventKind,
    reader: Reader,
    events: LoggedEvent[],
  ): Promise<void> {
    const { members, readers, catalog, verdicts, appQuestions, clock } = this.parts;
    const { subject } = reader;
    for (const event of events) if (!goesTo(kind, subject, event)) verdicts.record(reader, event, ANOTHERS);
    const open = events.filter((event) => this.#isUnasked(kind, reader, event));
    if (open.length === 0) return;
    const isMember = await members.confirm(reader, check);
    const isOffered =
      isMember &&
      (await check.isOffered(subject, catalog.tools.get(kind.tool))) &&
      (await check.isOffered(subject, kind));
    const held = new Set(
      isOffered ? await check.keepHeld(subject, open, (event) => recordedNeeds(kind, event)) : [],
    );
    const no: Verdict = isOffered
      ? OUT_OF_SCOPE
      : { answer: "no", reason: isMember ? "not_offered" : "left" };
    const isWanted = kind.confirmedBy && readers.interestOf(reader, kind);

    for (const event of open.filter((one) => this.#isUnasked(kind, reader, one))) {
      if (!held.has(event)) verdicts.record(reader, event, no);
      else if (!isWanted) verdicts.record(reader, event, isTimely(event, clock) ? YES : LATE);
      else if (!isWanted(event)) verdicts.record(reader, event, FILTERED);
      else {
        verdicts.record(reader, event, FOR_THE_APP);
        appQuestions?.add(subject, event.seq);
      }
    }
  }

  #isUnasked(kind: EventKind, reader: Reader, { seq }: LoggedEvent): boolean {
    const verdict = this.parts.verdicts.of(reader, seq);
    return verdict.answer === "open" && (verdict.reason === "unasked" || !kind.confirmedBy);
  }
}
