import { randomUUID } from "node:crypto";
import { type Selectable, sql } from "kysely";
import type { Cancel, Clock } from "../runtime/clock.ts";
import type { Tables } from "../store/migrations/index.ts";
import { CLEAN_STEP } from "../store/retention.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import type { LoggedEvent, NewEvent } from "./event.ts";

type EventRow = Selectable<Tables["events"]>;

/** A page ends early once it holds this much payload, so that large events cannot exhaust memory. */
const PAGE_CHARACTERS = 1_000_000;

function statements(store: Store) {
  return {
    insert: store.prepare((db, p: Params<Omit<EventRow, "seq">>) =>
      db.insertInto("events").values({
        id: p.id,
        name: p.name,
        recordedAt: p.recordedAt,
        data: p.data,
        scope: p.scope,
        rowKey: p.rowKey,
        addressee: p.addressee,
        actor: p.actor,
        foundAt: p.foundAt,
      }),
    ),
    // AUTOINCREMENT's counter survives the expiry of every event.
    head: store.prepare((db) => ({
      compile: () => sql<{ seq: number }>`SELECT seq FROM sqlite_sequence WHERE name = 'events'`.compile(db),
    })),
    bySeq: store.prepare((db, p: Params<{ seq: number }>) =>
      db.selectFrom("events").selectAll().where("seq", "=", p.seq),
    ),
    after: store.prepare((db, p: Params<{ after: number }>) =>
      db.selectFrom("events").selectAll().where("seq", ">", p.after).orderBy("seq"),
    ),
    namedAfter: store.prepare((db, p: Params<{ name: string; after: number }>) =>
      db
        .selectFrom("events")
        .selectAll()
        .where("name", "=", p.name)
        .where("seq", ">", p.after)
        .orderBy("seq"),
    ),
    timeOf: store.prepare((db, p: Params<{ seq: number }>) =>
      db.selectFrom("events").select("recordedAt").where("seq", "=", p.seq),
    ),
    oldest: store.prepare((db) => db.selectFrom("events").select("seq").orderBy("seq").limit(1)),
    oldestTimes: store.prepare((db) =>
      db.selectFrom("events").select(["seq", "recordedAt"]).orderBy("seq").limit(CLEAN_STEP),
    ),
    removeThrough: store.prepare((db, p: Params<{ seq: number }>) =>
      db.deleteFrom("events").where("seq", "<=", p.seq),
    ),
  };
}

interface PageRequest {
  name?: string;
  after: number;
  through?: number;
  limit: number;
}

export interface Page {
  events: LoggedEvent[];
  /** Where the next page begins. */
  through: number;
  hasMore: boolean;
}

/** Every event, in the order recorded. It knows nothing of who may see what: clients read through the Feed. */
export class EventLog {
  readonly #sql: ReturnType<typeof statements>;
  readonly #listeners = new Set<() => void>();
  #head: number;
  #announced: number;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
    this.#head = this.#sql.head.get()?.seq ?? 0;
    this.#announced = this.#head;
  }

  /** The last event that is on disk. */
  get head(): number {
    return this.#head;
  }

  /** The last event that has expired. */
  get tail(): number {
    return (this.#sql.oldest.get()?.seq ?? this.#head + 1) - 1;
  }

  /** Adds an event to the transaction in progress, and returns its number. */
  append(event: NewEvent): number {
    const { lastInsertRowid } = this.#sql.insert.run({
      ...event,
      id: `evt_${randomUUID().replaceAll("-", "")}`,
      recordedAt: this.clock.now(),
      foundAt: event.foundAt ?? null,
      data: JSON.stringify(event.data),
      scope: JSON.stringify(event.scope),
    });
    this.store.afterCommit(() => this.#advance(Number(lastInsertRowid)));
    return Number(lastInsertRowid);
  }

  /** Calls `listener` once per commit that added events. */
  onAppend(listener: () => void): Cancel {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get(seq: number): LoggedEvent | undefined {
    const row = this.#sql.bySeq.get({ seq });
    return row && fromRow(row);
  }

  timeOf(seq: number): number | undefined {
    return this.#sql.timeOf.get({ seq })?.recordedAt;
  }

  /** The events after `after` and up to `through`, of one name or of all. */
  page({ name, after, through = this.#head, limit }: PageRequest): Page {
    const events: LoggedEvent[] = [];
    if (after >= through) return { events, through: after, hasMore: false };
    let characters = 0;
    for (const row of name
      ? this.#sql.namedAfter.iterate({ name, after })
      : this.#sql.after.iterate({ after })) {
      if (row.seq > through) break;
      if (events.length === limit || characters > PAGE_CHARACTERS)
        return { events, through: row.seq - 1, hasMore: true };
      characters += row.data.length;
      events.push(fromRow(row));
    }
    return { events, through, hasMore: false };
  }

  /** The last event recorded before `time`, or the tail. */
  lastBefore(time: number): number {
    let [low, high] = [this.tail, this.#head];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((this.timeOf(middle) ?? 0) < time) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** Removes the next step of events recorded before `time`, and returns how many. */
  expire(time: number): number {
    let seq = 0;
    // Only the leading run goes, so one event stamped by a wrong clock cannot take those before it along.
    for (const event of this.#sql.oldestTimes.iterate()) {
      if (event.recordedAt >= time) break;
      seq = event.seq;
    }
    return this.#sql.removeThrough.run({ seq }).changes;
  }

  #advance(seq: number): void {
    if (this.#head === this.#announced) queueMicrotask(() => this.#announce());
    this.#head = seq;
  }

  #announce(): void {
    this.#announced = this.#head;
    for (const listener of this.#listeners) listener();
  }
}

function fromRow(row: EventRow): LoggedEvent {
  return { ...row, data: JSON.parse(row.data), scope: JSON.parse(row.scope) };
}
