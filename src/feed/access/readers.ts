import { type Selectable, sql } from "kysely";
import { type Clock, DAY, HOUR } from "../../runtime/clock.ts";
import type { Tables } from "../../store/migrations/index.ts";
import type { Cleaner } from "../../store/retention.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";
import type { Member } from "./check.ts";
import { belongsTo } from "./members.ts";

/** A person who reads an event type. `slot` is their place in each of its events' answers. */
export type Reader = Selectable<Tables["readers"]>;

type Key = Pick<Reader, "name" | "subject">;

/** `readAt` is written this seldom, so that an empty poll writes nothing. */
const NOTE_READS_MS = HOUR;
/** A webhook's last cursor can be a lease newer than its last refresh. */
const LONGEST_LEASE_MS = DAY;

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<Key>) =>
      db.selectFrom("readers").selectAll().where("subject", "=", p.subject).where("name", "=", p.name),
    ),
    ofEvent: store.prepare((db, p: Params<{ name: string }>) =>
      db.selectFrom("readers").selectAll().where("name", "=", p.name).orderBy("slot"),
    ),
    // The lowest free slot keeps the answers short. What an earlier reader left in it is before `afterSeq`.
    add: store.prepare((db, p: Params<Key & { since: string; now: number }>) =>
      db.replaceInto("readers").values({
        name: p.name,
        subject: p.subject,
        since: p.since,
        readAt: p.now,
        afterSeq: sql`coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0)`,
        slot: sql`(SELECT min(free) FROM (SELECT 0 AS free UNION ALL SELECT slot + 1 FROM readers WHERE name = ${p.name})
          WHERE NOT EXISTS (SELECT 1 FROM readers WHERE name = ${p.name} AND slot = free))`,
      }),
    ),
    noteRead: store.prepare((db, p: Params<Key & { now: number }>) =>
      db
        .updateTable("readers")
        .set({ readAt: p.now })
        .where("subject", "=", p.subject)
        .where("name", "=", p.name),
    ),
    forgetIdle: store.prepare((db, p: Params<{ before: number }>) =>
      db
        .deleteFrom("readers")
        .where("readAt", "<", p.before)
        .where(
          sql<boolean>`(subject, name) NOT IN (
            SELECT subject, name FROM subscriptions WHERE endedAt IS NULL AND subject IS NOT NULL)`,
        ),
    ),
  };
}

/** Who reads each event type, in any mode. A reader is remembered for as long as a cursor of theirs can be. */
export class Readers {
  readonly cleaners: Cleaner[];
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; clock: Clock; retentionMs: number }) {
    this.#sql = statements(parts.store);
    const keepMs = parts.retentionMs + LONGEST_LEASE_MS + NOTE_READS_MS;
    this.cleaners = [(now) => this.#sql.forgetIdle.run({ before: now - keepMs }).changes];
  }

  find(key: Key): Reader | undefined {
    return this.#sql.find.get(key);
  }

  ofEvent(name: string): Reader[] {
    return this.#sql.ofEvent.all({ name });
  }

  /** Notes that a member is reading. A new reader, or a new holder of the id, is one from the next event on. */
  async note(key: Key, member: Member): Promise<Reader> {
    const { store, clock } = this.parts;
    const now = clock.now();
    const known = this.#own(key, member);
    if (!known) {
      return store.commit(() => {
        if (!this.#own(key, member)) this.#sql.add.run({ ...key, since: member.since ?? "", now });
        return this.find(key) as Reader;
      });
    }
    // If this write fails, the next read tries again.
    if (Math.abs(now - known.readAt) >= NOTE_READS_MS)
      store.commit(() => this.#sql.noteRead.run({ ...key, now })).catch(() => {});
    return known;
  }

  #own(key: Key, member: Member): Reader | undefined {
    const reader = this.find(key);
    return reader && belongsTo(reader, member) ? reader : undefined;
  }
}
