import type { Clock } from "../runtime/clock.ts";
import { randomToken } from "../runtime/tokens.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { decodeCursor, encodeCursor } from "./cursor.ts";
import type { EventLog } from "./log.ts";

/** Where reading begins, and whether events may have been skipped to get there. */
export interface Start {
  after: number;
  truncated: boolean;
}

function statements(store: Store) {
  return {
    endOpen: store.prepare((db, p: Params<{ lastSeq: number; now: number }>) =>
      db.updateTable("epochs").set({ lastSeq: p.lastSeq, endedAt: p.now }).where("lastSeq", "is", null),
    ),
    begin: store.prepare((db, p: Params<{ id: string }>) => db.insertInto("epochs").values({ id: p.id })),
    find: store.prepare((db, p: Params<{ id: string }>) =>
      db.selectFrom("epochs").select("lastSeq").where("id", "=", p.id),
    ),
  };
}

/**
 * Issues cursors and reads them back. Each run of the server is an epoch, closed by the next start at the
 * last event then in the log. After a restore, a cursor's epoch is unknown or ends too early, so it cannot
 * pass for a place among the different events that took those numbers.
 */
export class History {
  readonly #sql: ReturnType<typeof statements>;
  readonly #epoch = randomToken(6);

  constructor(private readonly parts: { store: Store; log: EventLog; clock: Clock; retentionMs: number }) {
    this.#sql = statements(parts.store);
  }

  beginEpoch(): void {
    const { store, log, clock } = this.parts;
    store.transaction(() => {
      this.#sql.endOpen.run({ lastSeq: log.head, now: clock.now() });
      this.#sql.begin.run({ id: this.#epoch });
    });
  }

  /** The cursor for "everything up to `seq`". It is as old as the first event after that. */
  cursorAt(seq: number): string {
    const { log, clock } = this.parts;
    const at = seq >= log.head ? clock.now() : (log.timeOf(seq + 1) ?? 0);
    return encodeCursor({ epoch: this.#epoch, seq, at });
  }

  startOf(text: string | null | undefined, maxAgeMs = Number.POSITIVE_INFINITY): Start {
    const { log, clock, retentionMs } = this.parts;
    if (text == null) return { after: log.head, truncated: false };
    const cursor = decodeCursor(text);
    const lastShared =
      cursor.epoch === this.#epoch ? log.head : this.#sql.find.get({ id: cursor.epoch })?.lastSeq;
    const oldestTime = clock.now() - Math.min(retentionMs, maxAgeMs);

    const isOurs = lastShared != null && cursor.seq <= lastShared;
    const isRecent = cursor.at >= oldestTime && (cursor.seq === log.head || cursor.seq >= log.tail);
    if (isOurs && isRecent) return { after: cursor.seq, truncated: false };
    return {
      after: Math.max(Math.min(cursor.seq, lastShared ?? 0), log.lastBefore(oldestTime)),
      truncated: true,
    };
  }
}
