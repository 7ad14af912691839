import type { Moves } from "../../feed/access/moves.ts";
import type { RowRef } from "../../feed/event.ts";
import { InvalidRow, shapeEvent } from "../../feed/shape.ts";
import type { Clock } from "../../runtime/clock.ts";
import { toJson } from "../../runtime/json.ts";
import type { Logger } from "../../runtime/logger.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { Store } from "../../store/store.ts";
import type { Holds, Origin } from "./holds.ts";

/** Where detectors put what they find. Call it inside the transaction that saves the checkpoint. */
export class Recorder {
  constructor(
    private readonly parts: { store: Store; holds: Holds; moves: Moves; clock: Clock; logger: Logger },
  ) {}

  /** Records a row as an event. One that does not fit is kept as a rejected row for the operator, and stops nothing. */
  record(kind: EventKind, row: Row, ref: RowRef | undefined, origin: Origin): void {
    try {
      const event = shapeEvent(kind, row, ref);
      this.parts.holds.add(kind, event, row, origin);
      // Keeps a moved row's scope up to date. A custom detector reports no moves, so each event counts as one.
      if (ref && (kind.detect?.mode === "custom" || this.parts.moves.lastSeen(kind, ref)))
        this.moved(kind, row, ref);
    } catch (error) {
      if (!(error instanceof InvalidRow)) throw error;
      this.keepInvalidRow(kind, row, error.message);
    }
  }

  keepInvalidRow(kind: EventKind, row: Row, reason: string): void {
    const { store, clock, logger } = this.parts;
    store.table("rejectedRows").insert({ name: kind.name, foundAt: clock.now(), reason, row: toJson(row) });
    store.afterCommit(() =>
      logger.warn({ event: kind.name, reason }, "a row could not become an event; see /admin"),
    );
  }

  /** Notes that a row's scope columns changed, which also governs its earlier events. */
  moved(kind: EventKind, row: Row, ref: RowRef): void {
    this.parts.moves.note(kind, ref, row);
  }
}
