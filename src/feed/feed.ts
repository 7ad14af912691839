import { SECOND } from "../runtime/clock.ts";
import { within } from "../runtime/deadline.ts";
import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Access } from "./access/access.ts";
import type { AppQuestions } from "./access/app-questions.ts";
import type { AccessCheck, Member } from "./access/check.ts";
import type { Readers } from "./access/readers.ts";
import type { AccessRule, Admitted, Standing } from "./access/rule.ts";
import type { Open } from "./access/verdicts.ts";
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
/** How long a request waits for the app before it returns empty-handed: as long as one answer may take. */
export const PATIENCE_MS = 10 * SECOND;
/** Once it has an event it waits this much longer, which leaves that event's yes less than a second old. */
const GATHER_MS = 400;

export interface WatchRequest {
  name: string;
  arguments?: Record<string, unknown>;
}

export interface ReadPage extends LogPage {
  /** It passes over an event that will never have an answer. */
  truncated?: boolean;
  /** Set where it stops short of an event that waits for the app. It resolves when reading again may give more. */
  news?: Promise<void>;
  /** That event is to be asked about once more, after a pause. */
  isResting?: boolean;
}

interface Parts {
  catalog: Catalog;
  log: EventLog;
  history: History;
  pauses: Pauses;
  access: Access;
  readers: Readers;
  rule: AccessRule;
  appQuestions: AppQuestions | undefined;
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

    const watch = parseWatch(kind, request.arguments);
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

  /** Of `events`, those that the watch asks for and the caller may see. Throws HostUnavailable if all must wait. */
  admit(check: AccessCheck, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<Admitted> {
    return this.parts.rule.admit(check, caller, watch, events, false);
  }

  /**
   * The next events that the caller gets of each watch, waiting up to `patienceMs` while the app is at work on them.
   * What one watch has found leaves while its yes is fresh, whatever becomes of the rest.
   */
  async gather(
    check: AccessCheck,
    caller: Caller,
    places: { watch: Watch; after: number }[],
    { limit, patienceMs }: { limit: number; patienceMs: number },
  ): Promise<ReadPage[]> {
    const { access } = this.parts;
    const began = performance.now();
    const pages: ReadPage[] = places.map(({ after }) => ({ ...emptyPage(after), hasMore: true }));
    let noteFound = (): void => {};
    const found = new Promise<void>((resolve) => {
      noteFound = resolve;
    });
    let isOver = false;

    const readOn = async ({ watch }: { watch: Watch }, i: number): Promise<void> => {
      for (let current = check; !isOver; current = access.isStale(current) ? access.newCheck() : current) {
        const { events, through, truncated } = pages[i] as ReadPage;
        const next = await this.read(current, caller, watch, {
          after: through,
          limit: limit - events.length,
        });
        const page = { ...next, events: [...events, ...next.events], truncated: truncated || next.truncated };
        pages[i] = page;
        if (!isEmpty(page)) noteFound();
        if (!page.news || !page.hasMore || page.events.length === limit) return;
        // A second asking is seconds away. The wait only keeps a client that comes straight back from spinning.
        const waitMs = began + Math.min(patienceMs, page.isResting ? SECOND : patienceMs) - performance.now();
        if (
          waitMs <= 0 ||
          !(await within(
            waitMs,
            page.news.then(() => true),
          ))
        )
          return;
      }
    };
    const all = Promise.allSettled(places.map(readOn));
    const outcomes = await Promise.race([all, found.then(() => within(GATHER_MS, all))]);
    isOver = true;
    for (const outcome of outcomes ?? []) {
      if (outcome.status === "fulfilled") continue;
      if (pages.every(isEmpty) || !(outcome.reason instanceof HostUnavailable)) throw outcome.reason;
    }
    return [...pages];
  }

  /** The next events after `after` that the caller gets, in order. It stops short of one that has no verdict yet. */
  async read(
    check: AccessCheck,
    caller: Caller,
    watch: Watch,
    { after, limit }: { after: number; limit: number },
  ): Promise<ReadPage> {
    const { log, pauses, rule, appQuestions } = this.parts;
    const { name, tool, confirmedBy } = watch.kind;
    if (after >= check.head || pauses.isPaused(name)) return emptyPage(after);
    const subject = caller.subject as string;
    const began = performance.now();
    for (let pages = 1, from = after; ; pages++) {
      const news = confirmedBy && appQuestions?.news(subject);
      const page = log.page({ name, after: from, through: check.head, limit: Math.max(limit + 1, MIN_PAGE) });
      const admitted = await rule.admit(check, caller, watch, page.events, true);
      const { events, waiting, skipped } = admitted;
      const [open = Number.POSITIVE_INFINITY] = waiting.keys();
      const stop = Math.min(events[limit]?.seq ?? open, open, page.through + 1);
      const read = {
        events: events.filter(({ seq }) => seq < stop),
        truncated: skipped.some((seq) => seq < stop),
        through: stop - 1,
        hasMore: stop <= page.through || page.hasMore,
      };
      if (stop === open) {
        const { reason, isHoldingUp } = hindranceOf(admitted, open, page.hasMore);
        appQuestions?.hurry(subject, { isBehindRefusals: reason === "refused" && isHoldingUp });
        if (reason === "no_answer" && isEmpty(read))
          throw new HostUnavailable(`the app does not answer ${tool} for an event`);
        const hasMore = reason === "app_unasked" || (isHoldingUp && reason !== "no_answer");
        return { ...read, hasMore, news, isResting: reason === "refused_once" };
      }
      const isSpent = pages === MAX_PAGES_PER_READ || performance.now() > began + MAX_READ_MS;
      if (!isEmpty(read) || isSpent || !read.hasMore) return read;
      from = read.through;
    }
  }
}

function isEmpty({ events, truncated }: ReadPage): boolean {
  return events.length === 0 && !truncated;
}

/**
 * Why a read stops at event `open`, and whether an event that may be the reader's stands behind it. Refusals that hold
 * nothing up are left for their `whoami` to come in its own time.
 */
function hindranceOf(
  { events, waiting, skipped }: Admitted,
  open: number,
  hasMorePages: boolean,
): { reason: Open["reason"]; isHoldingUp: boolean } {
  const reasons = [...waiting.values()];
  const isHoldingUp =
    hasMorePages ||
    reasons.includes("deferred") ||
    [...events.map(({ seq }) => seq), ...skipped].some((seq) => seq > open);
  const reason = isHoldingUp ? reasons[0] : reasons.find((one) => !one.startsWith("refused"));
  return { reason: reason === "deferred" ? "app_unasked" : (reason ?? "refused"), isHoldingUp };
}
