// Keeps the app's questions moving. Each person has a line of events to be asked about, and people take turns at the
// app, so a slow or limited one holds up nobody else. Each verdict is recorded as it comes.
//
// A yes is confirmed before it leaves, by the same decider, unless it is less than half a second old. Nobody waits
// for that: they are told when there is something new to know of an event, and look again.
import { setImmediate as nextTurn } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { expiry, HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Timers } from "../../runtime/timers.ts";
import type { Login } from "../../source/api/contract.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { LoggedEvent } from "../event.ts";
import type { EventLog } from "../log.ts";
import type { Logins, TokenUses } from "../logins.ts";
import type { Pauses } from "../pauses.ts";
import { HostUnavailable, NotLinked, notAMember, Refusal } from "../refusal.ts";
import { type Access, ANSWER_LIFE_MS } from "./access.ts";
import { type AppDecider, LAG_MS } from "./app-decider.ts";
import type { Member } from "./check.ts";
import type { FoldedRows } from "./folded.ts";
import type { Members } from "./members.ts";
import type { Reader, Readers } from "./readers.ts";
import type { Open, Verdict, Verdicts, Yes } from "./verdicts.ts";

/** One person's questions. Those in `seqs` from `next` on have yet to begin. */
class Line {
  seqs: number[] = [];
  next = 0;
  takesNewest = false;
  readonly workers = new Set<Promise<void>>();
  /** For each question that has begun: when its first request is over. */
  readonly begun = new Map<number, Promise<void>>();
  /** How many confirmations wait for their first request. */
  confirming = 0;
  /** Set while the app cannot be asked as this person. */
  blocked: { over: Promise<void>; tryNow?: () => void } | undefined;
  news: Promise<void> | undefined;
  tellNews: (() => void) | undefined;
}

/** Told of each answer for a person. `seq` is the event that is settled or that the app fails on, or else 0. */
type Listener = (subject: string, seq: number) => void;

interface Parts {
  log: EventLog;
  pauses: Pauses;
  catalog: Catalog;
  readers: Readers;
  members: Members;
  access: Access;
  logins: Logins;
  tokenUses: TokenUses;
  timers: Timers;
  verdicts: Verdicts;
  foldedRows: FoldedRows;
  decider: AppDecider;
  /** How many requests the app takes at once. */
  concurrency: number;
  clock: MonotonicClock;
  logger: Logger;
}

export class AppQuestions {
  readonly #lines = new LRUCache<string, Line>({
    maxSize: 100_000,
    sizeCalculation: () => 1,
    memoMethod: () => new Line(),
  });
  /** What the app says of a person and an event at present. */
  readonly #present = new LRUCache<
    string,
    { verdict: Verdict; isStale(moreMs: number): boolean; isUnread?: boolean }
  >({
    max: 10_000,
  });
  readonly #listeners: Listener[] = [];
  readonly #warnings: RateLimit;

  constructor(private readonly parts: Parts) {
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / HOUR }, parts.clock);
  }

  onNews(listener: Listener): void {
    this.#listeners.push(listener);
  }

  /** Resolves at the next news for one person. */
  news(subject: string): Promise<void> {
    const line = this.#lines.memo(subject);
    line.news ??= new Promise((resolve) => {
      line.tellNews = resolve;
    });
    return line.news;
  }

  add(subject: string, seq: number): void {
    const line = this.#lines.memo(subject);
    line.seqs.push(seq);
    if (line.workers.size >= this.parts.concurrency) return;
    const worker: Promise<void> = nextTurn().then(async () => {
      for (let next = this.#take(line); next !== undefined; next = this.#take(line)) {
        try {
          await this.#begin(subject, next);
        } catch (error) {
          this.#retry(subject, next, error);
        }
      }
      line.workers.delete(worker);
    });
    line.workers.add(worker);
  }

  /** Resolves once each question so far has had a first request, but for those that cannot. */
  async asked(): Promise<void> {
    await Promise.all(
      [...this.#lines.values()].flatMap(({ blocked, workers }) => (blocked ? [] : [...workers])),
    );
  }

  /** Something waits for a person's open questions. `isBehindRefusals` has their `whoami` made now. */
  hurry(subject: string, { isBehindRefusals }: { isBehindRefusals: boolean }): void {
    this.#lines.get(subject)?.blocked?.tryNow?.();
    if (isBehindRefusals) this.parts.tokenUses.hurry(subject);
  }

  /** The app's verdict of a moment ago, or an open one while it is being asked again. */
  present(subject: string, seq: number, moreMs = 0): Verdict | undefined {
    const present = this.#present.get(`${seq} ${subject}`);
    if (!present || present.isStale(moreMs)) return undefined;
    // A no is kept until it has been read, since whoever asked may be slow to come back for it.
    if (present.isUnread)
      Object.assign(present, { isUnread: false, isStale: expiry(this.parts.clock, ANSWER_LIFE_MS) });
    return present.verdict;
  }

  /** Begins to confirm a yes. False if the person has enough under way: yeses that wait unread only go stale. */
  confirm(subject: string, member: Member, kind: EventKind, event: LoggedEvent, then: Yes): boolean {
    const { decider, logins, concurrency } = this.parts;
    const line = this.#lines.memo(subject);
    if (this.present(subject, event.seq)) return true;
    if (line.confirming >= concurrency) return false;
    let isCounted = true;
    line.confirming++;
    this.#keep(subject, event.seq, { answer: "open", reason: "app_unasked" });
    const keep = (verdict: Verdict | undefined): void => {
      if (isCounted) line.confirming--;
      isCounted = false;
      this.#keep(subject, event.seq, verdict);
      this.#tell(subject, event.seq, verdict);
    };
    this.#firstNotRefused(event, then.foldedId, (row) =>
      decider.decide({
        kind,
        event: row,
        rank: "soon",
        isUrgent: true,
        shownThen: (row.foldedId === then.foldedId && then.shown) || [],
        login: () => logins.loginOf(subject, member),
        onOpen: (reason) => keep({ answer: "open", reason: reason === "no_answer" ? reason : "app_unasked" }),
      }),
    ).then(keep, async (error) => {
      keep({ answer: "open", reason: "no_answer" });
      await this.#rest(error);
      keep(undefined);
    });
    return true;
  }

  stop(): void {
    this.parts.timers.stop();
    for (const line of this.#lines.values()) line.tellNews?.();
  }

  /** Oldest first. Behind an import, the newest takes every other turn. */
  #take(line: Line): number | undefined {
    const { log } = this.parts;
    const [oldest, newest] = [line.seqs[line.next], line.seqs.at(-1)];
    if (oldest === undefined || newest === undefined || this.parts.timers.isStopped) {
      Object.assign(line, { seqs: [], next: 0 });
      return undefined;
    }
    line.takesNewest = !line.takesNewest && (log.timeOf(newest) ?? 0) - (log.timeOf(oldest) ?? 0) > SECOND;
    return line.takesNewest ? line.seqs.pop() : line.seqs[line.next++];
  }

  /** Begins a question, unless it has begun or is not the app's. Resolves when its first request is over. */
  #begin(subject: string, seq: number): Promise<void> | undefined {
    const { log, pauses, readers, verdicts } = this.parts;
    const { begun } = this.#lines.memo(subject);
    const event = log.get(seq);
    const reader = event && readers.find({ name: event.name, subject });
    if (!reader) return void this.#tell(subject, seq, undefined);
    const verdict = verdicts.of(reader, seq);
    if (seq <= (pauses.lastDiscard(event.name)?.throughSeq ?? 0))
      return void verdicts.record(reader, event, { answer: "skipped", reason: "discarded" });
    if (verdict.answer !== "open" || verdict.reason === "unasked" || begun.has(seq)) return begun.get(seq);
    const asked = new Promise<void>((onAsked) => {
      void this.#settle(reader, event, onAsked)
        .catch((error) => this.#retry(subject, seq, error))
        .then(() => begun.delete(seq) && onAsked());
    });
    begun.set(seq, asked);
    return asked;
  }

  async #settle(reader: Reader, event: LoggedEvent, onAsked: () => void): Promise<void> {
    const { catalog, verdicts, decider, clock } = this.parts;
    const { subject } = reader;
    const { seq, actor } = event;
    const kind = catalog.events.get(event.name) as EventKind;
    const isNew = Math.abs(clock.now() - event.recordedAt) < LAG_MS;
    const record = (verdict: Verdict): void => {
      if (this.parts.timers.isStopped) return;
      verdicts.record(reader, event, verdict);
      if (verdict.answer === "yes") this.#keep(subject, seq, verdict);
      this.#tell(subject, seq, verdict);
    };
    const decide = (row: LoggedEvent): Promise<Verdict> =>
      decider.decide({
        kind,
        event: row,
        rank: isNew && actor === subject ? "soon" : "background",
        isUrgent: kind.coalesce !== undefined,
        wasRefused: row === event && (verdicts.of(reader, seq) as Open).reason === "refused",
        login: () => this.#loginOf(reader),
        onOpen(reason) {
          record({ answer: "open", reason });
          onAsked();
        },
      });
    const decidePatiently = async (row: LoggedEvent): Promise<Verdict> => {
      for (let failures = 0; ; failures++) {
        const outcome = await decide(row).catch((error: Error) => error);
        if (!(outcome instanceof Error)) return outcome;
        if (outcome instanceof Refusal) return { answer: "no", reason: "left" };
        if (outcome instanceof NotLinked) record({ answer: "open", reason: "app_unasked" });
        // It fails although the login works, and must not hold up the person's other events.
        if (failures > 0) onAsked();
        await this.#untilUnblocked(reader, seq, outcome);
      }
    };

    // The actor's yes shows that the app has the item, and spares the others a second asking.
    if (
      isNew &&
      actor !== null &&
      actor !== subject &&
      this.#lines.has(actor) &&
      !this.#lines.get(actor)?.blocked
    )
      await within(SECOND, Promise.resolve(this.#begin(actor, seq)));
    record(await this.#firstNotRefused(event, undefined, decidePatiently));
  }

  /** A coalesced event stands for several rows. The latest that the person is not refused is theirs. */
  async #firstNotRefused(
    event: LoggedEvent,
    fromFoldedId: number | undefined,
    decide: (row: LoggedEvent) => Promise<Verdict>,
  ): Promise<Verdict> {
    let verdict: Verdict = fromFoldedId ? { answer: "no", reason: "app" } : await decide(event);
    for (const page of this.parts.foldedRows.alternatives(event, fromFoldedId)) {
      for (const row of page) if (verdict.answer === "no") verdict = await decide(row);
      if (verdict.answer !== "no") break;
    }
    return verdict;
  }

  async #loginOf(reader: Reader): Promise<Login> {
    const { members, access, logins, log } = this.parts;
    const member = await members.confirm(reader, access.shared(log.head));
    if (!member) throw notAMember();
    return logins.loginOf(reader.subject, member);
  }

  /** All of a person's questions wait together, and one of them tries the login every second. */
  #untilUnblocked(reader: Reader, seq: number, cause: unknown): Promise<void> {
    const { subject } = reader;
    const line = this.#lines.memo(subject);
    if (line.blocked) return line.blocked.over;
    const retry = async (): Promise<void> => {
      for (let error = cause; error && !(error instanceof Refusal); ) {
        if (error instanceof NotLinked && this.#warnings.take(subject))
          this.parts.logger.warn({ subject, error: error.cause }, "a person's events wait for their token");
        await new Promise<void>((tryNow) => {
          // Only a new link is worth trying at once. A reader who cut every rest short would leave the host none.
          if (line.blocked) line.blocked.tryNow = error instanceof NotLinked ? tryNow : undefined;
          this.#rest(error).then(tryNow);
        });
        error = await this.#loginOf(reader).then(
          () => undefined,
          (next) => next,
        );
      }
      line.blocked = undefined;
    };
    line.blocked = { over: Promise.resolve().then(retry) };
    this.#tell(subject, seq, { answer: "open", reason: "app_unasked" });
    return line.blocked.over;
  }

  /** After a failure of our own, such as a store that cannot be read. */
  #retry(subject: string, seq: number, error: unknown): void {
    void this.#rest(error).then(() => this.add(subject, seq));
  }

  #rest(error: unknown): Promise<void> {
    if (!(error instanceof HostUnavailable) && !this.parts.timers.isStopped)
      this.parts.logger.error(
        { error: messageOf(error) },
        "cannot ask the app who may see an event; trying again",
      );
    return this.parts.timers.pause(SECOND);
  }

  #keep(subject: string, seq: number, verdict: Verdict | undefined): void {
    const lifeMs = { yes: ANSWER_LIFE_MS, no: 5 * MINUTE, skipped: HOUR, open: 2 * HOUR };
    this.#present.set(
      `${seq} ${subject}`,
      verdict && {
        verdict,
        isStale: expiry(this.parts.clock, lifeMs[verdict.answer]),
        isUnread: verdict.answer === "no",
      },
    );
  }

  #tell(subject: string, seq: number, verdict: Verdict | undefined): void {
    if (this.parts.timers.isStopped) return;
    const line = this.#lines.memo(subject);
    line.tellNews?.();
    line.news = undefined;
    const isUnderWay = verdict?.answer === "open" && verdict.reason !== "no_answer";
    for (const listener of this.#listeners) listener(subject, isUnderWay ? 0 : seq);
  }
}
