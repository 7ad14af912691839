// The access rule, whole: a person gets an event only if they could see it when it was recorded, and can see it now.
//
//   event recorded ─▶ a question for each reader ─▶ scopes, then the app ─▶ verdict on disk ─▶ webhook, poll, stream
//                                                           ▲                                      │
//                                                           └─── a yes is confirmed before it leaves
//
//  1. Then. `questions.ts` settles a verdict for each reader, whatever their mode. An open one keeps its event waiting.
//  2. Now. A yes is put to the same deciders again: the scopes by `keepVisible`, the app by `line.ts`.
//  3. Values. `../values.ts` says which of them the yes lets leave, and the filters apply to those.
//
// A question that gets no answer never counts as a no.
import type { Catalog, EventKind } from "../../source/catalog.ts";
import type { Store } from "../../store/store.ts";
import { mayCall, type Person } from "../caller.ts";
import { goesTo, hasLostRow, type LoggedEvent } from "../event.ts";
import { hasFilters, passesFilters } from "../filters.ts";
import type { Logins } from "../logins.ts";
import { keptBy, withOnly, withSureValues, withVouchedValues } from "../values.ts";
import { matches, type Watch } from "../watch.ts";
import type { Access } from "./access.ts";
import { type AccessCheck, needsOfScope, recordedNeeds } from "./check.ts";
import { foldedRowsOf } from "./folded.ts";
import type { Members } from "./members.ts";
import type { Questions } from "./questions.ts";
import type { Reader, Readers } from "./readers.ts";
import { type Open, type Verdict, type Verdicts, YES } from "./verdicts.ts";

export type Standing = "good" | "left" | "not_offered";

/** An event that is the reader's, may yet be, or is a gap. With a yes, `event` has only the values that may leave. */
export interface Case {
  event: LoggedEvent;
  verdict: Verdict;
}

export interface Admitted {
  /** In order. The events that it does not name were refused, or not asked for. */
  cases: Case[];
  /** Resolves when the app has said more than this knows of. */
  news?: Promise<true>;
}

interface Parts {
  catalog: Catalog;
  access: Access;
  members: Members;
  readers: Readers;
  verdicts: Verdicts;
  questions: Questions;
  logins: Logins;
  store: Store;
}

/** Why a case waits for the app, if it does. */
export function reasonOf(one: Case | undefined): Open["reason"] | undefined {
  return one?.verdict.answer === "open" ? one.verdict.reason : undefined;
}

export class AccessRule {
  constructor(private readonly parts: Parts) {}

  /** Whether an event type exists for a person at all. */
  async standing(check: AccessCheck, person: Person, kind: EventKind | undefined): Promise<Standing> {
    const { members, catalog } = this.parts;
    const { subject } = person;
    if (!(await members.confirm(person, check))) return "left";
    if (!kind || !mayCall(person, kind.tool)) return "not_offered";
    // A workspace key has no account with which the app could be asked, and no row is to it.
    if (subject === null && (kind.confirmedBy || kind.to)) return "not_offered";
    return (await check.isOffered(subject, catalog.tools.get(kind.tool), kind)) ? "good" : "not_offered";
  }

  /** Throws HostUnavailable if all must wait. It has the app confirm the yeses that are `neededNext`. */
  async admit(
    check: AccessCheck,
    person: Person,
    watch: Watch,
    events: LoggedEvent[],
    neededNext: (cases: Case[]) => Case[],
  ): Promise<Admitted> {
    const { members, readers, questions, logins } = this.parts;
    const { subject } = person;
    const { kind } = watch;
    const wanted = events.filter((event) =>
      matches(watch, subject, hasFilters(watch) ? withSureValues(kind, event) : event),
    );
    if (wanted.some(({ seq }) => seq > check.head))
      throw new Error("An access check is older than its event");
    const isGood = wanted.length > 0 && (await this.standing(check, person, kind)) === "good";
    const member = isGood && (await members.confirm(person, check));
    if (!member) return { cases: [] };
    // A workspace key is no reader: it holds everything at all times.
    if (subject === null) {
      const all = wanted.map((event) => ({ event, verdict: YES }));
      return { cases: await this.#inScope(check, person, watch, all) };
    }

    const reader = await readers.note({ name: kind.name, subject }, member);
    const line = questions.lineOf(kind, reader);
    const news = kind.confirmedBy && line.news();
    await line.askScopes(check, wanted);
    const recorded = wanted.flatMap((event) => this.#asRecorded(reader, kind, event));
    const inScope = await this.#inScope(check, person, watch, recorded);
    if (!news) return { cases: inScope };

    const cases = inScope.flatMap((one) => this.#byApp(check, reader, watch, one));
    // With nothing to give, the reader is told if it is their token or the app as a whole that they wait for.
    if (cases.length > 0 && cases.every(reasonOf)) await logins.loginOf(subject, member);
    for (const one of neededNext(cases))
      if (reasonOf(one) === "unconfirmed") one.verdict = line.confirm(one.event);
    return { cases, news };
  }

  /**
   * The events that a person's scopes let them see now. They must hold the scope that each was recorded in, and the one
   * that its row is in, or was last seen in. Values that a late yes has left out come back if the row still has them.
   */
  async keepVisible(
    check: AccessCheck,
    person: Person,
    kind: EventKind,
    events: LoggedEvent[],
  ): Promise<LoggedEvent[]> {
    const { access } = this.parts;
    const theirs = events.filter((event) => goesTo(kind, person.subject, event));
    const held = await check.keepHeld(person.subject, theirs, (event) => recordedNeeds(kind, event));
    const isUnvouched = ({ leftOut }: LoggedEvent): boolean => !!leftOut && !kind.confirmedBy;
    // A row that vouches for values must be read between two answers of the scopes, so it comes from no shared round.
    const isRereading = held.some(isUnvouched);
    if (held.length === 0 || (kind.scope === "everyone" && !isRereading)) return held;

    const reading = isRereading ? access.newCheck() : check;
    const rows = await Promise.all(held.map((event) => reading.presentRow(kind, event)));
    const latest = isRereading || (rows.some(Boolean) && access.isStale(check)) ? access.newCheck() : check;
    const found = held.map((event, i) => ({ event, ...rows[i] }));
    const visible = await latest.keepHeld(person.subject, found, ({ event, scope }) =>
      recordedNeeds(kind, event).concat(scope ? needsOfScope(kind.scope, scope) : []),
    );
    if (latest !== check && (await this.standing(latest, person, kind)) !== "good") return [];
    return visible.map(({ event, row }) =>
      isUnvouched(event) ? withOnly(kind, event, keptBy(kind, event, row)) : event,
    );
  }

  #asRecorded(reader: Reader, kind: EventKind, event: LoggedEvent): Case[] {
    const verdict = this.parts.verdicts.of(reader, event.seq);
    if (verdict.answer !== "yes") return verdict.answer === "no" ? [] : [{ event, verdict }];
    if (hasLostRow(kind, event)) return [{ event, verdict: { answer: "skipped", reason: "key_edited" } }];
    return [{ event: withVouchedValues(kind, event, verdict), verdict }];
  }

  /** Puts the app's present word in the place of a yes. */
  #byApp(check: AccessCheck, reader: Reader, watch: Watch, one: Case): Case[] {
    const { access, verdicts, store } = this.parts;
    if (one.verdict.answer !== "yes") return [one];
    const { event } = one;
    // One of the two has to answer last. Were the host's time held against the app's yes, a slow host would let nothing leave.
    const verdict = verdicts.now(reader, event.seq, access.delayOf(check));
    if (verdict.answer !== "yes") return verdict.answer === "no" ? [] : [{ event, verdict }];
    const [[row = event] = []] = foldedRowsOf(store, event, verdict.foldedId);
    const sent = withVouchedValues(watch.kind, row, verdict);
    return matches(watch, reader.subject, sent) ? [{ event: sent, verdict }] : [];
  }

  /** Drops the yeses that the scopes no longer allow. A coalesced event becomes the latest of its rows that they do. */
  async #inScope(check: AccessCheck, person: Person, watch: Watch, cases: Case[]): Promise<Case[]> {
    const { kind } = watch;
    const isWanted = (event: LoggedEvent): boolean => passesFilters(watch, event);
    const keep = async (events: LoggedEvent[]) =>
      (await this.keepVisible(check, person, kind, events)).filter(isWanted);
    const theirs = cases.flatMap(({ event, verdict }) =>
      verdict.answer === "yes" && isWanted(event) ? event : [],
    );
    const visible = new Map((await keep(theirs)).map((event) => [event.seq, event]));
    for (const event of kind.coalesce ? theirs : []) {
      for (const page of foldedRowsOf(this.parts.store, event)) {
        if (visible.has(event.seq)) break;
        const [other] = await keep(page);
        // Where the app decides, its answer settles which row is theirs.
        if (other) visible.set(event.seq, kind.confirmedBy ? event : other);
      }
    }
    return cases.flatMap(({ event, verdict }) => {
      const sent = verdict.answer === "yes" ? visible.get(event.seq) : event;
      return sent ? { event: sent, verdict } : [];
    });
  }
}
