// The access rule, whole: a person gets an event only if they could see it when it was recorded, and can see it now.
//
//   event recorded ─▶ a question for each reader ─▶ scopes, then the app ─▶ verdict on disk ─▶ webhook, poll, stream
//                                                           ▲                                      │
//                                                           └─── a yes is confirmed before it leaves
//
//  1. Then. `questions.ts` settles a verdict for each reader, whatever their mode. An open one keeps its event waiting.
//  2. Now. A yes is put to the same deciders again: the app by `app-questions.ts`, the scopes by `visibility.ts`.
//  3. Values. `../values.ts` says which of them the yes lets leave, and the filters apply to those.
//
// A question that gets no answer never counts as a no.
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { mayCall, type Person } from "../caller.ts";
import { hasLostRow, type LoggedEvent } from "../event.ts";
import { hasFilters, passesFilters } from "../filters.ts";
import type { Logins } from "../logins.ts";
import { hangsOnRow, reportsRemoval, withOnly, withSureValues } from "../values.ts";
import { isMeantFor, matches, type Watch } from "../watch.ts";
import type { Access } from "./access.ts";
import type { AppQuestions } from "./app-questions.ts";
import type { AccessCheck, Member } from "./check.ts";
import type { FoldedRows } from "./folded.ts";
import type { Credential, Members } from "./members.ts";
import type { Questions } from "./questions.ts";
import type { Reader, Readers } from "./readers.ts";
import type { Open, Verdict, Verdicts, Yes } from "./verdicts.ts";
import { keepVisible } from "./visibility.ts";

/** How many yeses are confirmed at once for a reader who takes events in order. More would go stale unread. */
const LOOK_AHEAD = 4;

export type Standing = "good" | "left" | "not_offered";

/** What became of some events, in their order. Those that it does not name were refused. */
export interface Admitted {
  /** One that has values left out is a new object. */
  events: LoggedEvent[];
  /** Those that wait for the app, by `seq`. `AppQuestions.onNews` tells when to ask again. A deferred yes is not being confirmed yet. */
  waiting: Map<number, Open["reason"] | "deferred">;
  /** Those that will never have an answer. The reader is to hear of a gap. */
  skipped: number[];
}

/** One person's round of questions about one watch. */
interface Asking {
  check: AccessCheck;
  person: Person;
  member: Member;
  watch: Watch;
  /** None for a workspace key, which holds everything at all times. */
  reader: Reader | undefined;
}

interface Parts {
  catalog: Catalog;
  access: Access;
  members: Members;
  readers: Readers;
  verdicts: Verdicts;
  questions: Questions;
  appQuestions: AppQuestions | undefined;
  logins: Logins;
  foldedRows: FoldedRows;
}

export function nothingAdmitted(): Admitted {
  return { events: [], waiting: new Map(), skipped: [] };
}

export class AccessRule {
  constructor(private readonly parts: Parts) {}

  /** The member whom a credential was made for, if they still are one. A workspace key always passes. */
  async memberOf(check: AccessCheck, person: Person): Promise<Member | undefined> {
    return person.subject === null ? {} : this.parts.members.confirm(person as Credential, check);
  }

  /** Whether an event type exists for a person at all. */
  async standing(check: AccessCheck, person: Person, kind: EventKind | undefined): Promise<Standing> {
    const { subject } = person;
    if (!(await this.memberOf(check, person))) return "left";
    if (!kind || !mayCall(person, kind.tool)) return "not_offered";
    // A workspace key has no account with which the app could be asked, and no row is to it.
    if (subject === null && (kind.confirmedBy || kind.to)) return "not_offered";
    const tool = this.parts.catalog.tools.get(kind.tool);
    const offered = (await check.isOffered(subject, tool)) && (await check.isOffered(subject, kind));
    return offered ? "good" : "not_offered";
  }

  /** Throws HostUnavailable if all must wait. For a reader `inOrder`, no yes behind an open verdict is confirmed. */
  async admit(
    check: AccessCheck,
    person: Person,
    watch: Watch,
    events: LoggedEvent[],
    inOrder: boolean,
  ): Promise<Admitted> {
    const { readers, questions } = this.parts;
    const { subject } = person;
    const { kind } = watch;
    const wanted = events.filter(
      (event) =>
        isMeantFor(watch, subject, event) &&
        (!hasFilters(watch) || passesFilters(watch, withSureValues(kind, event))),
    );
    if (wanted.some(({ seq }) => seq > check.head))
      throw new Error("An access check is older than its event");
    const isGood = wanted.length > 0 && (await this.standing(check, person, kind)) === "good";
    const member = isGood && (await this.memberOf(check, person));
    if (!member) return nothingAdmitted();
    const reader = subject === null ? undefined : await readers.note({ name: kind.name, subject }, member);
    if (reader) await questions.askFirst(check, kind, reader, wanted);
    const asking = { check, person, member, watch, reader };
    return reader && kind.confirmedBy
      ? this.#byApp(asking, reader, wanted, inOrder)
      : this.#byScopes(asking, wanted);
  }

  #recorded({ reader, watch }: Asking, event: LoggedEvent): Verdict {
    if (!reader) return { answer: "yes" };
    const verdict = this.parts.verdicts.of(reader, event.seq);
    return verdict.answer === "yes" && hasLostRow(watch.kind, event)
      ? { answer: "skipped", reason: "key_edited" }
      : verdict;
  }

  async #byScopes(asking: Asking, events: LoggedEvent[]): Promise<Admitted> {
    const { foldedRows } = this.parts;
    const { reader, watch } = asking;
    const { kind } = watch;
    const verdictOf = (event: LoggedEvent): Verdict => this.#recorded(asking, event);
    const isUnvouched = (event: LoggedEvent): boolean =>
      reader !== undefined &&
      ("isLate" in verdictOf(event) || reportsRemoval(kind, event)) &&
      hangsOnRow(kind, event);
    const theirs = events.filter(
      (event) => verdictOf(event).answer === "yes" && (isUnvouched(event) || passesFilters(watch, event)),
    );
    const visible = await this.#inScope(asking, theirs, isUnvouched);

    // For a coalesced event whose last row has moved out of reach, the latest of its other rows that has not.
    for (const event of kind.coalesce
      ? theirs.filter(({ seq }) => !visible.some((one) => one.seq === seq))
      : []) {
      for (const page of foldedRows.alternatives(event)) {
        const [other] = await this.#inScope(asking, page, isUnvouched);
        if (other && visible.push(other)) break;
      }
    }
    const skipped = events.filter((event) => verdictOf(event).answer === "skipped").map(({ seq }) => seq);
    return {
      ...nothingAdmitted(),
      events: kind.coalesce ? visible.sort((a, b) => a.seq - b.seq) : visible,
      skipped,
    };
  }

  async #byApp(asking: Asking, reader: Reader, events: LoggedEvent[], inOrder: boolean): Promise<Admitted> {
    const { access, foldedRows, logins } = this.parts;
    const app = this.parts.appQuestions as AppQuestions;
    const { member, watch } = asking;
    const { kind } = watch;
    const { subject } = reader;
    const asRecorded = events.map((event) => ({ event, recorded: this.#recorded(asking, event) }));
    // Which row of a coalesced event is theirs, and so where that row is now, is settled along with the app's answer.
    const theirs = asRecorded.flatMap(({ event, recorded }) =>
      recorded.answer === "yes"
        ? withOnly(kind, kind.coalesce ? { ...event, rowKey: null } : event, recorded.shown)
        : [],
    );
    const inScope = new Set((await this.#inScope(asking, theirs)).map(({ seq }) => seq));

    // One of the two has to answer last. Were the host's time held against the app's yes, a slow host would let nothing leave.
    const hostMs = access.delayOf(asking.check);
    const admitted = nothingAdmitted();
    const unconfirmed: [LoggedEvent, Yes][] = [];
    let lookAhead = inOrder ? LOOK_AHEAD : Number.POSITIVE_INFINITY;
    for (const { event, recorded } of asRecorded) {
      const { seq } = event;
      if (recorded.answer === "yes" && !inScope.has(seq)) continue;
      const verdict = recorded.answer === "yes" ? app.present(subject, seq, hostMs) : recorded;
      if (!verdict) {
        admitted.waiting.set(seq, "deferred");
        if (lookAhead > 0) unconfirmed.push([event, recorded as Yes]);
      } else if (verdict.answer === "open") admitted.waiting.set(seq, verdict.reason);
      else if (verdict.answer === "skipped") admitted.skipped.push(seq);
      else if (verdict.answer === "yes") {
        const sent = withOnly(kind, foldedRows.rowOf(event, verdict.foldedId), verdict.shown);
        if (matches(watch, subject, sent)) admitted.events.push(sent);
      }
      if (inOrder && admitted.waiting.size > 0 && recorded.answer !== "no")
        lookAhead =
          verdict?.answer === "open" && (verdict === recorded || verdict.reason === "no_answer")
            ? 0
            : lookAhead - 1;
    }
    // With nothing to give, the reader is told if it is their token or the app as a whole that they wait for.
    if (admitted.waiting.size > 0 && admitted.events.length + admitted.skipped.length === 0)
      await logins.loginOf(subject, member);
    for (const [event, recorded] of unconfirmed)
      if (app.confirm(subject, member, kind, event, recorded)) admitted.waiting.set(event.seq, "app_unasked");
    return admitted;
  }

  async #inScope(
    { check, person, watch }: Asking,
    events: LoggedEvent[],
    isUnvouched?: (event: LoggedEvent) => boolean,
  ): Promise<LoggedEvent[]> {
    const { kind } = watch;
    const { visible, latest } = await keepVisible(
      this.parts.access,
      check,
      person.subject,
      kind,
      events,
      isUnvouched,
    );
    if (latest !== check && (await this.standing(latest, person, kind)) !== "good") return [];
    return visible.filter((event) => passesFilters(watch, event));
  }
}
