import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { expiry, type MonotonicClock, SECOND } from "../runtime/clock.ts";
import { type Access, ANSWER_LIFE_MS } from "./access/access.ts";
import type { AccessCheck } from "./access/check.ts";
import { type Caller, type FindCaller, mayCall, ownerOf } from "./caller.ts";
import type { Start } from "./cursor.ts";
import type { LoggedEvent } from "./event.ts";
import type { Feed, ReadPage } from "./feed.ts";
import type { EventLog } from "./log.ts";
import type { Pauses } from "./pauses.ts";
import { connectionEnded, HostUnavailable, noSuchEvent, notAMember, overLimit } from "./refusal.ts";
import type { Watch } from "./watch.ts";
import type { WatchList } from "./watch-list.ts";

const MAX_FOLLOWERS = 1000;
/** How many connections' worth of places one subject gets, however many connections it makes. */
const SUBJECT_SHARES = 2;
const PAGE = 100;
/** Events are handed over in bursts of about this much payload, since each burst costs a write to a socket. */
const BURST_CHARACTERS = 16_000;
const WAKE_AT_ONCE = 16;
const RETRY_MS = SECOND;

/** What a follower is told. Its place in the log from then on is the last event, or `after`. */
export type Update =
  | { type: "events"; events: LoggedEvent[] }
  | { type: "quiet" | "gap"; after: number }
  | { type: "unanswered"; error: HostUnavailable };

export interface Following {
  caller: Caller;
  watch: Watch;
  start: Start;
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
      pauses: Pauses;
      clock: MonotonicClock;
      watchList: WatchList;
      findCaller: FindCaller;
      maxPerConnection: number;
    },
  ) {
    parts.log.onAppend(() => this.nudge());
    parts.pauses.onChange(() => this.nudge());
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
  async *follow({ caller, watch, start, quietMs, signal }: Following): AsyncGenerator<Update, undefined> {
    const { feed, log, pauses, access, clock } = this.parts;
    const since = (time: number): number => clock.elapsed() - time;
    const lifeLeft = (): number => (caller.expiresAt ?? Number.POSITIVE_INFINITY) - clock.now();
    const { name } = watch.kind;
    let { after, at = clock.now() } = start;
    let spokeAt = clock.elapsed();
    let failing = false;
    access.forgetShared();

    while (!signal.aborted && !this.#stopped && lifeLeft() > 0) {
      const nudges = this.#nudges;
      const isDue = since(spokeAt) >= quietMs;
      const next = feed.resume(watch, { after, truncated: false, at });
      if (next.truncated) {
        [after, at] = [next.after, Math.max(clock.now(), pauses.lastDiscard(name)?.heldDroppedAt ?? 0)];
        yield { type: "gap", after };
      }
      const isPaused = pauses.isPaused(name);
      const check = access.shared(log.head);
      const page = await this.#read(check, caller, watch, after, { isDue, isPaused });
      const wasFailing: boolean = failing;
      failing = page instanceof HostUnavailable;

      if (page instanceof HostUnavailable) {
        if (!wasFailing) yield { type: "unanswered", error: page };
      } else {
        const isStale = expiry(clock, ANSWER_LIFE_MS);
        if (page.truncated) yield { type: "gap", after };
        let sent = 0;
        for (const events of burstsOf(page.events)) {
          if (isStale()) break;
          yield { type: "events", events };
          spokeAt = clock.elapsed();
          after = (events.at(-1) as LoggedEvent).seq;
          sent += events.length;
        }
        if (sent === page.events.length) after = page.through;
        if (sent > 0) continue;
      }
      if (isDue) {
        yield { type: "quiet", after };
        spokeAt = clock.elapsed();
      }
      const news = page instanceof HostUnavailable || after < page.through ? undefined : page.news;
      const isBehind = !failing && ((after < log.head && !isPaused && !news) || nudges !== this.#nudges);
      const restMs = Math.min(quietMs - since(spokeAt), lifeLeft(), failing ? RETRY_MS : quietMs);
      await (isBehind ? nextTurn() : this.#sleep(restMs, signal, news));
    }
  }

  /** Throws if the connection has ended, been suspended or lost the event's tool, or the watch was stopped. */
  confirm(caller: Caller, watch: Watch): void {
    const { findCaller, watchList } = this.parts;
    const { kind } = watch;
    const current = findCaller(caller.connectionId);
    if (!current) throw connectionEnded();
    if (current.suspendedAt !== null) throw notAMember();
    if (!mayCall(current, kind.tool)) throw noSuchEvent(kind.name);
    watchList.refuseIfStopped(watchList.idOf(caller, watch));
  }

  /** Has every follower look again at the log and at its connection. */
  nudge(): void {
    this.#nudges++;
    void this.#wakeSleepers();
  }

  stop(): void {
    this.#stopped = true;
    this.nudge();
  }

  async #read(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    after: number,
    { isDue, isPaused }: { isDue: boolean; isPaused: boolean },
  ): Promise<ReadPage | HostUnavailable> {
    const { feed, log } = this.parts;
    const { name } = watch.kind;
    try {
      // Other types' events wake every follower, and must not make each of them question the host.
      if (isDue || (!isPaused && log.page({ name, after, through: check.head, limit: 0 }).hasMore)) {
        const standing = await feed.standing(check, caller, watch.kind);
        if (standing !== "good") throw standing === "left" ? notAMember() : noSuchEvent(name);
        if (isDue) await feed.noteReading(check, caller, watch);
      }
      return await feed.read(check, caller, watch, { after, limit: PAGE });
    } catch (error) {
      if (error instanceof HostUnavailable) return error;
      throw error;
    } finally {
      this.confirm(caller, watch);
    }
  }

  // A group at a time. A thousand reads at once would all be in memory at once.
  async #wakeSleepers(): Promise<void> {
    for (const [i, wake] of [...this.#sleepers].entries()) {
      if (i > 0 && i % WAKE_AT_ONCE === 0) await sleep(1);
      wake();
    }
  }

  #sleep(ms: number, signal: AbortSignal, news?: Promise<true>): Promise<void> {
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
      news?.then(wake);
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

function* burstsOf(events: LoggedEvent[]): Iterable<LoggedEvent[]> {
  let burst: LoggedEvent[] = [];
  let characters = 0;
  for (const event of events) {
    burst.push(event);
    characters += sizeOf(event);
    if (characters < BURST_CHARACTERS) continue;
    yield burst;
    [burst, characters] = [[], 0];
  }
  if (burst.length > 0) yield burst;
}

const sizes = new WeakMap<LoggedEvent, number>();

/** About what an event takes on the wire. Every follower asks of the same objects. */
function sizeOf(event: LoggedEvent): number {
  const size = sizes.get(event) ?? JSON.stringify(event.data).length + 300;
  sizes.set(event, size);
  return size;
}
