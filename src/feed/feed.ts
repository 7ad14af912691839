import type { Catalog, EventKind } from "../source/catalog.ts";
import type { Tool } from "../source/contract.ts";
import type { Access } from "./access.ts";
import { type Caller, mayCall } from "./caller.ts";
import type { LoggedEvent } from "./event.ts";
import { type Inquiry, needsOfScope, recordedNeeds } from "./inquiry.ts";
import type { EventLog, Page } from "./log.ts";
import { noSuchEvent, notAMember, Refusal } from "./refusal.ts";
import { matches, namedIds, parseWatch, type Watch } from "./watch.ts";

/** What a read may pass over before it returns empty-handed, so that one request's work is bounded. */
const MAX_PAGES_PER_READ = 20;
const MIN_PAGE = 250;

export type Standing = "good" | "left" | "not_offered";

export interface WatchRequest {
  name: string;
  arguments?: Record<string, unknown>;
}

/** The one door to the log. Poll, stream and webhook all pass through `admit`; nothing else decides who sees what. */
export class Feed {
  constructor(private readonly parts: { catalog: Catalog; log: EventLog; access: Access }) {}

  /** The tools and event types that exist for a caller. */
  async offer(
    caller: Pick<Caller, "subject" | "tools">,
  ): Promise<{ tools: Map<string, Tool>; events: EventKind[] }> {
    const { catalog, access } = this.parts;
    const inquiry = access.inquire();
    if (!(await inquiry.isMember(caller.subject))) throw notAMember();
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

  async standing(
    inquiry: Inquiry,
    caller: Pick<Caller, "subject" | "tools">,
    kind: EventKind | undefined,
  ): Promise<Standing> {
    if (!(await inquiry.isMember(caller.subject))) return "left";
    if (!kind || !mayCall(caller, kind.tool)) return "not_offered";
    const tool = this.parts.catalog.tools.get(kind.tool);
    const offered =
      (await inquiry.isOffered(caller.subject, tool)) && (await inquiry.isOffered(caller.subject, kind));
    return offered ? "good" : "not_offered";
  }

  /** Checks a request to watch. A watch that is `starting` may name only ids that the caller holds. */
  async open(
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

  /** Of `events`, those that the watch asks for and the caller may see now. */
  async admit(inquiry: Inquiry, caller: Caller, watch: Watch, events: LoggedEvent[]): Promise<LoggedEvent[]> {
    const { access } = this.parts;
    const { kind } = watch;
    const heldThen = await this.admitAsRecorded(inquiry, caller, watch, events);
    const present = await inquiry.presentScopes(kind, heldThen);
    if (present.size === 0) return heldThen;

    // Finding the rows may have taken long enough for the earlier answers to be out of date.
    const latest = access.isStale(inquiry) ? access.inquire() : inquiry;
    const [standing, held] = await Promise.all([
      this.standing(latest, caller, kind),
      latest.keepHeld(caller.subject, heldThen, (event) => {
        const scope = event.rowKey !== null && present.get(event.rowKey);
        return [...recordedNeeds(kind, event), ...(scope ? needsOfScope(kind.scope, scope) : [])];
      }),
    ]);
    return standing === "good" ? held : [];
  }

  /** The first half of `admit`, which leaves out where the rows are now. Enough to queue an event, never to send it. */
  async admitAsRecorded(
    inquiry: Inquiry,
    caller: Caller,
    watch: Watch,
    events: LoggedEvent[],
  ): Promise<LoggedEvent[]> {
    const wanted = events.filter((event) => matches(watch, caller.subject, event));
    if (wanted.some(({ seq }) => seq > inquiry.head)) throw new Error("An inquiry is older than its event");
    if (wanted.length === 0 || (await this.standing(inquiry, caller, watch.kind)) !== "good") return [];
    return inquiry.keepHeld(caller.subject, wanted, (event) => recordedNeeds(watch.kind, event));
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
}

async function keep<Item>(items: Item[], test: (item: Item) => Promise<boolean>): Promise<Item[]> {
  const verdicts = await Promise.all(items.map(test));
  return items.filter((_, i) => verdicts[i]);
}
