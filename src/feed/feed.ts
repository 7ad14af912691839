import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Tool } from "../source/contract.ts";
import type { Access } from "./access.ts";
import type { Audiences } from "./audiences.ts";
import { type Caller, mayCall } from "./caller.ts";
import type { LoggedEvent } from "./event.ts";
import type { FoldedRows } from "./folded.ts";
import type { History, Start } from "./history.ts";
import type { Inquiry, Member } from "./inquiry.ts";
import type { EventLog, Page } from "./log.ts";
import { belongsTo, type Credential, type Members } from "./members.ts";
import type { Readers } from "./readers.ts";
import { noSuchEvent, notAMember, Refusal } from "./refusal.ts";
import { type Candidate, hangsOnRow, keepVisible, reportsRemoval } from "./visibility.ts";
import { isMeantFor, matches, namedIds, parseWatch, passesFilters, type Watch } from "./watch.ts";

/** What a read may pass over before it returns empty-handed, so that one request's work is bounded. */
const MAX_PAGES_PER_READ = 20;
const MIN_PAGE = 250;

export type Standing = "good" | "left" | "not_offered";

export interface WatchRequest {
  name: string;
  arguments?: Record<string, unknown>;
}

/** A caller, or someone who is about to become one. */
type Person = Pick<Caller, "subject" | "since" | "suspendedAt" | "tools">;

interface Parts {
  catalog: Catalog;
  log: EventLog;
  history: History;
  access: Access;
  members: Members;
  readers: Readers;
  audiences: Audiences;
  foldedRows: FoldedRows;
}

/**
 * The one door to the log. Poll, stream and webhook all pass through `admit`, which holds the one rule: a person
 * gets an event only if they could see it when it was recorded (`audiences.ts`) and can see it now (`visibility.ts`).
 */
export class Feed {
  constructor(private readonly parts: Parts) {}

  /** The tools and event types that exist for a caller. */
  async offer(caller: Person): Promise<{ tools: Map<string, Tool>; events: EventKind[] }> {
    const { catalog, access } = this.parts;
    const inquiry = access.inquire();
    if (!(await this.memberOf(inquiry, caller))) throw notAMember();
    const [tools, events] = await Promise.all([
      keep(
        [...catalog.tools],
        async ([name, tool]) => mayCall(caller, name) && inquiry.isOffered(caller.subject, tool),
      ),
      keep(
        [...catalog.events.values()],
        async (kind) => (await this.standing(inquiry, caller, kind)) === "good",
      ),
    ]);
    return { tools: new Map(tools), events };
  }

  /** The member whom a caller's credential was made for, if they still are one. A workspace key always passes. */
  async memberOf(inquiry: Inquiry, caller: Person): Promise<Member | undefined> {
    return caller.subject === null ? {} : this.parts.members.confirm(caller as Credential, inquiry);
  }

  async standing(inquiry: Inquiry, caller: Person, kind: EventKind | undefined): Promise<Standing> {
    if (!(await this.memberOf(inquiry, caller))) return "left";
    if (!kind || !mayCall(caller, kind.tool)) return "not_offered";
    const tool = this.parts.catalog.tools.get(kind.tool);
    const offered =
      (await inquiry.isOffered(caller.subject, tool)) && (await inquiry.isOffered(caller.subject, kind));
    return offered ? "good" : "not_offered";
  }

  /** Begins or continues a watch. From here on, the caller is among those who are asked about as events are recorded. */
  async open(
    inquiry: Inquiry,
    caller: Caller,
    request: WatchRequest,
    options: { starting: boolean },
  ): Promise<Watch> {
    const watch = await this.watchOf(inquiry, caller, request, options);
    await this.noteReading(inquiry, caller, watch);
    return watch;
  }

  /** Checks a request to watch. A watch that is `starting` may name only ids that the caller holds. */
  async watchOf(
    inquiry: Inquiry,
    caller: Caller,
    request: WatchRequest,
    { starting }: { starting: boolean },
  ): Promise<Watch> {
    const kind = this.parts.catalog.events.get(request.name);
    const standing = await this.standing(inquiry, caller, kind);
    if (standing === "left") throw notAMember();
    if (standing === "not_offered" || !kind) throw noSuchEvent(request.name);

    const watch = parseWatch(kind, request.arguments);
    const named = starting ? namedIds(watch) : [];
    const held = new Set(await inquiry.keepHeld(caller.subject, named, ({ need }) => [need]));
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
  async noteReading(inquiry: Inquiry, caller: Caller, { kind }: Watch): Promise<void> {
    const member = await this.memberOf(inquiry, caller);
    if (member && caller.subject !== null)
      await this.parts.readers.note({ name: kind.name, subject: caller.subject }, member);
  }

  /** Where an opened watch begins. Nobody knows what a person could see before they were a reader, so that is skipped. */
  startOf(
    { subject }: Caller,
    { kind }: Watch,
    request: { cursor?: string | null; maxAgeMs?: number },
  ): Start {
    const start = this.parts.history.startOf(request.cursor, request.maxAgeMs);
    const first =
      subject === null ? 0 : (this.parts.readers.find({ name: kind.name, subject })?.afterSeq ?? 0);
    return start.after < first ? { after: first, truncated: true } : start;
  }

  /**
   * Of `events`, those that the watch asks for and the caller may see, in order. One that is to be sent with other
   * values than were recorded comes back as a new object. Throws Unanswered if the host cannot say.
   */
  async admit(inquiry: Inquiry, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<LoggedEvent[]> {
    const meant = events.filter((event) => isMeantFor(watch, caller.subject, event));
    if (meant.some(({ seq }) => seq > inquiry.head)) throw new Error("An inquiry is older than its event");
    if (meant.length === 0) return [];
    // Filters apply to what is sent, so they wait for the values that are to be read again.
    const candidates = (await this.#seenThen(inquiry, caller, watch.kind, meant)).filter(
      ({ event, isVouchedFor }) => !isVouchedFor || passesFilters(watch, event),
    );
    const visible = await this.#visibleNow(inquiry, caller, watch, candidates);
    return watch.kind.coalesce ? this.#withEarlierRows(inquiry, caller, watch, candidates, visible) : visible;
  }

  /** The "now" half alone, for telling the operator what a person's access is today. Nothing is sent on it. */
  preview(inquiry: Inquiry, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<LoggedEvent[]> {
    const wanted = events.filter((event) => matches(watch, caller.subject, event));
    return this.#visibleNow(
      inquiry,
      caller,
      watch,
      wanted.map((event) => ({ event, isVouchedFor: true })),
    );
  }

  /** The next events after `after` that the caller gets, in order. */
  async read(
    inquiry: Inquiry,
    caller: Caller,
    watch: Watch,
    { after, limit }: { after: number; limit: number },
  ): Promise<Page> {
    const request = { name: watch.kind.name, through: inquiry.head, limit: Math.max(limit + 1, MIN_PAGE) };
    for (let pages = 1, from = after; ; pages++) {
      const page = this.parts.log.page({ ...request, after: from });
      const events = await this.admit(inquiry, caller, watch, page.events);
      const next = events[limit];
      if (next) return { events: events.slice(0, limit), through: next.seq - 1, hasMore: true };
      if (events.length > 0 || !page.hasMore || pages === MAX_PAGES_PER_READ) return { ...page, events };
      from = page.through;
    }
  }

  /** Leaves out the events that the host said no to at the time. An open question is settled by the "now" half. */
  async #seenThen(
    inquiry: Inquiry,
    caller: Caller,
    kind: EventKind,
    events: LoggedEvent[],
  ): Promise<Candidate[]> {
    const { readers, audiences } = this.parts;
    if (caller.subject === null) return events.map((event) => ({ event, isVouchedFor: true }));
    const member = await this.memberOf(inquiry, caller);
    const reader = readers.find({ name: kind.name, subject: caller.subject });
    if (!reader || !belongsTo(reader, member)) return [];
    return events.flatMap((event) => {
      const stored = audiences.answer(reader, event);
      if (stored === "no") return [];
      const isTimely =
        (stored === "open" ? audiences.yesFor(event) : stored) === "yes" && !reportsRemoval(kind, event);
      return [{ event, isVouchedFor: isTimely || !hangsOnRow(kind, event) }];
    });
  }

  async #visibleNow(
    inquiry: Inquiry,
    caller: Caller,
    watch: Watch,
    candidates: Candidate[],
  ): Promise<LoggedEvent[]> {
    const { kind } = watch;
    if (candidates.length === 0 || (await this.standing(inquiry, caller, kind)) !== "good") return [];
    const { events, latest } = await keepVisible(
      this.parts.access,
      inquiry,
      caller.subject,
      kind,
      candidates,
    );
    if (latest !== inquiry && (await this.standing(latest, caller, kind)) !== "good") return [];
    return events.filter((event) => passesFilters(watch, event));
  }

  /** For each coalesced event whose last row is out of reach, the latest of its other rows that is not. */
  async #withEarlierRows(
    inquiry: Inquiry,
    caller: Caller,
    watch: Watch,
    candidates: Candidate[],
    visible: LoggedEvent[],
  ): Promise<LoggedEvent[]> {
    const found = new Map(visible.map((event) => [event.seq, event]));
    for (const { event, isVouchedFor } of candidates.filter(({ event }) => !found.has(event.seq))) {
      for (const page of this.parts.foldedRows.alternatives(event)) {
        const others = page.map((other) => ({ event: other, isVouchedFor }));
        const [latest] = await this.#visibleNow(inquiry, caller, watch, others);
        if (latest && found.set(event.seq, latest)) break;
      }
    }
    return candidates.flatMap(({ event }) => found.get(event.seq) ?? []);
  }
}

async function keep<Item>(items: Item[], test: (item: Item) => Promise<boolean>): Promise<Item[]> {
  const verdicts = await Promise.all(items.map(test));
  return items.filter((_, i) => verdicts[i]);
}
