// What one follower could see of one event, and when. The server asks at moments that the model does not know, so
// each question here is whether some moment, of those that the rules allow, gives that answer.
import { type Event, type Fact, type Field, type History, type Span, TRIAGE, type User } from "./history.ts";

/** A server that is left in peace for this long has asked who may see what it recorded, and kept the answers. */
const ANSWERED_WITHIN_MS = 3000;
/** An early refusal by the app, or one that is a web page, is asked once more after this long. */
const ASKED_AGAIN_MS = 5000;
/** A verdict is on disk this long after the answer that settled it. */
const KEPT_WITHIN_MS = 1000;
/** The second for which the app's yes stands begins when the server has read it, not when the app gave it. */
const TRANSIT_MS = 250;
/** A scope's yes vouches for values that were read up to this long before it. */
const TIMELY_MS = 5000;
/** One more second allows for recording them. */
const VOUCHED_MS = TIMELY_MS + 1000;

export interface Sight {
  /** Whether they could see it when the server asked about the time of recording, which it had by `latest`. */
  couldSeeThen(latest: number): boolean;
  couldSeeNow(sending: Span): boolean;
  /** Whether they could be refused it, by a check that was made for this span or for the time of recording. */
  mayBeRefused(span: Span): boolean;
  /** Whether they can have been shown this value by `latest`. */
  mayKnow(field: Field, value: string, latest: number): boolean;
  /** Whether the field itself was open to them. */
  mayRead(field: Field, sending: Span): boolean;
  mayBeLeftOut(field: Field, sending: Span): boolean;
}

interface Case {
  history: Omit<History, "follow">;
  /** None for the workspace key. */
  user: User | undefined;
  event: Event;
  fact: Fact;
  recordedBy: number;
}

export function sightOf({ user, ...rest }: Case): Sight {
  if (!user) return OF_WORKSPACE;
  return rest.fact.isAppDecided ? byApp(user, rest) : byScopes(user, rest);
}

const OF_WORKSPACE: Sight = {
  couldSeeThen: () => true,
  couldSeeNow: () => true,
  mayBeRefused: () => false,
  mayKnow: () => true,
  mayRead: () => true,
  mayBeLeftOut: () => false,
};

function byScopes(user: User, { history, event, fact, recordedBy }: Omit<Case, "user">): Sight {
  const team = event.data.team as string;
  const then = (latest: number): Span => {
    const [answeredBy = latest] = endsOfPeace(history.isCutOff.erasOf(false), recordedBy, ANSWERED_WITHIN_MS);
    return { since: fact.at, at: Math.min(latest, answeredBy) };
  };
  const asRecorded = (span: Span) => [user.isMember.during(span), holds(user, team, span)];
  const asItStands = ({ since, at }: Span) => {
    const span = { since: Math.max(fact.at, since), at };
    return [...asRecorded(span), fact.team.during(span).flatMap((present) => holds(user, present, span))];
  };
  return {
    couldSeeThen: (latest) => asRecorded(then(latest)).every((answers) => answers.includes(true)),
    couldSeeNow: (sending) => asItStands(sending).every((answers) => answers.includes(true)),
    mayBeRefused: (span) => [...asRecorded(then(span.at)), ...asItStands(span)].flat().includes(false),
    mayKnow: (field, value) =>
      (fact.values?.[field].erasOf(value) ?? []).some(({ since, at }) =>
        holds(user, team, { since, at: at + VOUCHED_MS }).includes(true),
      ),
    mayRead: () => true,
    mayBeLeftOut(field, { at }) {
      const asking = then(at);
      const mayBeLate = asking.at - asking.since > TIMELY_MS || history.clockShift.during(asking).length > 1;
      return mayBeLate && hasChanged(fact, field, at);
    },
  };
}

function byApp(user: User, { history, fact, recordedBy }: Omit<Case, "user">): Sight {
  const upTo = (at: number): Span => ({ since: fact.at, at });
  /** The moments of the database that an answer for this span may show. */
  const shownIn = (sending: Span): Span => {
    const asking = { since: sending.since - TRANSIT_MS, at: sending.at };
    const lagMs = Math.max(...history.appLagMs.during(asking));
    return { since: Math.max(fact.at, asking.since - lagMs), at: asking.at };
  };
  const seesItem = (span: Span) => fact.team.erasIn(span).flatMap((era) => holds(user, era.value, era));
  const seesField = (field: Field, span: Span) => (field === "priority" ? holds(user, TRIAGE, span) : [true]);
  const couldSee = (span: Span) => seesItem(span).includes(true) && user.isMember.during(span).includes(true);

  /** A refusal is a no once `whoami` has named the person. If the app fails before that, it may be asked again. */
  const standsFrom = (since: number): boolean => {
    const isKept = (at: number) =>
      !history.isCutOff.during({ since: at, at: at + KEPT_WITHIN_MS }).includes(true);
    const namedAt = user.namedAt.find((at) => at >= since && isKept(at)) ?? Infinity;
    return !history.isAppFailing.during({ since, at: namedAt }).includes(true);
  };

  return {
    couldSeeThen(latest) {
      const calms = history.isCutOff
        .erasOf(false)
        .filter(({ at }) => at > recordedBy)
        .flatMap((era) => history.isAppFailing.erasIn(era).filter(({ value }) => !value));
      const ends = endsOfPeace(calms, recordedBy, ASKED_AGAIN_MS + ANSWERED_WITHIN_MS);
      return couldSee(upTo(ends.find((end) => end < latest && standsFrom(end)) ?? latest));
    },
    couldSeeNow: (sending) => couldSee(shownIn(sending)),
    mayBeRefused: ({ at }) => [...seesItem(upTo(at)), ...user.isMember.during(upTo(at))].includes(false),
    mayKnow: (field, value, latest) =>
      (fact.values?.[field].erasIn(upTo(latest)) ?? []).some(
        (era) => era.value === value && couldSee(era) && seesField(field, era).includes(true),
      ),
    mayRead: (field, sending) => seesField(field, shownIn(sending)).includes(true),
    mayBeLeftOut: (field, sending) =>
      hasChanged(fact, field, sending.at) || seesField(field, shownIn(sending)).includes(false),
  };
}

/** For each calm that is long enough: when the server had had `ms` of it with the event recorded. */
function endsOfPeace(calms: Span[], recordedBy: number, ms: number): number[] {
  return calms.flatMap(({ since, at }) => {
    const end = Math.max(since, recordedBy) + ms;
    return end <= at ? end : [];
  });
}

function holds({ teams }: User, team: string, span: Span): boolean[] {
  return teams.during(span).map((held) => held.includes(team));
}

function hasChanged({ values, at: since }: Fact, field: Field, at: number): boolean {
  return new Set(values?.[field].during({ since, at })).size > 1;
}
