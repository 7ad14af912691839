import { sql } from "kysely";
import { type Clock, HOUR, isWithin } from "../../runtime/clock.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Stored } from "../../store/schema.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent } from "../event.ts";
import { passesFilters } from "../filters.ts";
import { STORED_HEAD } from "../log.ts";
import { withSureValues } from "../values.ts";
import { argumentsOf, type Watch, watchFrom } from "../watch.ts";
import { belongsTo, type Member } from "./holder.ts";

/** A person who reads an event type. `slot` is their place in each of its events' verdicts. */
export type Reader = Stored<"readers">;

type Key = Pick<Reader, "name" | "subject">;

/** `readAt` is written this seldom, so that an empty poll writes nothing. */
const NOTE_READS_MS = HOUR;
/** Someone with more different filters than this on one type is asked about all of its events. */
const MAX_FILTERS = 20;
const NO_FILTERS = "[]";

/** Who reads each event type, in any mode. `retention.ts` says how long they are remembered. */
export class Readers {
  readonly #add;

  constructor(private readonly parts: { store: Store; clock: Clock }) {
    // The lowest free slot keeps the answers short. What an earlier reader left in it is before `afterSeq`.
    this.#add = parts.store.prepare(
      (db, { name, subject, since, readAt }: Params<Key & Pick<Reader, "since" | "readAt">>) => {
        const slot = sql<number>`(SELECT min(free) FROM (SELECT 0 AS free UNION ALL SELECT slot + 1 FROM readers WHERE name = ${name})
        WHERE NOT EXISTS (SELECT 1 FROM readers WHERE name = ${name} AND slot = free))`;
        return db
          .replaceInto("readers")
          .values({ name, subject, since, readAt, slot, afterSeq: STORED_HEAD });
      },
    );
  }

  find({ subject, name }: Key): Reader | undefined {
    return this.parts.store.table("readers").find({ subject, name });
  }

  ofEvent(name: string): Reader[] {
    return this.parts.store.table("readers").all({ name }, "slot");
  }

  /** Notes that a member is reading. A new reader, or a new holder of the id, is one from the next event on. */
  async note(key: Key, member: Member): Promise<Reader> {
    const { store, clock } = this.parts;
    const now = clock.now();
    const isOwn = (reader?: Reader): reader is Reader => reader !== undefined && belongsTo(reader, member);
    const known = this.find(key);
    if (!isOwn(known)) {
      return store.commit(() => {
        if (!isOwn(this.find(key))) this.#add.run({ ...key, since: member.since, readAt: now });
        return this.find(key) as Reader;
      });
    }
    // If this write fails, the next read tries again.
    if (!isWithin(clock, known.readAt, NOTE_READS_MS))
      store.commit(() => store.table("readers").update(key, { readAt: now })).catch(() => {});
    return known;
  }

  /** Remembers what a reader filters by, so that the app need not be asked about what none of their watches wants. */
  async noteFilters(subject: string, watch: Watch): Promise<void> {
    const { store, clock } = this.parts;
    const key = { subject, name: watch.kind.name };
    const own = JSON.stringify(argumentsOf(watch));
    const known = store.table("readerFilters").all(key);
    const filters = known.length < MAX_FILTERS || known.some((one) => one.filters === own) ? own : NO_FILTERS;
    if (known.some((one) => one.filters === filters && isWithin(clock, one.readAt, NOTE_READS_MS))) return;
    await store.commit(() =>
      store.table("readerFilters").insert({ ...key, filters, readAt: clock.now() }, "replace"),
    );
  }

  /** Returns a test of whether any of a reader's watches may want an event. */
  interestOf({ subject, name }: Reader, kind: EventKind): (event: LoggedEvent) => boolean {
    const known = this.parts.store.table("readerFilters").all({ subject, name });
    const watches = known.map(({ filters }) => watchFrom(kind, JSON.parse(filters)));
    return (event) =>
      watches.length === 0 || watches.some((watch) => passesFilters(watch, withSureValues(kind, event)));
  }
}
