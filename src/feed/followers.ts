import { setImmediate as nextTurn } from "node:timers/promises";
import { type Clock, SECOND } from "../runtime/clock.ts";
import { type Access, ANSWER_LIFE_MS } from "./access.ts";
import { type Caller, type FindCaller, mayCall, ownerOf } from "./caller.ts";
import type { LoggedEvent } from "./event.ts";
import type { Feed } from "./feed.ts";
import type { Inquiry } from "./inquiry.ts";
import type { EventLog, Page } from "./log.ts";
import { connectionEnded, noSuchEvent, notAMember, overLimit, Unanswered } from "./refusal.ts";
import type { Watch } from "./watch.ts";

const MAX_FOLLOWERS = 1000;
/** How many connections' worth of places one subject gets, however many connections it makes. */
const SUBJECT_SHARES = 2;
const PAGE = 100;
const RETRY_MS = SECOND;

/** What a follower is told. `after` is its place in the log from then on. */
export type Update =
  | { type: "event"; event: LoggedEvent; after: number }
  | { type: "quiet" | "gap"; after: number }
  | { type: "unanswered"; error: Unanswered };

export interface Following {
  caller: Caller;
  watch: Watch;
  after: number;
  /** How long it may hear nothing before it gets a "quiet". */
  quietMs: number;
  signal: AbortSignal;
}

/** Callers who hold a request open: streams, and the waiting tool. */
export class Followers {
  readonly #counts = new Map<string, number>();
  readonly #sleepers = new Set<() => void>();
  #total = 0;
  #nudges = 0;
  #stopped = false;

  constructor(
    private readonly parts: {
      feed: Feed;
      log: EventLog;
      access: Access;
      clock: Clock;
      findCaller: FindCaller;
      maxPerConnection: number;
    },
  ) {
    parts.log.onAppend(() => this.nudge());
  }

  get count(): number {
    return this.#total;
  }

  /** Takes one of a connection's places until `signal` aborts, or refuses. */
  reserve(caller: Caller, signal: AbortSignal): void {
    const { connectionId } = caller;
    const owner = ownerOf(caller);
    const max = this.parts.maxPerConnection;
    if ((this.#counts.get(connectionId) ?? 0) >= max) {
      throw overLimit("streamsPerConnection", max, `A connection may hold ${max} streams open`);
    }
    const maxOwned = SUBJECT_SHARES * max;
    if ((this.#counts.get(owner) ?? 0) >= maxOwned)
      throw overLimit("streamsPerSubject", maxOwned, `One account may hold ${maxOwned} streams open`);
    if (this.#total >= MAX_FOLLOWERS)
      throw overLimit("streams", MAX_FOLLOWERS, "The server has too many open streams");
    if (signal.aborted) return;
    this.#count([connectionId, owner], 1);
    signal.addEventListener("abort", () => this.#count([connectionId, owner], -1), { once: true });
  }

  /**
   * Replays, then follows. It reads the log only when asked for the next update, so a reader that stalls
   * costs one page. It throws a Refusal when access ends, and returns when the server or the credential does.
   */
  async *follow({
    caller,
    watch,
    after: start,
    quietMs,
    signal,
  }: Following): AsyncGenerator<Update, undefined> {
    const { log, access, clock } = this.parts;
    const since = (time: number): number => Math.abs(clock.now() - time);
    const lifeLeft = (): number => (caller.expiresAt ?? Number.POSITIVE_INFINITY) - clock.now();
    let after = start;
    let spokeAt = clock.now();
    let failing = false;
    access.forgetShared();

    while (!signal.aborted && !this.#stopped && lifeLeft() > 0) {
      const nudges = this.#nudges;
      const isDue = since(spokeAt) >= quietMs;
      if (after < log.head && after < log.tail) {
        after = log.tail;
        yield { type: "gap", after };
      }
      const inquiry = access.shared(log.head);
      const page = await this.#read(inquiry, caller, watch, after, isDue);
      const wasFailing: boolean = failing;
      failing = page instanceof Unanswered;

      if (page instanceof Unanswered) {
        if (!wasFailing) yield { type: "unanswered", error: page };
      } else {
        const checkedAt = clock.now();
        let sent = 0;
        for (const event of page.events) {
          if (since(checkedAt) > ANSWER_LIFE_MS) break;
          yield { type: "event", event, after: event.seq };
          spokeAt = clock.now();
          after = event.seq;
          sent++;
        }
        if (sent === page.events.length) after = page.through;
        if (sent > 0) continue;
      }
      if (isDue) {
        yield { type: "quiet", after };
        spokeAt = clock.now();
      }
      const isBehind = !failing && (after < log.head || nudges !== this.#nudges);
      const restMs = Math.min(quietMs - since(spokeAt), lifeLeft(), failing ? RETRY_MS : quietMs);
      await (isBehind ? nextTurn() : this.#sleep(restMs, signal));
    }
  }

  /** Throws if the connection has ended, been suspended or lost the event's tool, since its request began. */
  confirm({ connectionId }: Caller, { kind }: Watch): void {
    const current = this.parts.findCaller(connectionId);
    if (!current) throw connectionEnded();
    if (current.suspendedAt !== null) throw notAMember();
    if (!mayCall(current, kind.tool)) throw noSuchEvent(kind.name);
  }

  /** Has every follower look again at the log and at its connection. */
  nudge(): void {
    this.#nudges++;
    for (const wake of this.#sleepers) wake();
  }

  stop(): void {
    this.#stopped = true;
    this.nudge();
  }

  async #read(
    inquiry: Inquiry,
    caller: Caller,
    watch: Watch,
    after: number,
    isDue: boolean,
  ): Promise<Page | Unanswered> {
    const { feed, log } = this.parts;
    const { name } = watch.kind;
    try {
      // Other types' events wake every follower, and must not make each of them question the host.
      if (isDue || log.page({ name, after, through: inquiry.head, limit: 0 }).hasMore) {
        const standing = await feed.standing(inquiry, caller, watch.kind);
        if (standing !== "good") throw standing === "left" ? notAMember() : noSuchEvent(name);
        if (isDue) await feed.noteReading(inquiry, caller, watch);
      }
      return await feed.read(inquiry, caller, watch, { after, limit: PAGE });
    } catch (error) {
      if (error instanceof Unanswered) return error;
      throw error;
    } finally {
      this.confirm(caller, watch);
    }
  }

  #sleep(ms: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted || this.#stopped) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        signal.removeEventListener("abort", wake);
        this.#sleepers.delete(wake);
        resolve();
      };
      const cancel = this.parts.clock.after(Math.max(0, ms), wake);
      signal.addEventListener("abort", wake);
      this.#sleepers.add(wake);
    });
  }

  #count(holders: string[], change: number): void {
    this.#total += change;
    for (const holder of holders) {
      const count = (this.#counts.get(holder) ?? 0) + change;
      if (count === 0) this.#counts.delete(holder);
      else this.#counts.set(holder, count);
    }
  }
}
