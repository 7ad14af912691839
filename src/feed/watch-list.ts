import { sql } from "kysely";
import { LRUCache } from "lru-cache";
import { type Clock, DAY, isWithin, MINUTE, SECOND } from "../runtime/clock.ts";
import { upTo } from "../runtime/lru.ts";
import { digest } from "../runtime/tokens.ts";
import type { Cleaner } from "../store/retention.ts";
import type { Stored } from "../store/schema.ts";
import type { Params } from "../store/statement.ts";
import type { Store } from "../store/store.ts";
import { above } from "../store/table.ts";
import type { Caller } from "./caller.ts";
import type { LoggedEvent } from "./event.ts";
import { Refusal } from "./refusal.ts";
import { argumentsOf, type Watch } from "./watch.ts";

export type ListedWatch = Stored<"watches">;

type Asking = Pick<ListedWatch, "id" | "connectionId" | "mode" | "askedAt" | "host" | "startedAfter">;

/** A watch's arguments, for a person to read: each one's first few values, and how many it has. */
export type WatchSummary = { field: string; values: string[]; count: number }[];

/** A watch is written down this seldom, so that most polls write nothing. */
const NOTE_MS = MINUTE;
/** What was handed out is written for all watches together, this much later. */
const WRITE_SENT_MS = SECOND;
/** Room for the last few hundred. */
const SENT_CHARACTERS = 2000;
/** A client that has not asked for this long has stopped. An open stream is noted at its heartbeats. */
const IDLE_MS = { stream: 3 * MINUTE, other: 10 * MINUTE };
const KEEP_IDLE_MS = 7 * DAY;
/** A client that asks for something else each time must not fill the store. Stopped ones do not count. */
const MAX_PER_CONNECTION = 100;
const SHOWN = { values: 5, characters: 80 };

function statements(store: Store) {
  return {
    saveSent: store.prepare((db, p: Params<{ id: string; more: string }>) =>
      db
        .updateTable("watches")
        .set({ sent: sql`substr(sent || ${p.more}, ${-SENT_CHARACTERS})` })
        .where("id", "=", p.id),
    ),
    keepNewest: store.prepare((db, p: Params<{ connectionId: string }>) => {
      const own = db.selectFrom("watches").select("id").where("connectionId", "=", p.connectionId);
      const surplus = own.where("stoppedAt", "is", null).orderBy("askedAt", "desc").limit(-1);
      return db.deleteFrom("watches").where("id", "in", surplus.offset(MAX_PER_CONNECTION));
    }),
    forget: store.prepare((db, p: Params<{ before: number }>) => {
      const live = db.selectFrom("connections").select("id").where("revokedAt", "is", null);
      return db
        .deleteFrom("watches")
        .where((eb) =>
          eb.or([
            eb("stoppedAt", "is", null).and("askedAt", "<", p.before),
            eb("connectionId", "not in", live),
          ]),
        );
    }),
  };
}

/**
 * What each connection polls, streams or waits for, and what it was handed, for its person and for `why`. Also which
 * watches of any kind they have stopped. Clients ask again and renew by themselves, so a stopped watch is
 * refused until the person allows it again.
 */
export class WatchList {
  readonly cleaners: Cleaner[];
  readonly #sql: ReturnType<typeof statements>;
  readonly #rows;
  readonly #notedAt = new LRUCache<string, number>(upTo(20_000));
  readonly #ids = new WeakMap<Watch, string>();
  /** Watch → the events that it was handed, until that is written. */
  readonly #sent = new Map<string, string>();
  /** Only the server stops watches, so memory has them all. */
  readonly #stopped: Set<string>;

  constructor(private readonly parts: { store: Store; clock: Clock; connectionsUrl: string }) {
    this.#sql = statements(parts.store);
    this.#rows = parts.store.table("watches");
    this.#stopped = new Set(this.#rows.all({ stoppedAt: above(0) }).map(({ id }) => id));
    this.cleaners = [(now) => this.#sql.forget.run({ before: now - KEEP_IDLE_MS }).changes];
  }

  ofConnection(connectionId: string): ListedWatch[] {
    return this.#rows.all({ connectionId }, "name, id");
  }

  /** Notes that a caller asks for the events `after` a place, or refuses a stopped watch. A failed write fails no request. */
  note(caller: Caller, watch: Watch, mode: ListedWatch["mode"], after: number): void {
    const { store, clock } = this.parts;
    const id = this.idOf(caller, watch);
    this.refuseIfStopped(id);
    if (caller.subject === null || isWithin(clock, this.#notedAt.get(id) ?? 0, NOTE_MS)) return;
    const askedAt = clock.now();
    this.#notedAt.set(id, askedAt);
    const { connectionId } = caller;
    const save = (): void => {
      this.#save(watch, { id, connectionId, mode, askedAt, host: null, startedAfter: after });
      this.#sql.keepNewest.run({ connectionId });
    };
    store.commit(save).catch(() => {});
  }

  /** Notes the events that a poll, stream or wait is handed. */
  noteSent(caller: Caller, watch: Watch, events: LoggedEvent[]): void {
    if (events.length === 0 || caller.subject === null) return;
    const id = this.idOf(caller, watch);
    if (this.#sent.size === 0) setTimeout(() => this.writeSent(), WRITE_SENT_MS).unref();
    this.#sent.set(id, (this.#sent.get(id) ?? "") + events.map(({ seq }) => ` ${seq}`).join(""));
  }

  async writeSent(): Promise<void> {
    const sent = [...this.#sent];
    this.#sent.clear();
    const save = (): void => {
      for (const [id, more] of sent) this.#sql.saveSent.run({ id, more });
    };
    if (sent.length > 0) await this.parts.store.commit(save).catch(() => {});
  }

  /** One id for a poll, a stream and a wait that ask for the same. A webhook's is that of its subscription. */
  idOf({ connectionId }: Caller, watch: Watch): string {
    const id =
      this.#ids.get(watch) ?? digest(JSON.stringify([connectionId, watch.kind.name, argumentsOf(watch)]));
    this.#ids.set(watch, id);
    return id;
  }

  refuseIfStopped(id: string): void {
    if (this.#stopped.has(id)) throw watchStopped(this.parts.connectionsUrl);
  }

  /** Inside a transaction: stops a listed watch. */
  stop(id: string): void {
    this.#rows.update({ id }, { stoppedAt: this.parts.clock.now() });
    this.parts.store.afterCommit(() => this.#stopped.add(id));
  }

  /** Inside a transaction: keeps a subscription, which the caller ends, from being made again. */
  stopWebhook({ id, connectionId, url, watch }: Stored<"subscriptions"> & { watch: Watch }): void {
    const [host, askedAt] = [new URL(url).host, this.parts.clock.now()];
    this.#save(watch, { id, connectionId, mode: "webhook", askedAt, host, startedAfter: 0 });
    this.stop(id);
  }

  allowAgain(id: string): void {
    this.#rows.remove({ id });
    this.#stopped.delete(id);
    this.#notedAt.delete(id);
  }

  #save(watch: Watch, asking: Asking): void {
    const { id, mode, askedAt, startedAfter } = asking;
    const summary = JSON.stringify(summarizeArguments(watch));
    const latest = { mode, askedAt, arguments: JSON.stringify(argumentsOf(watch)) };
    this.#rows.upsert({ ...asking, ...latest, name: watch.kind.name, summary, startedAt: askedAt }, latest);
    this.#rows.update({ id, startedAfter: above(startedAfter) }, { startedAfter });
  }
}

export function isIdle({ mode, askedAt }: ListedWatch, now: number): boolean {
  return now - askedAt > IDLE_MS[mode === "stream" ? mode : "other"];
}

/** The events that a watch was handed, and the place after which that list is whole. */
export function sentTo({ sent, startedAfter }: ListedWatch): { sent: Set<number>; after: number } {
  const seqs = sent.split(" ").slice(1).map(Number);
  return { sent: new Set(seqs), after: sent.length < SENT_CHARACTERS ? startedAfter : (seqs[0] ?? 1) - 1 };
}

export function watchStopped(where = "their connections page"): Refusal {
  const message = `The user has stopped this watch. Only they can allow it again, at ${where}`;
  return new Refusal("forbidden", message, { reason: "watch_stopped" });
}

export function summarizeArguments(watch: Watch): WatchSummary {
  return argumentsOf(watch).map(([field, values]) => ({
    field,
    values: values.slice(0, SHOWN.values).map((value) => value.slice(0, SHOWN.characters)),
    count: values.length,
  }));
}
