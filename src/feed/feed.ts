import { SECOND } from "../runtime/clock.ts";
import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Access } from "./access/access.ts";
import type { AccessCheck } from "./access/check.ts";
import type { Member } from "./access/holder.ts";
import type { Members } from "./access/members.ts";
import type { Readers } from "./access/readers.ts";
import { type AccessRule, type Admitted, type Case, reasonOf, type Standing } from "./access/rule.ts";
import type { Open } from "./access/verdicts.ts";
import type { Caller, Person } from "./caller.ts";
import type { Start } from "./cursor.ts";
import type { LoggedEvent } from "./event.ts";
import type { History } from "./history.ts";
import { type EventLog, emptyPage, type LogPage } from "./log.ts";
import type { TokenUses } from "./logins.ts";
import type { Pauses } from "./pauses.ts";
import { HostUnavailable, noSuchEvent, notAMember, Refusal } from "./refusal.ts";
import type { Turns } from "./turns.ts";
import { namedIds, parseWatch, type Watch } from "./watch.ts";
import type { Withheld } from "./withheld.ts";

/** What a read may pass over before it returns empty-handed, so that one request's work is bounded. */
const MAX_PAGES_PER_READ = 20;
const MAX_READ_MS = 2 * SECOND;
const MIN_PAGE = 250;
/** How many yeses are confirmed at once for a reader who takes events in order. More would go stale unread. */
const LOOK_AHEAD = 4;

export interface WatchRequest {
  name: string;
  arguments?: Record<string, unknown>;
}

export interface ReadPage extends LogPage {
  /** It passes over an event that will never have an answer. */
  truncated?: boolean;
  /** Why the event that it stops short of waits for the app, if it does. */
  waitsFor?: Open["reason"];
  /** In that case: resolves when reading again may give more. */
  news?: Promise<true>;
}

interface Parts {
  catalog: Catalog;
  log: EventLog;
  history: History;
  pauses: Pauses;
  access: Access;
  members: Members;
  readers: Readers;
  rule: AccessRule;
  tokenUses: TokenUses;
  turns: Turns;
  withheld: Withheld;
}

/** The one way out of the log. Poll, stream and webhook all pass through `rule.ts` here. */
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
    return this.parts.members.confirm(person, check);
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

    const watch = parseWatch(kind, request.arguments, caller.connectionId);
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
  async noteReading(check: AccessCheck, caller: Caller, watch: Watch): Promise<void> {
    const { readers } = this.parts;
    const { subject } = caller;
    const member = await this.memberOf(check, caller);
    if (!member || subject === null) return;
    if (watch.kind.confirmedBy) await readers.noteFilters(subject, watch);
    await readers.note({ name: watch.kind.name, subject }, member);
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

  /** Where a watch goes on after a wait, during which events may have expired or been discarded. */
  resume({ kind }: Watch, start: Start): Start {
    const { log, pauses } = this.parts;
    return pauses.skipDiscarded(
      kind.name,
      start.after < log.tail ? { ...start, after: log.tail, truncated: true } : start,
    );
  }

  /** What becomes of `events` for a caller and a watch. Throws HostUnavailable if all must wait. */
  async admit(check: AccessCheck, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<Admitted> {
    const admitted = await this.parts.rule.admit(check, caller, watch, events, (cases) => cases);
    this.parts.withheld.note(caller, watch, events, admitted.cases);
    await this.parts.turns.noteGiven(caller, allowedIn(admitted.cases));
    return admitted;
  }

  /** The next events after `after` that the caller gets, in order. It stops short of one that has no verdict yet. */
  async read(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    { after, limit }: { after: number; limit: number },
  ): Promise<ReadPage> {
    if (after >= check.head || this.parts.pauses.isPaused(watch.kind.name)) return emptyPage(after);
    const began = performance.now();
    for (let pages = 1, from = after; ; pages++) {
      // Someone who asks for one event is not made to wait for the checks of hundreds, unless those before are not theirs.
      const size = Math.max(limit + 1, pages === 1 ? Math.min(16 * limit, MIN_PAGE) : MIN_PAGE);
      const page = await this.#readPage(check, caller, watch, { after: from, size, limit });
      const isSpent = pages === MAX_PAGES_PER_READ || performance.now() > began + MAX_READ_MS;
      if (!isEmpty(page) || !page.hasMore || page.waitsFor || isSpent) return page;
      from = page.through;
    }
  }

  async #readPage(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    { after, size, limit }: { after: number; size: number; limit: number },
  ): Promise<ReadPage> {
    const { log, rule, turns, tokenUses, withheld } = this.parts;
    const { name, tool } = watch.kind;
    const page = log.page({ name, after, through: check.head, limit: size });
    const { cases, news } = await rule.admit(check, caller, watch, page.events, nextInOrder);
    withheld.note(caller, watch, page.events, cases);
    const surplus = cases.filter(({ verdict }) => verdict.answer === "yes")[limit];
    const settled = takeWhile(cases, (one) => one !== surplus && !reasonOf(one));
    const rest = cases.slice(settled.length);
    const waitsFor = reasonOf(rest[0]);
    const read = {
      events: allowedIn(settled),
      truncated: settled.some(({ verdict }) => verdict.answer === "skipped"),
      through: rest[0] ? rest[0].event.seq - 1 : page.through,
    };
    await turns.noteGiven(caller, read.events);
    if (!waitsFor) return { ...read, hasMore: rest.length > 0 || page.hasMore };
    if (waitsFor === "no_answer" && isEmpty(read))
      throw new HostUnavailable(`the app does not answer ${tool} for an event`);

    if (needsWhoami(rest, page.hasMore)) tokenUses.hurry(caller.subject as string);
    // Refusals are no reason to come back.
    const mayBeTheirs = page.hasMore || rest.some((one) => !reasonOf(one)?.startsWith("refused"));
    return { ...read, hasMore: mayBeTheirs && waitsFor !== "no_answer", waitsFor, news };
  }
}

export function isEmpty({ events, truncated }: Pick<ReadPage, "events" | "truncated">): boolean {
  return events.length === 0 && !truncated;
}

/** The first few cases that wait, but none behind a question whose end may be far off. */
function nextInOrder(cases: Case[]): Case[] {
  const first = cases.findIndex(reasonOf);
  return takeWhile(cases.slice(first, first + LOOK_AHEAD), isOwed);
}

/**
 * Whether a `whoami` is to be made now for the refusals that a reader waits behind. It is for a fresh yes, which can then
 * leave as it is. An older yes waits until the rest of its burst has been asked about, so that one `whoami` settles all.
 */
function needsWhoami(waiting: Case[], hasMorePages: boolean): boolean {
  if (reasonOf(waiting[0]) !== "refused") return false;
  const heldUp = takeWhile(waiting, (one) => reasonOf(one) === "refused" || isOwed(one));
  const first = heldUp.find(isOwed);
  if (!first) return hasMorePages && heldUp.length === waiting.length;
  const isBeingAsked = (one: Case): boolean =>
    reasonOf(one) === "app_unasked" && one.event.recordedAt < first.event.recordedAt + SECOND;
  return heldUp.some(({ verdict }) => verdict.answer === "yes") || !waiting.some(isBeingAsked);
}

/** Whether the reader is due an event or a gap, at most a confirmation from now. */
function isOwed(one: Case): boolean {
  return [undefined, "unconfirmed", "confirming"].includes(reasonOf(one));
}

function takeWhile(cases: Case[], holds: (one: Case) => boolean): Case[] {
  const end = cases.findIndex((one) => !holds(one));
  return end < 0 ? cases : cases.slice(0, end);
}

function allowedIn(cases: Case[]): LoggedEvent[] {
  return cases.filter(({ verdict }) => verdict.answer === "yes").map(({ event }) => event);
}
