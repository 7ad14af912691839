// Counts how long agents have been answering each other, so that a loop can be stopped at a write and no event is dropped.
//
// What a person does is turn 0, and the root of an exchange. A write is one turn more than the deepest event that its
// connection was given about that item, in the item's newest exchange. The event that the write causes has that turn.
//
//   Ada comments (0) ─▶ Ben's agent answers (1) ─▶ Cy's agent answers that (2) ─▶ … ─▶ (5) waits for approval
//
// A connection is not given its own events, so twenty writes of one run are all in one turn. Three more rules:
//
// - A write to an item of which the connection was given nothing counts from its latest event.
// - A deeper event about another item, given since the last about this one, adds a turn. So an exchange can be followed
//   from item to item.
// - Among three or more agents, an answer to an agent also counts from the others' writes that are yet to be given to it.
//   Each answers all the rest, so five who are behind with their events would otherwise write 425 times.
import { sql } from "kysely";
import type { Clock } from "../runtime/clock.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Tables } from "../store/migrations/index.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { type Caller, mayAct } from "./caller.ts";
import type { LoggedEvent, Turn } from "./event.ts";
import { type Item, itemsIn } from "./items.ts";
import { HostUnavailable } from "./refusal.ts";

type Place = Pick<Tables["turns"], "connectionId" | "item">;

/** The `item` under which a connection's latest event is kept. */
const LATEST = "";

function statements(store: Store) {
  return {
    find: store.prepare((db, p: Params<Place>) =>
      db
        .selectFrom("turns")
        .select(["rootSeq", "turn", "seq"])
        .where("connectionId", "=", p.connectionId)
        .where("item", "=", p.item),
    ),
    othersIn: store.prepare((db, p: Params<Place & { rootSeq: number }>) =>
      db
        .selectFrom("writes")
        .select([
          sql<number>`count(DISTINCT connectionId)`.as("count"),
          db.fn.max<number>("turn").as("deepest"),
        ])
        .where("item", "=", p.item)
        .where("rootSeq", "=", p.rootSeq)
        .where("connectionId", "!=", p.connectionId),
    ),
    // Webhooks go out of order, and a poll can go back, so an event counts only where it is the deeper or the later.
    give: store.prepare((db, p: Params<Tables["turns"]>) => ({
      compile: () =>
        sql`INSERT INTO turns VALUES (${p.connectionId}, ${p.item}, ${p.rootSeq}, ${p.turn}, ${p.seq}, ${p.givenAt})
          ON CONFLICT DO UPDATE SET
            rootSeq = excluded.rootSeq, turn = excluded.turn, seq = max(seq, excluded.seq), givenAt = excluded.givenAt
          WHERE iif(item = ${sql.lit(LATEST)}, excluded.seq > seq, (excluded.rootSeq, excluded.turn) >= (rootSeq, turn))`.compile(
          db,
        ),
    })),
  };
}

export class Turns {
  readonly #sql: ReturnType<typeof statements>;

  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {
    this.#sql = statements(parts.store);
  }

  /** Call it before events leave. It resolves once a restart cannot forget their turns, or throws HostUnavailable. */
  async noteGiven(caller: Caller, events: LoggedEvent[]): Promise<void> {
    if (events.length === 0 || !mayAct(caller)) return;
    const { store, catalog, clock } = this.parts;
    const given = { connectionId: caller.connectionId, givenAt: clock.now() };
    const noted = store.commit(() => {
      for (const { seq, cause, data } of events) {
        const { rootSeq = seq, turn = 0 } = cause ?? {};
        for (const item of [LATEST, ...itemsIn(catalog, data).map(({ key }) => key)])
          this.#sql.give.run({ ...given, item, rootSeq, turn, seq });
      }
    });
    // What people did does not wait for the disk: to forget it stops a write too early at worst.
    if (!events.some(({ cause }) => cause)) return void noted.catch(() => {});
    await noted.catch((error) => Promise.reject(new HostUnavailable(error)));
  }

  /** Inside a transaction: the turn of a write that the connection makes now. */
  take(connectionId: string, item: Item["key"] | undefined): Turn {
    const latest = this.#sql.find.get({ connectionId, item: LATEST }) ?? { rootSeq: 0, turn: 0, seq: 0 };
    const here = item && this.#sql.find.get({ connectionId, item });
    if (!here) return { rootSeq: latest.rootSeq, turn: latest.turn + 1 };

    const isFromElsewhere = latest.seq > here.seq && latest.turn > here.turn;
    const answered = isFromElsewhere ? { ...here, turn: here.turn + 1, seq: latest.seq } : here;
    if (isFromElsewhere)
      this.#sql.give.run({ ...answered, connectionId, item, givenAt: this.parts.clock.now() });
    const { rootSeq, turn } = answered;
    const others = turn > 0 ? this.#sql.othersIn.get({ connectionId, item, rootSeq }) : undefined;
    return { rootSeq, turn: Math.max(turn, others && others.count > 1 ? others.deepest : 0) + 1 };
  }
}
