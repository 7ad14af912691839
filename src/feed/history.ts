import { randomBytes } from "node:crypto";
import type { Clock } from "../runtime/clock.ts";
import { randomToken } from "../runtime/tokens.ts";
import type { Store } from "../store/store.ts";
import { is } from "../store/table.ts";
import { CURSOR_KEY_BYTES, CursorSeal, type Place, partsOf, type Start } from "./cursor.ts";
import type { EventLog } from "./log.ts";
import type { Pauses } from "./pauses.ts";

type Parts = { store: Store; log: EventLog; pauses: Pauses; clock: Clock; retentionMs: number };

/**
 * Issues cursors and reads them back. Each run of the server is an epoch, closed by the next start at the
 * last event then in the log. After a restore, a cursor's epoch is unknown or ends too early, so it cannot
 * pass for a place among the different events that took those numbers.
 */
export class History {
  readonly #seal = new CursorSeal(randomToken(6), randomBytes(CURSOR_KEY_BYTES));

  constructor(private readonly parts: Parts) {}

  beginEpoch(): void {
    const { store, log, clock } = this.parts;
    store.transaction(() => {
      store.table("epochs").update({ lastSeq: is(null) }, { lastSeq: log.head, endedAt: clock.now() });
      store.table("epochs").insert({ id: this.#seal.epoch, cursorKey: this.#seal.key });
    });
  }

  /**
   * The cursor for "everything up to `seq`". It is as old as the first event after that, but no older than the `at` of
   * the read that it ends: a reader who stays behind would otherwise be told of one discard at every read.
   */
  cursorAt(seq: number, notBefore = 0): string {
    const { log, clock } = this.parts;
    const at = seq >= log.head ? clock.now() : Math.max(log.timeOf(seq + 1) ?? 0, notBefore);
    return this.#seal.close({ seq, at });
  }

  startOf(text: string | null | undefined, maxAgeMs = Number.POSITIVE_INFINITY): Start {
    const { log, pauses, clock, retentionMs } = this.parts;
    if (text == null) return { after: log.head, truncated: false };
    const place = this.#placeOf(text);
    const now = clock.now();
    // A pause keeps events beyond the retention. Only an old cursor needs to ask.
    const keptFrom = (place && place.at >= now - retentionMs ? now : pauses.retentionTime(now)) - retentionMs;
    const oldestTime = Math.max(keptFrom, now - maxAgeMs);
    const isWhole =
      place && place.seq <= place.lastShared && (place.seq === log.head || place.seq >= log.tail);
    if (isWhole && place.at >= oldestTime) return { after: place.seq, truncated: false, at: place.at };
    const seen = place ? Math.min(place.seq, place.lastShared) : 0;
    return { after: Math.max(seen, log.lastBefore(oldestTime)), truncated: true };
  }

  /** A cursor's place, and the last event that its history shares with this log. Nothing, if it shares none. */
  #placeOf(cursor: string): (Place & { lastShared: number }) | undefined {
    const { epoch } = partsOf(cursor);
    if (epoch === this.#seal.epoch) return { ...this.#seal.open(cursor), lastShared: this.parts.log.head };
    const earlier = this.parts.store.table("epochs").find({ id: epoch });
    if (!earlier) return undefined;
    return { ...new CursorSeal(epoch, earlier.cursorKey).open(cursor), lastShared: earlier.lastSeq ?? 0 };
  }
}
