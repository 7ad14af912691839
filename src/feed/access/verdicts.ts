import { sql } from "kysely";
import { LRUCache } from "lru-cache";
import { expiry, HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { upTo } from "../../runtime/lru.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent } from "../event.ts";
import { ANSWER_LIFE_MS } from "./access.ts";
import type { Reader, Readers } from "./readers.ts";

export interface Yes {
  answer: "yes";
  /** The scopes said so too long after the event's values were read to vouch for them. */
  isLate?: true;
  /** Where the app was asked: the fields that may be sent besides the ids. */
  shown?: string[];
  /** For a coalesced event whose last row they may not see: the folded row that they may. */
  foldedId?: number;
}

export interface Open {
  answer: "open";
  reason:
    | "unasked" // The scopes have not answered.
    | "app_unasked"
    | "refused_once" // The app is to be asked once more.
    | "refused" // Only `whoami` is still to follow.
    | "no_answer" // The app fails on it.
    | "unconfirmed" // A yes is too old to leave on.
    | "confirming";
}

/** Whether one reader could see one event. Only an open one changes. A skipped one is told to them as a gap. */
export type Verdict =
  | Yes
  | { answer: "no"; reason: "left" | "not_offered" | "to" | "scope" | "app" | "unknown" }
  | {
      answer: "skipped";
      reason: "not_reading" | "filtered" | "bad_argument" | "no_answer" | "key_edited" | "discarded";
    }
  | Open;

/** An event's distinct verdicts, and a character for each reader's slot: "0" for the first of them, and so on. */
interface Sheet {
  list: Verdict[];
  bySlot: string | string[];
}

export const YES: Verdict = { answer: "yes" };
export const UNCONFIRMED: Verdict = { answer: "open", reason: "unconfirmed" };
const UNASKED: Verdict = { answer: "open", reason: "unasked" };
const NOT_READING: Verdict = { answer: "skipped", reason: "not_reading" };
const FIRST_CHARACTER = "0".charCodeAt(0);
/** Verdicts are written in batches, to share one fsync. Those that a crash loses are asked for again. */
const WRITE_AFTER_MS = 100;
const LIFE_MS = { yes: ANSWER_LIFE_MS, no: 5 * MINUTE, skipped: HOUR, open: 2 * HOUR };

/** Who could see each event, on disk, and what the app says now, in memory. `line.ts` writes both, and all else reads. */
export class Verdicts {
  readonly #firstOpen;
  /** Every reader of an event asks for the same row. */
  readonly #stored = new LRUCache<number, Sheet>({
    maxSize: 16_000_000,
    sizeCalculation: ({ bySlot }) => bySlot.length + 1000,
    memoMethod: (seq) => {
      const row = this.parts.store.table("verdicts").find({ seq });
      return { list: row ? JSON.parse(row.list) : [UNASKED], bySlot: row?.bySlot ?? "" };
    },
  });
  readonly #unwritten = new Map<number, Sheet & { bySlot: string[]; name: string }>();
  readonly #latest = new LRUCache<
    string,
    { verdict: Verdict; isStale(moreMs: number): boolean; isUnread: boolean }
  >(upTo(10_000));
  #writeTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly parts: { store: Store; readers: Readers; clock: MonotonicClock; logger: Logger },
  ) {
    this.#firstOpen = parts.store.prepare((db, p: Params<{ name: string }>) =>
      db
        .selectFrom("verdicts")
        .crossJoin("events")
        .select("verdicts.seq")
        .where(sql<boolean>`isOpen = 1 AND events.seq = verdicts.seq AND name = ${p.name}`)
        .orderBy("verdicts.seq"),
    );
  }

  of({ slot, afterSeq }: Reader, seq: number): Verdict {
    if (seq <= afterSeq) return NOT_READING;
    const { list, bySlot } = this.#sheetOf(seq);
    return list[(bySlot[slot] ?? "0").charCodeAt(0) - FIRST_CHARACTER] as Verdict;
  }

  hasAnyYes(seq: number): boolean {
    return this.#sheetOf(seq).list.some((verdict) => verdict.answer === "yes" && !verdict.foldedId);
  }

  /** A type's first event that had an open verdict when it was last written. */
  firstOpen(name: string): number | undefined {
    return this.#firstOpen.get({ name })?.seq;
  }

  record(reader: Reader, { seq, name }: LoggedEvent, verdict: Verdict): void {
    if (this.of(reader, seq).answer !== "open") return;
    const { list, bySlot } = this.#sheetOf(seq);
    const sheet = this.#unwritten.get(seq) ?? { list, bySlot: [...bySlot], name };
    let index = list.indexOf(verdict);
    if (index < 0) index = list.findIndex((one) => JSON.stringify(one) === JSON.stringify(verdict));
    if (index < 0) index = list.push(verdict) - 1;
    sheet.bySlot[reader.slot] = String.fromCharCode(FIRST_CHARACTER + index);
    this.#unwritten.set(seq, sheet);
    this.#writeTimer ??= setTimeout(() => this.write(), WRITE_AFTER_MS).unref();
  }

  /** The app's verdict of a moment ago, or else an open one. */
  now({ subject }: Reader, seq: number, moreMs = 0): Verdict {
    const latest = this.#latest.get(`${seq} ${subject}`);
    if (!latest || latest.isStale(moreMs)) return UNCONFIRMED;
    // A no is kept until it has been read, since whoever asked may be slow to come back for it.
    if (latest.isUnread)
      Object.assign(latest, { isUnread: false, isStale: expiry(this.parts.clock, ANSWER_LIFE_MS) });
    return latest.verdict;
  }

  noteNow({ subject }: Reader, seq: number, verdict: Verdict): void {
    const isStale = expiry(this.parts.clock, LIFE_MS[verdict.answer]);
    this.#latest.set(`${seq} ${subject}`, { verdict, isStale, isUnread: verdict.answer === "no" });
  }

  write(): void {
    const { store, readers, logger } = this.parts;
    clearTimeout(this.#writeTimer);
    this.#writeTimer = undefined;
    if (this.#unwritten.size === 0 || !store.db.open) return;
    const table = store.table("verdicts");
    const names = new Set(Array.from(this.#unwritten.values(), ({ name }) => name));
    try {
      const readersOf = new Map(Array.from(names, (name) => [name, readers.ofEvent(name)]));
      store.transaction(() => {
        for (const [seq, { name, list, bySlot }] of this.#unwritten) {
          const isOpen = readersOf.get(name)?.some((reader) => this.of(reader, seq).answer === "open");
          const sheet = { list, bySlot: Array.from(bySlot, (character = "0") => character).join("") };
          table.update({ seq }, { ...sheet, list: JSON.stringify(list), isOpen: isOpen ? 1 : 0 });
          store.afterCommit(() => this.#stored.set(seq, sheet));
        }
      });
      this.#unwritten.clear();
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot store who may see new events; trying again");
      this.#writeTimer = setTimeout(() => this.write(), SECOND).unref();
    }
  }

  #sheetOf(seq: number): Sheet {
    return this.#unwritten.get(seq) ?? this.#stored.memo(seq);
  }
}
