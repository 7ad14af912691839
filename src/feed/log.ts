import { randomUUID } from "node:crypto";
import { type Kysely, sql } from "kysely";
import { LRUCache } from "lru-cache";
import type { Cancel, Clock } from "../runtime/clock.ts";
import { CLEAN_STEP } from "../store/retention.ts";
import type { Stored, Tables } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { above, atMost } from "../store/table.ts";
import type { LoggedEvent, NewEvent } from "./event.ts";

type Span = { name: string; after: number; through: number };

/** A page ends early once it holds this much payload, so that large events cannot exhaust memory. */
const PAGE_CHARACTERS = 1_000_000;
/** Parsed events are kept, since every subscription and stream reads the same ones at about the same time. */
const CACHED_CHARACTERS = 4_000_000;
/** A page is looked for among those until it has passed over this many of other names, which an index does better. */
const MAX_PASSED_OVER = 512;

/** The last event, for a statement that must agree with the log as it runs. The counter outlasts every event. */
export const STORED_HEAD = sql<number>`coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)`;

function statements(store: Store) {
  const within = (db: Kysely<Tables>, { name, after, through }: Params<Span>) =>
    db.selectFrom("events").where("name", "=", name).where("seq", ">", after).where("seq", "<=", through);
  return {
    head: store.prepare((db) => db.selectNoFrom(STORED_HEAD.as("seq"))),
    nthLast: store.prepare((db, p: Params<Span & { offset: number }>) =>
      within(db, p).select("seq").orderBy("seq", "desc").limit(1).offset(p.offset),
    ),
    namedSpan: store.prepare((db, p: Params<Span>) =>
      within(db, p).select([db.fn.countAll<number>().as("count"), db.fn.min<number>("seq").as("first")]),
    ),
    timeOf: store.prepare((db, p: Params<{ seq: number }>) =>
      db.selectFrom("events").select("recordedAt").where("seq", "=", p.seq),
    ),
    oldestTimes: store.prepare((db) =>
      db.selectFrom("events").select(["seq", "recordedAt"]).orderBy("seq").limit(CLEAN_STEP),
    ),
  };
}

interface Parsed {
  event: LoggedEvent;
  characters: number;
}

interface PageRequest {
  name?: string;
  after: number;
  through?: number;
  limit: number;
}

export interface LogPage {
  events: LoggedEvent[];
  /** Where the next page begins. */
  through: number;
  hasMore: boolean;
}

export function emptyPage(after: number): LogPage {
  return { events: [], through: after, hasMore: false };
}

/**
 * Every event, in the order recorded. It knows nothing of who may see what: clients read through the Feed. The
 * events that it returns are shared among all readers, and must not be changed.
 */
export class EventLog {
  readonly #sql: ReturnType<typeof statements>;
  readonly #listeners = new Set<() => void>();
  readonly #cache = new LRUCache<number, Parsed>({
    maxSize: CACHED_CHARACTERS,
    sizeCalculation: ({ characters }) => characters + 400,
  });
  #head: number;
  #tail: number;
  #announced: number;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {
    this.#sql = statements(store);
    this.#head = this.storedHead();
    this.#tail = this.#storedTail();
    this.#announced = this.#head;
  }

  /** The last event that is on disk. */
  get head(): number {
    return this.#head;
  }

  /** The last event that has expired. */
  get tail(): number {
    return this.#tail;
  }

  /** Unlike `head`, this is also right in a command, beside a server that goes on recording. */
  storedHead(): number {
    return this.#sql.head.get()?.seq ?? 0;
  }

  /** Adds an event to the transaction in progress, and returns its number. */
  append({ name, data, scope, rowKey, keyedBy, addressee, actor, foundAt, cause }: NewEvent): number {
    const { lastInsertRowid } = this.store.table("events").insert({
      id: `evt_${randomUUID().replaceAll("-", "")}`,
      name,
      recordedAt: this.clock.now(),
      data: JSON.stringify(data),
      scope: JSON.stringify(scope),
      rowKey,
      keyedBy,
      addressee,
      actor,
      foundAt,
      cause: cause && JSON.stringify(cause),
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
    const cached = this.#cache.get(seq);
    if (cached) return cached.event;
    const row = this.store.table("events").find({ seq });
    return row && this.#parse(row).event;
  }

  timeOf(seq: number): number | undefined {
    return (this.#cache.peek(seq)?.event ?? this.#sql.timeOf.get({ seq }))?.recordedAt;
  }

  /** The events after `after` and up to `through`, of one name or of all. */
  page({ name, after, through = this.#head, limit }: PageRequest): LogPage {
    if (after >= through) return emptyPage(after);
    const events: LoggedEvent[] = [];
    let characters = 0;
    for (const { event, characters: more } of this.#read(name, after, through)) {
      if (events.length === limit || characters > PAGE_CHARACTERS)
        return { events, through: event.seq - 1, hasMore: true };
      characters += more;
      events.push(event);
    }
    return { events, through, hasMore: false };
  }

  /** Where a page must begin to hold the last `limit` events of a span. */
  startOfLast({ name, after, through, limit }: Span & { limit: number }): number {
    return this.#sql.nthLast.get({ name, after, through, offset: limit })?.seq ?? after;
  }

  /** The range that holds a type's events after `after`, as a list that is empty if there are none. */
  rangeOf(name: string, after: number): { after: number; through: number; count: number }[] {
    const { count = 0, first = 0 } = this.#sql.namedSpan.get({ name, after, through: this.#head }) ?? {};
    return count > 0 ? [{ after: first - 1, through: this.#head, count }] : [];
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

  /** Inside a transaction: removes the next step of events recorded before `time`, and returns how many. */
  expire(time: number): number {
    let seq = 0;
    // Only the leading run goes, so one event stamped by a wrong clock cannot take those before it along.
    for (const event of this.#sql.oldestTimes.iterate()) {
      if (event.recordedAt >= time) break;
      seq = event.seq;
    }
    const changes = this.store.table("events").remove({ seq: atMost(seq) });
    this.store.afterCommit(() => {
      this.#tail = this.#storedTail();
      if (changes > 0) this.#cache.clear();
    });
    return changes;
  }

  #storedTail(): number {
    return (this.store.table("events").all({}, "seq", 1)[0]?.seq ?? this.#head + 1) - 1;
  }

  /** From the cache for as long as it has every event, and then from the store. */
  *#read(name: string | undefined, after: number, through: number): Iterable<Parsed> {
    let seq = after;
    for (let passedOver = 0; seq < through && passedOver < MAX_PASSED_OVER; seq++) {
      const cached = this.#cache.peek(seq + 1);
      if (!cached) break;
      if (!name || cached.event.name === name) yield cached;
      else passedOver++;
    }
    if (seq === through) return;
    for (const row of this.store.table("events").iterate({ ...(name && { name }), seq: above(seq) }, "seq")) {
      if (row.seq > through) return;
      yield this.#cache.get(row.seq) ?? this.#parse(row);
    }
  }

  #parse(row: Stored<"events">): Parsed {
    const cause = row.cause === null ? undefined : JSON.parse(row.cause);
    const event = { ...row, data: JSON.parse(row.data), scope: JSON.parse(row.scope), cause };
    const parsed = { event, characters: row.data.length };
    if (row.seq <= this.#head) this.#cache.set(row.seq, parsed);
    return parsed;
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
