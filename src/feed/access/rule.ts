// The access rule, whole: a person gets an event only if they could see it when it was recorded, and can see it now.
//
//  1. Then. The answers that `audiences.ts` kept rule out what the host said no to at the time.
//  2. Now. `visibility.ts` asks the host about the event's scope, and about the one that its row is in today.
//  3. The app. Where the event's tool is a `get`, `api-check.ts` makes that request as the reader.
//
// The cheap steps come first, filters included. An event keeps its recorded values only where a yes from that
// time vouches for them; otherwise it takes the row's present ones, and filters apply to those. No answer is ever
// a no: it throws HostUnavailable, or leaves that one event waiting.
import type { Catalog, EventKind } from "../../source/catalog.ts";
import { mayCall, type Person } from "../caller.ts";
import type { LoggedEvent } from "../event.ts";
import { isMeantFor, matches, passesFilters, type Watch } from "../watch.ts";
import type { Access } from "./access.ts";
import type { ApiCheck } from "./api-check.ts";
import type { Audiences } from "./audiences.ts";
import type { AccessCheck, Member } from "./check.ts";
import type { FoldedRows } from "./folded.ts";
import type { Credential, Members } from "./members.ts";
import type { Reader, Readers } from "./readers.ts";
import { type Candidate, hangsOnRow, keepVisible, reportsRemoval, withPresentValues } from "./visibility.ts";

export type Standing = "good" | "left" | "not_offered";

/** What became of some events. Those that it does not name were refused. */
export interface Admitted {
  /** In order. One that is to be sent with other values than were recorded is a new object. */
  events: LoggedEvent[];
  /** Those that the app has not answered for yet, by `seq`. */
  waiting: number[];
  /** Those that will never have an answer. The reader is to hear of a gap. */
  skipped: number[];
}

/** One person's round of questions about one watch. */
interface Asking {
  check: AccessCheck;
  person: Person;
  member: Member;
  watch: Watch;
}

interface Parts {
  catalog: Catalog;
  access: Access;
  members: Members;
  readers: Readers;
  audiences: Audiences;
  foldedRows: FoldedRows;
  apiCheck: ApiCheck | undefined;
}

export function nothingAdmitted(): Admitted {
  return { events: [], waiting: [], skipped: [] };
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
    // A workspace key has no account with which the app could be asked.
    if (!kind || !mayCall(person, kind.tool) || (kind.confirmedBy && subject === null)) return "not_offered";
    const tool = this.parts.catalog.tools.get(kind.tool);
    const offered = (await check.isOffered(subject, tool)) && (await check.isOffered(subject, kind));
    return offered ? "good" : "not_offered";
  }

  async admit(check: AccessCheck, person: Person, watch: Watch, events: LoggedEvent[]): Promise<Admitted> {
    const meant = events.filter((event) => isMeantFor(watch, person.subject, event));
    if (meant.some(({ seq }) => seq > check.head)) throw new Error("An access check is older than its event");
    const asking = meant.length > 0 && (await this.#begin(check, person, watch));
    if (!asking) return nothingAdmitted();
    const reader = await this.#readerOf(asking);
    // Nobody asked about what came before they were a reader. That is not a no, so they hear of a gap.
    const first = reader?.afterSeq ?? 0;
    const candidates = this.#seenThen(
      watch,
      reader,
      meant.filter(({ seq }) => seq > first),
    ).filter(({ event, isVouchedFor }) => !isVouchedFor || passesFilters(watch, event));
    const admitted = await this.#seenNow(asking, candidates);
    admitted.skipped.push(...meant.map(({ seq }) => seq).filter((seq) => seq <= first));
    return watch.kind.coalesce ? this.#withEarlierRows(asking, candidates, admitted) : admitted;
  }

  /** Leaves out "then", to tell the operator what a person's access is today. Nothing is sent on it. */
  async preview(check: AccessCheck, person: Person, watch: Watch, events: LoggedEvent[]): Promise<Admitted> {
    const wanted = events.filter((event) => matches(watch, person.subject, event));
    const asking = wanted.length > 0 && (await this.#begin(check, person, watch));
    if (!asking) return nothingAdmitted();
    return this.#seenNow(
      asking,
      wanted.map((event) => ({ event, isVouchedFor: true })),
    );
  }

  async #begin(check: AccessCheck, person: Person, watch: Watch): Promise<Asking | undefined> {
    const member =
      (await this.standing(check, person, watch.kind)) === "good" && (await this.memberOf(check, person));
    return member ? { check, person, member, watch } : undefined;
  }

  /** A workspace key holds everything at all times, so it needs none. */
  async #readerOf({ person: { subject }, member, watch }: Asking): Promise<Reader | undefined> {
    return subject === null ? undefined : this.parts.readers.note({ name: watch.kind.name, subject }, member);
  }

  /** A question that is still open is settled by the answer that "now" is about to get. */
  #seenThen({ kind, openedAfter }: Watch, reader: Reader | undefined, events: LoggedEvent[]): Candidate[] {
    const { audiences } = this.parts;
    if (!reader) return events.map((event) => ({ event, isVouchedFor: true }));
    return events.flatMap((event): Candidate[] => {
      const answer = audiences.answer(reader, event);
      if (answer === "no") return [];
      if (!hangsOnRow(kind, event)) return [{ event, isVouchedFor: true }];
      if (reportsRemoval(kind, event)) return [{ event, isVouchedFor: false }];
      if (answer === "yes") return [{ event, isVouchedFor: true }];
      // The app is asked at recording time only for those who were already listening.
      const isThen =
        audiences.isTimely(event) && (kind.confirmedBy ? event.seq > openedAfter : answer === "open");
      return [{ event, isVouchedFor: isThen, firstAskedFor: isThen ? reader : undefined }];
    });
  }

  async #seenNow(asking: Asking, candidates: Candidate[]): Promise<Admitted> {
    const { access, apiCheck, audiences } = this.parts;
    const { person, member, watch } = asking;
    const { kind } = watch;
    const visible = await this.#inScope(asking, candidates);
    if (!kind.confirmedBy || !apiCheck || visible.length === 0)
      return { events: visible.map(({ event }) => event), waiting: [], skipped: [] };

    const verdicts = await apiCheck.confirm(
      person.subject as string,
      member,
      kind,
      visible.map(({ event }) => event),
    );
    const admitted = nothingAdmitted();
    const confirmed: Candidate[] = [];
    for (const [i, { event, isVouchedFor, firstAskedFor }] of visible.entries()) {
      const verdict = verdicts[i] ?? { type: "waiting" };
      if (verdict.type === "waiting" || verdict.type === "skipped") {
        admitted[verdict.type].push(event.seq);
        continue;
      }
      const isThen = firstAskedFor !== undefined && audiences.isTimely(event);
      // A coalesced event stands for several rows, and this answer for one.
      if (isThen && !kind.coalesce) audiences.keep(firstAskedFor, event, verdict.type);
      if (verdict.type !== "yes") continue;
      const keepsValues = firstAskedFor ? isThen : isVouchedFor;
      confirmed.push({
        event: keepsValues ? event : withPresentValues(kind, event, verdict.row),
        isVouchedFor: true,
      });
    }
    // The app may have taken long enough for the host's answers to be out of date.
    const again = access.isStale(asking.check) ? await this.#begin(access.newCheck(), person, watch) : asking;
    admitted.events = again ? (await this.#inScope(again, confirmed)).map(({ event }) => event) : [];
    return admitted;
  }

  async #inScope({ check, person, watch }: Asking, candidates: Candidate[]): Promise<Candidate[]> {
    const { kind } = watch;
    const { visible, latest } = await keepVisible(this.parts.access, check, person.subject, kind, candidates);
    if (latest !== check && (await this.standing(latest, person, kind)) !== "good") return [];
    return visible.filter(({ event }) => passesFilters(watch, event));
  }

  /** For each coalesced event whose last row is out of reach, the latest of its other rows that is not. */
  async #withEarlierRows(asking: Asking, candidates: Candidate[], admitted: Admitted): Promise<Admitted> {
    const found = new Map(admitted.events.map((event) => [event.seq, event]));
    const { waiting, skipped } = admitted;
    const settled = new Set([...found.keys(), ...waiting, ...skipped]);
    for (const { event, isVouchedFor } of candidates.filter(({ event }) => !settled.has(event.seq))) {
      const isVouched = isVouchedFor && !asking.watch.kind.confirmedBy;
      for (const page of this.parts.foldedRows.alternatives(event)) {
        const others = await this.#seenNow(
          asking,
          page.map((other) => ({ event: other, isVouchedFor: isVouched })),
        );
        if (others.events[0]) found.set(event.seq, others.events[0]);
        else if (others.waiting.length > 0) waiting.push(event.seq);
        else if (others.skipped.length > 0) skipped.push(event.seq);
        else continue;
        break;
      }
    }
    return { events: candidates.flatMap(({ event }) => found.get(event.seq) ?? []), waiting, skipped };
  }
}
