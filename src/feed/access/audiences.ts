// The "then" half of the access rule: who could see an event when it was recorded.
//
// An event commits with an open question for each reader of its type. A background pass puts those questions to
// the host at once, a page of events at a time, and keeps the answers at two bits per reader. A question that
// gets no answer stays open and is asked again every second. The first answer stands for good.
//
// Nobody waits for this pass. A delivery or a poll that finds its question still open has just asked the host the
// same thing for "now", and that one answer serves as both. If the host cannot give it, the cursor stays.
//
// Example: Bob polls once a day. At 9:00 a ticket is recorded that he may not see, and his answer is "no". At
// noon it is opened to him. His evening poll passes over the event, and so over the title that it had at 9:00.
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { type Cancel, type Clock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent } from "../event.ts";
import type { EventLog } from "../log.ts";
import type { Access } from "./access.ts";
import { recordedNeeds } from "./check.ts";
import type { Members } from "./members.ts";
import type { Reader, Readers } from "./readers.ts";

/** By their two bits. "late" is a yes that came too long after the event's values were read to vouch for them. */
const ANSWERS = ["open", "no", "yes", "late"] as const;
export type Answer = (typeof ANSWERS)[number];

const LATE_MS = 5 * SECOND;
const EVENTS_PER_PAGE = 500;
/** Few, so that the checks of deliveries and polls never queue behind many of these. */
const READERS_AT_ONCE = 8;
/** A question that hangs holds up the other readers' for this long. Its answer still counts when it comes. */
const PATIENCE_MS = SECOND;
const RETRY_MS = SECOND;
/** Answers are written in batches, to share one fsync. Those that a crash loses are asked for again. */
const WRITE_AFTER_MS = 100;
/** With many readers and steady events, a pass rests as long as it took, so that the host keeps half its time. */
const MIN_REST_MS = 50;

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<{ seq: number }>) =>
      db.selectFrom("audiences").select("answers").where("seq", "=", p.seq),
    ),
    open: store.prepare((db, p: Params<{ after: number; through: number }>) =>
      db
        .selectFrom("audiences")
        .select("seq")
        .where((eb) => eb("isOpen", "=", eb.lit(1)))
        .where("seq", ">", p.after)
        .where("seq", "<=", p.through)
        .orderBy("seq")
        .limit(EVENTS_PER_PAGE),
    ),
    save: store.prepare((db, p: Params<{ seq: number; answers: Buffer; isOpen: 0 | 1 }>) =>
      db.updateTable("audiences").set({ answers: p.answers, isOpen: p.isOpen }).where("seq", "=", p.seq),
    ),
  };
}

interface Parts {
  store: Store;
  log: EventLog;
  catalog: Catalog;
  readers: Readers;
  members: Members;
  access: Access;
  clock: Clock;
  logger: Logger;
}

export class Audiences {
  readonly #sql: ReturnType<typeof statements>;
  /** Every reader of an event asks for the same row. */
  readonly #stored = new LRUCache<number, Buffer>({
    max: 25_000,
    memoMethod: (seq) => this.#sql.find.get({ seq })?.answers ?? Buffer.alloc(0),
  });
  readonly #unwritten = new Map<number, { name: string; answers: Buffer }>();
  /** The readers whose questions are under way. They are not asked again meanwhile. */
  readonly #asking = new Set<string>();
  /** New events begin after the first. Older ones that are still open are gone through in a circle. */
  #askedThrough = 0;
  #retriedThrough = 0;
  #isRetryDue = true;
  #isRunning = false;
  #work: Promise<void> | undefined;
  #cancelRetry: Cancel | undefined;
  #writeTimer: NodeJS.Timeout | undefined;

  constructor(private readonly parts: Parts) {
    this.#sql = statements(parts.store);
    parts.log.onAppend(() => this.#wake());
  }

  /** What is known of whether a reader could see an event when it was recorded. */
  answer({ slot, afterSeq }: Reader, { seq }: LoggedEvent): Answer {
    return seq > afterSeq ? answerIn(this.#answersOf(seq), slot) : "no";
  }

  /** Whether a yes that is given now still vouches for an event's values. */
  isTimely({ foundAt, recordedAt }: LoggedEvent): boolean {
    return Math.abs(this.parts.clock.now() - (foundAt ?? recordedAt)) <= LATE_MS;
  }

  /** Keeps what the app's API said at recording time. The background pass never asks it, and so says "late" at best. */
  keep(reader: Reader, event: LoggedEvent, answer: "yes" | "no"): void {
    const known = this.answer(reader, event);
    if (known === "open" || known === "late") this.#note(event, reader.slot, answer);
  }

  start(): void {
    this.#isRunning = true;
    this.#askedThrough = this.parts.log.head;
    this.#wake();
  }

  /** Resolves once the events so far have been asked about, or the host has kept us waiting. */
  async settle(): Promise<void> {
    await within(PATIENCE_MS, this.#work ?? Promise.resolve());
  }

  async stop(): Promise<void> {
    this.#isRunning = false;
    this.#cancelRetry?.();
    await this.#work;
    this.#write();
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
        if (this.#askedThrough < log.head) await this.#askAboutNew();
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

  async #askAboutNew(): Promise<void> {
    const { through, isComplete } = await this.#askPage(this.#askedThrough, this.parts.log.head);
    this.#askedThrough = through;
    if (!isComplete) this.#retryLater();
  }

  async #askAgain(): Promise<void> {
    const end = this.#askedThrough;
    const wasWhole = this.#retriedThrough === 0;
    const { through, isComplete } = await this.#askPage(this.#retriedThrough, end);
    this.#retriedThrough = through < end ? through : 0;
    // While the host answers, the next page follows at once. While it does not, one page a second is tried.
    this.#isRetryDue = isComplete && through < end;
    if (!isComplete || (!wasWhole && through === end)) this.#retryLater();
  }

  #retryLater(): void {
    if (!this.#isRunning) return;
    this.#cancelRetry ??= this.parts.clock.after(RETRY_MS, () => {
      this.#cancelRetry = undefined;
      this.#isRetryDue = true;
      this.#wake();
    });
  }

  /** Asks the open questions of one page of events. Says where the page ended, and whether all were answered. */
  async #askPage(after: number, end: number): Promise<{ through: number; isComplete: boolean }> {
    const { log, catalog, readers } = this.parts;
    const seqs = this.#sql.open.all({ after, through: end }).map(({ seq }) => seq);
    const byName = new Map<string, LoggedEvent[]>();
    for (const seq of seqs) {
      const event = log.get(seq);
      // Only the scope is needed, and a page of payloads can be large.
      if (event) byName.set(event.name, [...(byName.get(event.name) ?? []), { ...event, data: {} }]);
    }

    let isComplete = true;
    for (const [name, events] of byName) {
      const kind = catalog.events.get(name);
      // An event type that is out of the config has its questions asked when it is back.
      if (!kind) continue;
      const all = readers.ofEvent(name);
      for (const event of events) this.#unwrittenOf(event);
      for (let start = 0; start < all.length && this.#isRunning; start += READERS_AT_ONCE) {
        if (start > 0) await nextTurn();
        const batch = all
          .slice(start, start + READERS_AT_ONCE)
          .map((reader) => this.#ask(kind, reader, events));
        const answered = await within(PATIENCE_MS, Promise.all(batch));
        isComplete &&= answered?.every(Boolean) ?? false;
      }
    }
    return { through: seqs.length === EVENTS_PER_PAGE ? (seqs.at(-1) as number) : end, isComplete };
  }

  /** Asks one reader's open questions, and returns whether none is left. */
  async #ask(kind: EventKind, reader: Reader, events: LoggedEvent[]): Promise<boolean> {
    const { access, members, catalog } = this.parts;
    const { subject, slot } = reader;
    const open = events.filter((event) => this.answer(reader, event) === "open");
    const key = `${kind.name} ${slot}`;
    if (open.length === 0) return true;
    if (this.#asking.has(key)) return false;
    this.#asking.add(key);
    try {
      const check = access.shared((open.at(-1) as LoggedEvent).seq);
      const isOffered =
        (await members.confirm(reader, check)) &&
        (await check.isOffered(subject, catalog.tools.get(kind.tool))) &&
        (await check.isOffered(subject, kind));
      const held = new Set(
        isOffered ? await check.keepHeld(subject, open, (event) => recordedNeeds(kind, event)) : [],
      );
      for (const event of open.filter((one) => this.answer(reader, one) === "open")) {
        const isVouchedFor = this.isTimely(event) && !kind.confirmedBy;
        this.#note(event, slot, !held.has(event) ? "no" : isVouchedFor ? "yes" : "late");
      }
      return true;
    } catch {
      return false;
    } finally {
      this.#asking.delete(key);
    }
  }

  #answersOf(seq: number): Buffer {
    return this.#unwritten.get(seq)?.answers ?? this.#stored.memo(seq);
  }

  #unwrittenOf({ seq, name }: LoggedEvent): { answers: Buffer } {
    const entry = this.#unwritten.get(seq) ?? { name, answers: this.#answersOf(seq) };
    this.#unwritten.set(seq, entry);
    if (this.#isRunning) this.#writeTimer ??= setTimeout(() => this.#write(), WRITE_AFTER_MS);
    return entry;
  }

  #note(event: LoggedEvent, slot: number, answer: Answer): void {
    const entry = this.#unwrittenOf(event);
    const byte = slot >> 2;
    if (entry.answers.length <= byte) entry.answers = Buffer.concat([entry.answers], byte + 1);
    const shift = 2 * (slot % 4);
    entry.answers[byte] = ((entry.answers[byte] ?? 0) & ~(3 << shift)) | (ANSWERS.indexOf(answer) << shift);
  }

  #write(): void {
    const { store, readers, logger } = this.parts;
    clearTimeout(this.#writeTimer);
    this.#writeTimer = undefined;
    if (this.#unwritten.size === 0) return;
    const names = new Set(Array.from(this.#unwritten.values(), ({ name }) => name));
    try {
      const readersOf = new Map(Array.from(names, (name) => [name, readers.ofEvent(name)]));
      store.transaction(() => {
        for (const [seq, { name, answers }] of this.#unwritten) {
          const isOpen = readersOf
            .get(name)
            ?.some(({ slot, afterSeq }) => seq > afterSeq && answerIn(answers, slot) === "open");
          this.#sql.save.run({ seq, answers, isOpen: isOpen ? 1 : 0 });
        }
      });
      for (const seq of this.#unwritten.keys()) this.#stored.delete(seq);
      this.#unwritten.clear();
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot store who may see new events; trying again");
      if (this.#isRunning) this.#writeTimer = setTimeout(() => this.#write(), RETRY_MS);
    }
  }
}

function answerIn(answers: Buffer, slot: number): Answer {
  return ANSWERS[((answers[slot >> 2] ?? 0) >> (2 * (slot % 4))) & 3] as Answer;
}
