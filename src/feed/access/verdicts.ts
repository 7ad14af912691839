import { LRUCache } from "lru-cache";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent } from "../event.ts";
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
  /** The scopes have not answered; the app has not; it is to be asked once more; `whoami` is to follow; it fails. */
  reason: "unasked" | "app_unasked" | "refused_once" | "refused" | "no_answer";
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

/** An event's distinct verdicts, and which of them each reader's slot has. */
interface Sheet {
  list: Verdict[];
  bySlot: Uint16Array;
}

const UNASKED: Verdict = { answer: "open", reason: "unasked" };
const NOT_READING: Verdict = { answer: "skipped", reason: "not_reading" };
const FIRST_CHARACTER = "0".charCodeAt(0);
/** Verdicts are written in batches, to share one fsync. Those that a crash loses are asked for again. */
const WRITE_AFTER_MS = 100;

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<{ seq: number }>) =>
      db.selectFrom("verdicts").select(["list", "bySlot"]).where("seq", "=", p.seq),
    ),
    open: store.prepare((db, p: Params<{ after: number; through: number; limit: number }>) =>
      db
        .selectFrom("verdicts")
        .select("seq")
        .where((eb) => eb("isOpen", "=", eb.lit(1)))
        .where("seq", ">", p.after)
        .where("seq", "<=", p.through)
        .orderBy("seq")
        .limit(p.limit),
    ),
    save: store.prepare((db, p: Params<{ seq: number; list: string; bySlot: string; isOpen: 0 | 1 }>) =>
      db
        .updateTable("verdicts")
        .set({ list: p.list, bySlot: p.bySlot, isOpen: p.isOpen })
        .where("seq", "=", p.seq),
    ),
  };
}

/** The record of who could see each event. `questions.ts` writes it, and all else reads it. */
export class Verdicts {
  readonly #sql: ReturnType<typeof statements>;
  /** Every reader of an event asks for the same row. */
  readonly #stored = new LRUCache<number, Sheet>({
    maxSize: 16_000_000,
    sizeCalculation: ({ bySlot }) => bySlot.byteLength + 600,
    memoMethod: (seq) => this.#read(seq),
  });
  readonly #unwritten = new Map<number, Sheet & { name: string }>();
  #writeTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(private readonly parts: { store: Store; readers: Readers; logger: Logger }) {
    this.#sql = statements(parts.store);
  }

  of({ slot, afterSeq }: Reader, seq: number): Verdict {
    if (seq <= afterSeq) return NOT_READING;
    const { list, bySlot } = this.#sheetOf(seq);
    return list[bySlot[slot] ?? 0] as Verdict;
  }

  hasAnyYes(seq: number): boolean {
    return this.#sheetOf(seq).list.some((verdict) => verdict.answer === "yes" && !verdict.foldedId);
  }

  /** The events that had an open verdict when they were last written, in order. */
  openEvents(span: { after: number; through: number; limit: number }): number[] {
    return this.#sql.open.all(span).map(({ seq }) => seq);
  }

  record(reader: Reader, event: LoggedEvent, verdict: Verdict): void {
    if (this.of(reader, event.seq).answer !== "open") return;
    const sheet = this.review(event);
    let index = sheet.list.indexOf(verdict);
    if (index < 0) index = sheet.list.findIndex((one) => JSON.stringify(one) === JSON.stringify(verdict));
    if (reader.slot >= sheet.bySlot.length) {
      const grown = new Uint16Array(2 * reader.slot + 1);
      grown.set(sheet.bySlot);
      sheet.bySlot = grown;
    }
    sheet.bySlot[reader.slot] = index < 0 ? sheet.list.push(verdict) - 1 : index;
  }

  /** Has an event written with the next batch, which also works out whether it is still open. */
  review({ seq, name }: LoggedEvent): Sheet {
    const sheet = this.#unwritten.get(seq) ?? { ...this.#stored.memo(seq), name };
    this.#unwritten.set(seq, sheet);
    if (!this.#isClosed) this.#writeTimer ??= setTimeout(() => this.#write(), WRITE_AFTER_MS);
    return sheet;
  }

  close(): void {
    this.#isClosed = true;
    this.#write();
  }

  #sheetOf(seq: number): Sheet {
    return this.#unwritten.get(seq) ?? this.#stored.memo(seq);
  }

  #read(seq: number): Sheet {
    const row = this.#sql.find.get({ seq });
    const bySlot = Uint16Array.from(
      row?.bySlot ?? "",
      (character) => character.charCodeAt(0) - FIRST_CHARACTER,
    );
    return { list: row ? JSON.parse(row.list) : [UNASKED], bySlot };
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
        for (const [seq, { name, list, bySlot }] of this.#unwritten) {
          const isOpen = readersOf.get(name)?.some((reader) => this.of(reader, seq).answer === "open");
          const characters = Buffer.from(bySlot.map((index) => index + FIRST_CHARACTER).buffer).toString(
            "utf16le",
          );
          this.#sql.save.run({
            seq,
            list: JSON.stringify(list),
            bySlot: characters.replace(/(?<!0)0+$/, ""),
            isOpen: isOpen ? 1 : 0,
          });
        }
      });
      for (const [seq, { list, bySlot }] of this.#unwritten) this.#stored.set(seq, { list, bySlot });
      this.#unwritten.clear();
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot store who may see new events; trying again");
      if (!this.#isClosed) this.#writeTimer = setTimeout(() => this.#write(), SECOND);
    }
  }
}
