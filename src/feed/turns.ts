// Counts how long agents have been answering each other, so that a loop can be stopped at a write and no event is dropped.
//
// What a person does is turn 0, and the root of an exchange. A write is one turn more than the deepest event that its
// connection was given about that item, in the item's newest exchange. The event that the write causes has that turn.
//
//   Ada comments (0) ─▶ Ben's agent answers (1) ─▶ Cy's agent answers that (2) ─▶ … ─▶ (5) waits for approval
//
// A connection is not given its own events, so twenty writes of one run are all in one turn. Three more rules:
//
// - A write to an item of which the connection was given nothing counts from its latest event. One that it has yet
//   to answer stays the latest for a while, or people who are busy elsewhere would keep an exchange going.
// - A deeper event about another item, given since the last about this one, adds a turn. So an exchange can be followed
//   from item to item.
// - Among three or more agents, an answer to an agent also counts from the others' writes that are yet to be given to it.
//   Each answers all the rest, so five who are behind with their events would otherwise write 425 times.
import { sql } from "kysely";
import { type Clock, MINUTE } from "../runtime/clock.ts";
import type { Catalog } from "../source/catalog.ts";
import type { Tables } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import type { Table } from "../store/table.ts";
import { type Caller, mayAct } from "./caller.ts";
import type { LoggedEvent, Turn } from "./event.ts";
import { type Item, itemsIn } from "./items.ts";
import { HostUnavailable } from "./refusal.ts";

/** The `item` under which a connection's latest event is kept. */
const LATEST = "";
/** How long an agent may take to answer an event. */
const ANSWER_MS = 10 * MINUTE;

export class Turns {
  readonly #counts: Table<Tables["turns"]>;
  readonly #othersIn;

  constructor(private readonly parts: { store: Store; catalog: Catalog; clock: Clock }) {
    this.#counts = parts.store.table("turns");
    this.#othersIn = parts.store.prepare(
      (db, p: Params<{ connectionId: string; item: string; rootSeq: number }>) =>
        db
          .selectFrom("writes")
          .select([
            sql<number>`count(DISTINCT connectionId)`.as("count"),
            db.fn.max<number>("turn").as("deepest"),
          ])
          .where("item", "=", p.item)
          .where("rootSeq", "=", p.rootSeq)
          .where("connectionId", "!=", p.connectionId),
    );
  }

  /** Call it before events leave. It resolves once a restart cannot forget their turns, or throws HostUnavailable. */
  async noteGiven(caller: Caller, events: LoggedEvent[]): Promise<void> {
    if (events.length === 0 || !mayAct(caller)) return;
    const noted = this.parts.store.commit(() => {
      for (const event of events) this.#give(caller.connectionId, event);
    });
    // What people did does not wait for the disk: to forget it stops a write too early at worst.
    if (!events.some(({ cause }) => cause)) return void noted.catch(() => {});
    await noted.catch((error) => Promise.reject(new HostUnavailable(error)));
  }

  /** Inside a transaction: the turn of a write that the connection makes now. */
  take(connectionId: string, item: Item["key"] | undefined): Turn {
    const latest = this.#counts.find({ connectionId, item: LATEST });
    if (!latest) return { rootSeq: 0, turn: 1 };
    this.#counts.update({ connectionId, item: LATEST }, { isAnswered: 1 });
    const here = item && this.#counts.find({ connectionId, item });
    if (!here) return { rootSeq: latest.rootSeq, turn: latest.turn + 1 };

    const isFromElsewhere = latest.seq > here.seq && latest.turn > here.turn;
    const answered = isFromElsewhere ? { ...here, turn: here.turn + 1, seq: latest.seq } : here;
    if (isFromElsewhere) this.#counts.insert(answered, "replace");
    const { rootSeq, turn } = answered;
    const others = turn > 0 ? this.#othersIn.get({ connectionId, item, rootSeq }) : undefined;
    return { rootSeq, turn: Math.max(turn, others && others.count > 1 ? others.deepest : 0) + 1 };
  }

  // Webhooks go out of order, and a poll can go back, so an event counts only where it is the deeper or the later.
  #give(connectionId: string, { seq, cause, data }: LoggedEvent): void {
    const { catalog, clock } = this.parts;
    const { rootSeq = seq, turn = 0 } = cause ?? {};
    const given = { connectionId, rootSeq, turn, seq, givenAt: clock.now(), isAnswered: 0 } as const;
    const latest = this.#counts.find({ connectionId, item: LATEST });
    const items = itemsIn(catalog, data);
    let isElsewhere = items.length > 0;
    for (const { key: item } of items) {
      const here = this.#counts.find({ connectionId, item });
      if (here && latest && here.seq >= latest.seq && here.rootSeq === latest.rootSeq) isElsewhere = false;
      if (!here || rootSeq > here.rootSeq || (rootSeq === here.rootSeq && turn >= here.turn))
        this.#counts.insert({ ...given, item, seq: Math.max(seq, here?.seq ?? 0) }, "replace");
    }
    const isAwaited =
      latest && !latest.isAnswered && latest.turn > turn && given.givenAt - latest.givenAt < ANSWER_MS;
    if (seq > (latest?.seq ?? 0) && !(isAwaited && isElsewhere))
      this.#counts.insert({ ...given, item: LATEST }, "replace");
  }
}
