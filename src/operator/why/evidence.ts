import type { Connection } from "../../auth/connections.ts";
import type { Core } from "../../core.ts";
import { type AccessCheck, type Member, type Needs, recordedNeeds } from "../../feed/access/check.ts";
import { belongsTo } from "../../feed/access/members.ts";
import type { Verdict } from "../../feed/access/verdicts.ts";
import { goesTo, type LoggedEvent } from "../../feed/event.ts";
import { HostUnavailable, NotLinked } from "../../feed/refusal.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Login } from "../../source/api/contract.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Subject } from "../../source/contract.ts";
import { reasonOf } from "../finding.ts";
import { visibleToday } from "../questions.ts";
import { prepareRecords } from "./records.ts";

/** How long one question to the host may take. After one that hangs, no more are asked. */
const PATIENCE_MS = 5 * SECOND;
/** How many of a type's events are looked at, and how many of the person's own are read whole. */
const RECENT = { events: 10_000, theirs: 1000, characters: 4_000_000 };

/** An event type's recent past, as one person's recorded answers tell it. Each list is newest first. */
export interface Past {
  /** The events that they could see when recorded. Those with no answer yet are among them if they can now. */
  theirs: LoggedEvent[];
  /** Those that may be theirs, but have no answer yet, and got none now. */
  unasked: LoggedEvent[];
  /** All whose scope they held. These have no payload. */
  inScope: LoggedEvent[];
  /** Those that the host or the app said no to. These have no payload. */
  withheld: LoggedEvent[];
  /** Whether it reaches back to when they began to watch, or to the start of the log. */
  isWhole: boolean;
  /** Whether they have more events than `theirs` and `unasked` hold. */
  hasMore: boolean;
}

/** What `why` may know of one person, or of workspace keys: the store's records, and the host's answers. */
export class Evidence {
  readonly now: number;
  readonly records: ReturnType<typeof prepareRecords>;
  /** Read before any subscription, so an event up to here is in a backlog, has an attempt, or was not owed. */
  readonly queuedThrough: number;
  /** Undefined if the host says that there is none, or does not say. */
  member: Member | undefined;
  /** Why the first unanswered question was. */
  hostError: string | undefined;
  readonly #check: AccessCheck;
  #isHung = false;

  constructor(
    readonly core: Core,
    readonly subject: Subject,
    /** Live or ended, oldest first. */
    readonly connections: Connection[],
  ) {
    this.now = core.clock.now();
    this.records = prepareRecords(core.store);
    this.queuedThrough = this.records.queuedThrough.get()?.throughSeq ?? 0;
    this.#check = core.access.newCheck();
  }

  get head(): number {
    return this.#check.head;
  }

  /** The host's answer, or undefined if it has none. That is never taken for a no. */
  async ask<Result extends {}>(
    question: (check: AccessCheck) => Promise<Result>,
  ): Promise<Result | undefined> {
    if (this.#isHung) return undefined;
    try {
      const answer = await within(PATIENCE_MS, question(this.#check));
      this.#isHung = answer === undefined;
      if (this.#isHung) this.hostError ??= `no answer came in ${PATIENCE_MS / SECOND} seconds`;
      return answer;
    } catch (error) {
      if (!(error instanceof HostUnavailable)) throw error;
      // A missing token is the person's affair, and has a finding of its own.
      if (!(error instanceof NotLinked)) this.hostError ??= reasonOf(error);
      return undefined;
    }
  }

  /** Those of `items` for which they hold all that is needed today. */
  keepHeld<Item>(items: Item[], needsOf: (item: Item) => Needs): Promise<Item[] | undefined> {
    return this.ask((check) => check.keepHeld(this.subject, items, needsOf));
  }

  /** What was recorded of whether they could see an event. Undefined if they did not read its type at the time. */
  verdictThen(name: string): (event: LoggedEvent) => Verdict | undefined {
    const { subject, member, core } = this;
    if (subject === null) return () => ({ answer: "yes" });
    const reader = core.readers.find({ name, subject });
    if (!reader || !belongsTo(reader, member ?? {})) return () => undefined;
    return ({ seq }) => (seq > reader.afterSeq ? core.verdicts.of(reader, seq) : undefined);
  }

  /** The "now" half of the access rule. The feed's own way to it would also update what it knows of the person. */
  visibleNow(kind: EventKind, events: LoggedEvent[]): Promise<LoggedEvent[] | undefined> {
    const { core, subject, member = {} } = this;
    const login = (): Promise<Login> => this.login(subject as string, member);
    return this.ask((check) => visibleToday(core, check, { subject, login }, kind, events));
  }

  async pastOf(kind: EventKind): Promise<Past> {
    const { name } = kind;
    const verdictThen = this.verdictThen(name);
    const answered = this.records.newestEvents
      .all({ name, through: this.head, limit: RECENT.events })
      .map((row) => ({ ...row, scope: JSON.parse(row.scope), data: {} }))
      .flatMap((event) => {
        const verdict = verdictThen(event);
        return verdict ? { event, answer: isRefusal(verdict) ? "no" : verdict.answer } : [];
      });
    const withAnswer = (...wanted: Verdict["answer"][]): LoggedEvent[] =>
      answered.filter(({ answer }) => wanted.includes(answer as Verdict["answer"])).map(({ event }) => event);

    const allowed = this.#withPayloads(withAnswer("yes"));
    const open = this.#withPayloads(withAnswer("open"));
    // A verdict can be older than the type's `to`.
    const isToThem = (event: LoggedEvent): boolean => goesTo(kind, this.subject, event);
    const [sure, unsure] = [allowed.filter(isToThem), open.filter(isToThem)];
    // The server is the one to ask the app. Only a scope is quick enough to be asked here.
    const confirmed = kind.confirmedBy
      ? undefined
      : await this.keepHeld(unsure, (event) => recordedNeeds(kind, event));
    return {
      theirs: [...sure, ...(confirmed ?? [])].sort((a, b) => b.seq - a.seq),
      unasked: confirmed ? [] : unsure,
      inScope: withAnswer("yes"),
      withheld: withAnswer("no"),
      hasMore: allowed.length + open.length < withAnswer("open", "yes").length,
      isWhole: answered.length < RECENT.events,
    };
  }

  /** The first of these events, as many as there is room for. */
  #withPayloads(bare: LoggedEvent[]): LoggedEvent[] {
    const events: LoggedEvent[] = [];
    let characters = 0;
    for (const { seq } of bare.slice(0, RECENT.theirs)) {
      const event = this.core.log.get(seq);
      if (!event || characters > RECENT.characters) break;
      characters += JSON.stringify(event.data).length;
      events.push(event);
    }
    return events;
  }

  /** A login that the app takes today. Apps answer a dead token as they would a visitor, which is not a no. */
  async login(subject: string, member: Member): Promise<Login> {
    const { accounts, access, api, settings } = this.core;
    // Asking for one that is marked as refused would have it tried again, and the result stored.
    const problem = accounts.problemOf(subject, member);
    if (problem) throw problem;
    const login = await accounts.storedLogin(subject, member);
    const whoami = await access.ask(() => api?.whoami(login));
    if (whoami === "nameless") throw new HostUnavailable("whoami names nobody");
    if (typeof whoami !== "object" || whoami.subject !== subject)
      throw new NotLinked("refused", `${settings.publicUrl}/connections`);
    return login;
  }
}

/** Whether the app has refused an event, though that may not be a no yet. */
export function isRefusal(verdict: Verdict): boolean {
  return verdict.answer === "open" && verdict.reason === "refused";
}
