import { SECOND } from "../runtime/clock.ts";
import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Access } from "./access/access.ts";
import type { AccessCheck, Member } from "./access/check.ts";
import type { Readers } from "./access/readers.ts";
import type { AccessRule, Admitted, Standing } from "./access/rule.ts";
import type { Caller, Person } from "./caller.ts";
import type { Start } from "./cursor.ts";
import type { LoggedEvent } from "./event.ts";
import type { History } from "./history.ts";
import { type EventLog, emptyPage, type LogPage } from "./log.ts";
import type { Pauses } from "./pauses.ts";
import { HostUnavailable, noSuchEvent, notAMember, Refusal } from "./refusal.ts";
import { namedIds, parseWatch, type Watch } from "./watch.ts";

/** What a read may pass over before it returns empty-handed, so that one request's work is bounded. */
const MAX_PAGES_PER_READ = 20;
const MAX_READ_MS = 2 * SECOND;
const MIN_PAGE = 250;
/** Each of these events can cost a request to the app. */
export const API_PAGE = 16;

export interface WatchRequest {
  name: string;
  arguments?: Record<string, unknown>;
}

/** `truncated` says that the page passes over an event that will never have an answer. */
export type ReadPage = LogPage & { truncated?: boolean };

interface Parts {
  catalog: Catalog;
  log: EventLog;
  history: History;
  pauses: Pauses;
  access: Access;
  readers: Readers;
  rule: AccessRule;
}

/** The one way out of the log. Poll, stream and webhook all pass through `admit`, which applies `rule.ts`. */
export class Feed {
  constructor(private readonly parts: Parts) {}

  /** The event types that exist for a person. */
  async offer(person: Person): Promise<{ events: EventKind[] }> {
    const { catalog, access } = this.parts;
    const check = access.newCheck();
    if (!(await this.memberOf(check, person))) throw notAMember();
    const kinds = [...catalog.events.values()];
    const standings = await Promise.all(kinds.map((kind) => this.standing(check, person, kind)));
    return { events: kinds.filter((_, i) => standings[i] === "good") };
  }

  memberOf(check: AccessCheck, person: Person): Promise<Member | undefined> {
    return this.parts.rule.memberOf(check, person);
  }

  standing(check: AccessCheck, person: Person, kind: EventKind | undefined): Promise<Standing> {
    return this.parts.rule.standing(check, person, kind);
  }

  /** Begins or continues a watch. From here on, the caller is among those who are asked about as events are recorded. */
  async open(
    check: AccessCheck,
    caller: Caller,
    request: WatchRequest,
    options: { starting: boolean },
  ): Promise<Watch> {
    const watch = await this.watchOf(check, caller, request, options);
    await this.noteReading(check, caller, watch);
    return watch;
  }

  /** Checks a request to watch. A watch that is `starting` may name only ids that the caller holds. */
  async watchOf(
    check: AccessCheck,
    caller: Caller,
    request: WatchRequest,
    { starting }: { starting: boolean },
  ): Promise<Watch> {
    const kind = this.parts.catalog.events.get(request.name);
    const standing = await this.standing(check, caller, kind);
    if (standing === "left") throw notAMember();
    if (standing === "not_offered" || !kind) throw noSuchEvent(request.name);

    const watch = { ...parseWatch(kind, request.arguments), openedAfter: check.head };
    const named = starting ? namedIds(watch) : [];
    const held = new Set(await check.keepHeld(caller.subject, named, ({ need }) => [need]));
    const foreign = named.find((entry) => !held.has(entry));
    if (foreign) {
      const field = `arguments.${foreign.field}`;
      throw new Refusal("forbidden", `${field} names "${foreign.need[1]}", which you have no access to`, {
        field,
      });
    }
    return watch;
  }

  /** Keeps a caller remembered as a reader. A request that stays open for long repeats it. */
  async noteReading(check: AccessCheck, caller: Caller, { kind }: Watch): Promise<void> {
    const member = await this.memberOf(check, caller);
    if (member && caller.subject !== null)
      await this.parts.readers.note({ name: kind.name, subject: caller.subject }, member);
  }

  /** Where an opened watch begins. Nobody knows what a person could see before they were a reader, so that is skipped. */
  startOf(
    { subject }: Caller,
    { kind: { name } }: Watch,
    request: { cursor?: string | null; maxAgeMs?: number },
  ): Start {
    const { log, history, readers, pauses } = this.parts;
    const start = history.startOf(request.cursor, request.maxAgeMs);
    // Most polls are at the end of the log, and so need no lookup.
    const first =
      subject === null || start.after >= log.head ? 0 : (readers.find({ name, subject })?.afterSeq ?? 0);
    return pauses.skipDiscarded(name, start.after < first ? { after: first, truncated: true } : start);
  }

  /** Of `events`, those that the watch asks for and the caller may see. Throws HostUnavailable if all must wait. */
  admit(check: AccessCheck, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<Admitted> {
    return this.parts.rule.admit(check, caller, watch, events);
  }

  /** Of `events`, those that the caller may see today, for telling the operator. Nothing is sent on it. */
  async preview(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    events: LoggedEvent[],
  ): Promise<LoggedEvent[]> {
    const { events: visible, waiting } = await this.parts.rule.preview(check, caller, watch, events);
    if (waiting.length > 0)
      throw new HostUnavailable(`the app does not answer ${watch.kind.tool} for one of the events`);
    return visible;
  }

  /** The next events after `after` that the caller gets, in order. It stops short of one that has no answer yet. */
  async read(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    { after, limit }: { after: number; limit: number },
  ): Promise<ReadPage> {
    const { log, pauses } = this.parts;
    const { name, tool, confirmedBy } = watch.kind;
    if (after >= check.head || pauses.isPaused(name)) return emptyPage(after);
    const request = {
      name,
      through: check.head,
      limit: confirmedBy ? API_PAGE : Math.max(limit + 1, MIN_PAGE),
    };
    const deadline = performance.now() + MAX_READ_MS;
    const events: LoggedEvent[] = [];
    let truncated = false;
    for (let pages = 1, from = after; ; pages++) {
      const page = log.page({ ...request, after: from });
      const admitted = await this.admit(check, caller, watch, page.events);
      events.push(...admitted.events);
      const stop = Math.min(events[limit]?.seq ?? Number.POSITIVE_INFINITY, ...admitted.waiting);
      const given = events.filter(({ seq }) => seq < stop);
      truncated ||= admitted.skipped.some((seq) => seq < stop);
      if (stop <= page.through) {
        if (given.length === 0 && !truncated)
          throw new HostUnavailable(`the app does not answer ${tool} for an event`);
        return { events: given, through: stop - 1, hasMore: true, truncated };
      }
      // The app's answers come in small pages, of which several fill one read.
      const isEnough = events.length >= (confirmedBy ? limit : 1) || truncated;
      const isSpent = pages === MAX_PAGES_PER_READ || performance.now() > deadline;
      if (isEnough || isSpent || !page.hasMore) return { ...page, events, truncated };
      from = page.through;
    }
  }
}
