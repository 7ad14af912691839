// Finds out which events were caused by an agent's write.
//
// A write is a suspect for an event if its person is the event's actor, it names no other item, and it has not yet had
// its event of that type. An event with a suspect is set aside on disk until those writes have ended and a sweep has
// looked since, so that all that they may have caused is at hand. Then each write takes the event that is most like it.
//
// That event is surely its own if its answer has the event's id. It also is if the write names its item, this is the sweep
// that covers the write, and nothing speaks against it: `isSure` has that list. Anything less is doubt, and so are two that
// fit equally well. Such an event wakes everyone, but has the write's turn, so that a loop ends all the same.
//
// Example: Ada comments by hand just as her agent replies, and one sweep finds comments 11 and 12. The reply's answer
// was { id: 12 }, so 12 is her agent's own, and 11 wakes it.
import type { Cause, NewEvent } from "../feed/event.ts";
import { itemsIn } from "../feed/items.ts";
import { type Cancel, type Clock, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import { toJson } from "../runtime/json.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Row } from "../source/contract.ts";
import type { Tables } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import type { Table } from "../store/table.ts";
import { type Likeness, likenessOf } from "./marks.ts";
import { UNENDED, type Write, type Writes } from "./writes.ts";

/** An app's queue, or a replica, can show a write's row this long after the write was answered. */
const LATE_MS = 15 * SECOND;
/** A pushed type has no sweeps, so a write's events are expected within this time. */
const PUSH_MS = SECOND;
/** An app queues its own webhooks, so their events get longer. Gitea's take up to two seconds. */
const HOOK_MS = 5 * SECOND;
/** The longest that an event waits for a write that hangs, or for a slow sweep. */
const MAX_WAIT_MS = 10 * SECOND;
const LOOK_AGAIN_MS = 250;

interface Suspect extends Likeness {
  write: Write;
  isSure: boolean;
}

interface Untraced {
  id: number;
  kind: EventKind;
  event: NewEvent;
  foldBy: Row;
  suspects: Suspect[];
}

interface Parts {
  store: Store;
  catalog: Catalog;
  writes: Writes;
  /** Where events go next. */
  coalescer: { add(kind: EventKind, event: NewEvent, row: Row): void; discard(name: string): number };
  clock: Clock;
  logger: Logger;
}

export class Causes {
  readonly #untraced: Table<Tables["untracedEvents"]>;
  /** Event type → when its last complete look for new rows, and its last complete sweep, began. */
  readonly #swept = new Map<string, { look: number; sweep: number }>();
  /** Event type → when an earlier server last swept it. */
  readonly #sweptEarlier: Map<string, number | null>;
  #isRunning = false;
  #hasUntraced: boolean;
  #isDue = false;
  #cancel: Cancel | undefined;

  constructor(private readonly parts: Parts) {
    this.#untraced = parts.store.table("untracedEvents");
    this.#hasUntraced = this.#untraced.find({}) !== undefined;
    const sweeps = parts.store.table("sweeps").all();
    this.#sweptEarlier = new Map(sweeps.map(({ name, succeededAt }) => [name, succeededAt]));
    parts.writes.onEnd(() => this.#trace());
  }

  /** Call it when a sweep or a look begins. Call the function that it returns when that has succeeded. */
  beginSweep(name: string, { isLook }: { isLook: boolean }): () => void {
    const began = this.parts.writes.now();
    return () => {
      const { look, sweep } = this.#sweptOf(name);
      this.#swept.set(name, { look: Math.max(look, began), sweep: isLook ? sweep : began });
      this.#trace();
    };
  }

  /** The span of time in which an event that is found now must have happened. */
  spanOf(kind: EventKind, isLook: boolean): NewEvent["span"] {
    return { from: this.#sweptUntil(kind, isLook), to: this.parts.writes.now() - settleMsOf(kind), isLook };
  }

  /** Inside a transaction: passes an event on, or sets it aside. */
  add(kind: EventKind, event: NewEvent, row: Row): void {
    const { store, coalescer, clock } = this.parts;
    if (!this.#hasUntraced && this.#suspectsOf(kind, event).length === 0)
      return void coalescer.add(kind, event, row);
    this.#untraced.insert({ name: kind.name, ...setAside(kind, event, row, clock.now()) });
    this.#hasUntraced = this.#isDue = true;
    store.afterCommit(() => this.#isDue && this.#trace());
  }

  /** Inside a transaction: drops a type's events that have come this far and are not in the log, and returns how many. */
  discard(name: string): number {
    return this.#untraced.remove({ name }) + this.parts.coalescer.discard(name);
  }

  start(): void {
    this.#isRunning = true;
    this.#trace();
  }

  stop(): void {
    this.#isRunning = false;
    this.#cancel?.();
  }

  #sweptUntil(kind: EventKind, isLook: boolean): number {
    if (!kind.detect) return this.parts.writes.now() - (kind.hook ? HOOK_MS : PUSH_MS);
    return this.#sweptOf(kind.name)[isLook ? "look" : "sweep"] - settleMsOf(kind);
  }

  // How far an earlier server had swept is known only roughly, so the events of its last writes count as late.
  #sweptOf(name: string): { look: number; sweep: number } {
    const { startedAt } = this.parts.writes;
    return this.#swept.get(name) ?? { look: startedAt, sweep: startedAt };
  }

  #suspectsOf(kind: EventKind, event: NewEvent): Suspect[] {
    const { writes, catalog } = this.parts;
    const { span, actor } = event;
    if (!span) return [];
    const earlier = span.from <= writes.startedAt ? this.#sweptEarlier.get(kind.name) : undefined;
    return writes.during(Math.min(span.from, earlier ?? span.from) - LATE_MS, span.to).flatMap((write) => {
      const isTheirs = actor === null || actor === write.subject;
      const likeness = isTheirs && likenessOf(kind, event, write.asked, write.answered ?? []);
      if (!likeness) return [];
      const { namesItem, isExact, namesChange, madeOther } = likeness;
      const isCovered = write.endedAt >= span.from;
      const isFirst = write.caused.length === 0;
      // A write that is aimed at no item makes one, and until it has ended, its answer may yet name any.
      const mayBeAbout = namesItem || actor !== null || write.item === null || write.endedAt === UNENDED;
      const isSuspect = isCovered ? mayBeAbout && !write.caused.includes(kind.name) : namesItem && isFirst;
      if (!isSuspect && !isExact) return [];

      const isSure =
        namesItem &&
        isCovered &&
        write.answered !== undefined &&
        (catalog.tools.get(write.tool)?.causes?.includes(kind.name) ?? true) &&
        // An event with no actor may be anybody's, so the write must name its change, or have made nothing else.
        (actor !== null || (kind.actor === undefined && (namesChange || (isFirst && !madeOther))));
      return { ...likeness, write, isSure: isExact || isSure };
    });
  }

  #trace(): void {
    const { store, clock, logger } = this.parts;
    this.#isDue = false;
    if (!this.#isRunning || !this.#hasUntraced) return;
    this.#cancel?.();
    try {
      this.#hasUntraced = store.transaction(() => this.#passOnReady());
    } catch (error) {
      logger.error({ error: messageOf(error) }, "cannot record the events of agents' writes; trying again");
    }
    if (this.#hasUntraced) this.#cancel = clock.after(LOOK_AGAIN_MS, () => this.#trace());
  }

  /** Returns whether any are left. */
  #passOnReady(): boolean {
    const { catalog, coalescer, writes } = this.parts;
    // An event whose type has left the config waits for it to come back.
    const all = this.#untraced.all({}, "id").flatMap(({ id, name, ...stored }): Untraced | [] => {
      const [kind, event] = [catalog.events.get(name), JSON.parse(stored.event)];
      return kind
        ? { id, kind, event, foldBy: JSON.parse(stored.foldBy), suspects: this.#suspectsOf(kind, event) }
        : [];
    });
    const waiting = this.#waitingOf(all);
    const ready = all.filter((one) => !waiting.has(one));
    const causes = causesOf(ready, (write, name) => writes.noteCaused(write.id, name));
    for (const one of ready) {
      this.#untraced.remove({ id: one.id });
      coalescer.add(one.kind, { ...one.event, cause: causes.get(one) }, one.foldBy);
    }
    return waiting.size > 0;
  }

  /** The events with a suspect that no sweep has covered yet. Those that share a suspect or an item wait too, to stay in order. */
  #waitingOf(all: Untraced[]): Set<Untraced> {
    const { catalog, writes } = this.parts;
    const recent = all.filter(
      ({ kind, event }) => Math.abs(writes.now() - settleMsOf(kind) - (event.span?.to ?? 0)) < MAX_WAIT_MS,
    );
    const waiting = new Set(
      recent.filter(({ kind, event, suspects }) => {
        const sweptUntil = this.#sweptUntil(kind, event.span?.isLook === true);
        return (
          !suspects.some(({ isExact }) => isExact) && suspects.some(({ write }) => write.endedAt > sweptUntil)
        );
      }),
    );
    const tiesOf = ({ event, suspects }: Untraced): (string | number)[] => [
      ...itemsIn(catalog, event.data).map(({ key }) => key),
      ...suspects.map(({ write }) => write.id),
    ];
    const byTie = new Map<string | number, Untraced[]>();
    for (const one of recent)
      for (const tie of tiesOf(one)) byTie.get(tie)?.push(one) ?? byTie.set(tie, [one]);
    for (const one of waiting) {
      for (const tie of tiesOf(one)) {
        for (const other of byTie.get(tie) ?? []) waiting.add(other);
        byTie.delete(tie);
      }
    }
    return waiting;
  }
}

/** An event as it is stored while it waits to enter the log, with the columns of its row that coalescing groups by. */
export function setAside(kind: EventKind, event: NewEvent, row: Row, now: number) {
  const foldBy = Object.fromEntries((kind.coalesce?.by ?? []).map((column) => [column, row[column]]));
  return { event: toJson({ ...event, foundAt: event.foundAt ?? now }), foldBy: toJson(foldBy) };
}

/** A row is seen this long before it is recorded. */
function settleMsOf({ settleSeconds = 0 }: EventKind): number {
  return settleSeconds * SECOND;
}

/** Pairs events with writes, the best fits first. A write takes one event of each type, and `onTaken` is called for it. */
function causesOf(events: Untraced[], onTaken: (write: Write, name: string) => void): Map<Untraced, Cause> {
  const rank = ({ isExact, isSure, namesItem, score }: Suspect): number =>
    Number(isExact) * 3000 + Number(isSure) * 2000 + Number(namesItem) * 1000 + score;
  const pairs = events
    .flatMap((event) => event.suspects.map((suspect) => ({ ...suspect, event, rank: rank(suspect) })))
    // Among equal fits the latest go first: an earlier write may have had its event from a look, before this sweep.
    .sort((a, b) => b.rank - a.rank || b.event.id - a.event.id || b.write.id - a.write.id);
  const slotOf = ({ write, event }: (typeof pairs)[number]): string => `${write.id} ${event.kind.name}`;

  const byEvent = new Map<Untraced, (typeof pairs)[number]>();
  const bySlot = new Map<string, (typeof pairs)[number]>();
  for (const pair of pairs) {
    if (byEvent.has(pair.event) || bySlot.has(slotOf(pair))) continue;
    byEvent.set(pair.event, pair);
    bySlot.set(slotOf(pair), pair);
    if (pair.namesItem) onTaken(pair.write, pair.event.kind.name);
  }

  const causes = new Map<Untraced, Cause>();
  for (const [event, { write, isSure }] of byEvent)
    causes.set(event, {
      rootSeq: write.rootSeq,
      turn: write.turn,
      by: isSure ? write.connectionId : undefined,
    });
  for (const pair of pairs) {
    const [taken, own] = [bySlot.get(slotOf(pair)), byEvent.get(pair.event)];
    // Two writes of one connection are no rivals, since the event is that connection's own either way.
    if (own?.write.connectionId === pair.write.connectionId) continue;
    for (const rival of [taken, own])
      if (rival && pair.rank >= rival.rank) delete causes.get(rival.event)?.by;
    // A write can cause more events of a type than the one that it took, unless it has named that one.
    if (!causes.has(pair.event) && !(taken?.isExact && !pair.isExact))
      causes.set(pair.event, { rootSeq: pair.write.rootSeq, turn: pair.write.turn });
  }
  return causes;
}
