import { sql } from "kysely";
import type { Turn } from "../feed/event.ts";
import { DAY, type MonotonicClock } from "../runtime/clock.ts";
import { type Cleaner, expireRows } from "../store/retention.ts";
import type { Stored } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { type Mark, marksOf } from "./marks.ts";

type WriteRow = Stored<"writes">;

/** A write's `endedAt` while it is being made. */
export const UNENDED = Number.MAX_SAFE_INTEGER;

/** A write is kept this long, since its event may be held for the operator or the host may be down. */
const KEEP_MS = 7 * DAY;

export interface Write extends Omit<WriteRow, "asked" | "answered" | "caused"> {
  asked: Mark[];
  /** Undefined unless the write is known to be done. */
  answered: Mark[] | undefined;
  caused: string[];
}

function statements(store: Store) {
  return {
    latest: store.prepare((db) =>
      db
        .selectFrom("writes")
        .select(sql<number | null>`max(iif(endedAt = ${sql.lit(UNENDED)}, beganAt, endedAt))`.as("at")),
    ),
    addCaused: store.prepare((db, p: Params<{ id: number; name: string }>) =>
      db
        .updateTable("writes")
        .set({ caused: sql`json_insert(caused, '$[#]', ${p.name})` })
        .where("id", "=", p.id),
    ),
    during: store.prepare((db, p: Params<{ from: number; to: number }>) =>
      db.selectFrom("writes").selectAll().where("endedAt", ">=", p.from).where("beganAt", "<=", p.to),
    ),
  };
}

/** The writes that agents have made through us, for `causes.ts` to find their events by. Change it inside a transaction. */
export class Writes {
  readonly cleaners: Cleaner[];
  /** Just after the last write that an earlier server made. */
  readonly startedAt: number;
  readonly #sql: ReturnType<typeof statements>;
  readonly #endListeners: (() => void)[] = [];
  readonly #epoch: number;
  /** When the last write ended. `now` is always later, also within the same millisecond. */
  #lastEnd = 0;

  constructor(
    private readonly store: Store,
    private readonly clock: MonotonicClock,
  ) {
    this.#sql = statements(store);
    this.startedAt = (this.#sql.latest.get()?.at ?? 0) + 1;
    this.#epoch = Math.max(clock.now(), this.startedAt) - clock.elapsed();
    const expire = expireRows(store, "writes", "endedAt", KEEP_MS);
    this.cleaners = [() => expire(this.now())];
  }

  /** The time by which writes and sweeps are put in order. It ignores the system clock's steps, and never goes back. */
  now(): number {
    return Math.max(Math.floor(this.#epoch + this.clock.elapsed()), this.#lastEnd + 1);
  }

  /** Before a write is sent. Returns its id. */
  begin(begun: Pick<Write, "connectionId" | "subject" | "tool" | "item"> & Turn, input: unknown): number {
    const { connectionId, subject, tool, item, rootSeq, turn } = begun;
    const write = { connectionId, subject, tool, item, rootSeq, turn, asked: JSON.stringify(marksOf(input)) };
    const times = { beganAt: this.now(), endedAt: UNENDED };
    return Number(this.store.table("writes").insert({ ...write, ...times }).lastInsertRowid);
  }

  end(id: number, outcome: { answer: unknown } | "unknown" | "nothing done"): void {
    const answered = typeof outcome === "object" ? JSON.stringify(marksOf(outcome.answer)) : null;
    this.#lastEnd = this.now();
    if (outcome === "nothing done") this.store.table("writes").remove({ id });
    else this.store.table("writes").update({ id }, { endedAt: this.#lastEnd, answered });
    for (const listener of this.#endListeners) this.store.afterCommit(listener);
  }

  /** At a start: what the last server was writing when it stopped has an unknown outcome. */
  endAbandoned(): void {
    this.store.table("writes").update({ endedAt: UNENDED }, { endedAt: this.now() });
  }

  onEnd(listener: () => void): void {
    this.#endListeners.push(listener);
  }

  noteCaused(id: number, name: string): void {
    this.#sql.addCaused.run({ id, name });
  }

  /** Those that were being made at any time in this span. */
  during(from: number, to: number): Write[] {
    return this.#sql.during.all({ from, to }).map((row) => ({
      ...row,
      asked: JSON.parse(row.asked),
      answered: JSON.parse(row.answered ?? "null") ?? undefined,
      caused: JSON.parse(row.caused),
    }));
  }
}
