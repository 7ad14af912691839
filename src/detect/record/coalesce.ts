import { foldedKeyOf } from "../../feed/access/folded.ts";
import type { NewEvent } from "../../feed/event.ts";
import type { EventLog } from "../../feed/log.ts";
import { Alarm } from "../../runtime/alarm.ts";
import { type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { idText } from "../../source/ids.ts";
import type { Store } from "../../store/store.ts";
import { above, atMost, isNot } from "../../store/table.ts";
import { STEP } from "../step.ts";

type Group = { name: string; groupKey: string };
type Parts = { store: Store; log: EventLog; catalog: Catalog; clock: MonotonicClock; logger: Logger };

/** The `seq` of the folded rows whose window is still open. */
const UNRECORDED = 0;

/** Lets the first change in a window through, and folds the later ones into one event at the window's end. */
export class Coalescer {
  readonly #folds;
  readonly #nextEnd: Alarm;
  #running = false;

  constructor(private readonly parts: Parts) {
    this.#folds = parts.store.table("folds");
    this.#nextEnd = new Alarm(parts.clock, () => this.#closeEnded());
  }

  /** Inside a transaction: appends the event, or keeps it for the end of its window. */
  add(kind: EventKind, event: NewEvent, row: Row): void {
    const { store, log, clock } = this.parts;
    if (!kind.coalesce) return void log.append(event);
    const group = { name: kind.name, groupKey: groupKey(kind, event, row) };
    const pending = JSON.stringify({ ...event, foundAt: event.foundAt ?? clock.now() });
    if (this.#folds.update(group, { pending }) === 0) {
      log.append(event);
      this.#open(group, kind.coalesce.seconds);
      return;
    }
    const rowKey = foldedKeyOf(kind, event);
    if (!rowKey) return;
    const data = JSON.stringify(event.data);
    store.table("foldedRows").insert({ ...group, seq: UNRECORDED, rowKey, data }, "replace");
  }

  /** Inside a transaction: drops the events that wait for the end of a window, and returns how many. */
  discard(name: string): number {
    this.parts.store.table("foldedRows").remove({ seq: UNRECORDED, name });
    return this.#folds.update({ name, pending: isNot(null) }, { pending: null });
  }

  start(): void {
    this.#running = true;
    this.#closeEnded();
  }

  stop(): void {
    this.#running = false;
    this.#nextEnd.clear();
  }

  #open(group: Group, seconds: number): void {
    const endsAt = Math.ceil(this.parts.clock.now() + seconds * SECOND);
    this.#folds.insert({ ...group, endsAt, pending: null }, "replace");
    this.parts.store.afterCommit(() => this.#wakeAt(endsAt));
  }

  #closeEnded(): void {
    const { store, log, catalog, clock, logger } = this.parts;
    const now = clock.now();
    const windows = Array.from(catalog.events.values(), (kind) => kind.coalesce?.seconds ?? 0);
    // A window that ends beyond this was opened before the clock was set back, and is closed now.
    const horizon = now + (Math.max(0, ...windows) + 1) * SECOND;
    try {
      store.transaction(() => {
        const ended = [atMost(now), above(horizon)].flatMap((endsAt) =>
          this.#folds.all({ endsAt }, "endsAt", STEP),
        );
        for (const { name, groupKey, pending } of ended) {
          const seq = pending && log.append(JSON.parse(pending));
          if (seq) store.table("foldedRows").update({ seq: UNRECORDED, name, groupKey }, { seq });
          // The folded event starts a window too, so steady change makes one event per window, not two.
          const seconds = pending && catalog.events.get(name)?.coalesce?.seconds;
          if (seconds) this.#open({ name, groupKey }, seconds);
          else this.#folds.remove({ name, groupKey });
        }
      });
      const [next] = this.#folds.all({}, "endsAt", 1);
      if (next) this.#wakeAt(next.endsAt);
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot record folded events; trying again");
      this.#wakeAt(clock.now() + SECOND);
    }
  }

  #wakeAt(at: number): void {
    if (this.#running) this.#nextEnd.shorten(at - this.parts.clock.now());
  }
}

// Rows fold only where everything that decides who gets them agrees, so folding hides nothing from anyone.
function groupKey(kind: EventKind, event: NewEvent, row: Row): string {
  const by = kind.coalesce?.by.map((column) => idText(row[column]));
  const filters = [...kind.filters, ...(kind.to ? [kind.to] : [])].map((field) => event.data[field]);
  const cause = event.cause ? [event.cause.by] : [];
  return digest(
    JSON.stringify([by, event.scope, filters, event.addressee, event.actor, event.keyedBy, ...cause]),
  );
}
