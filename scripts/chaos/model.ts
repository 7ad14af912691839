// Judges a finished run by the documented rules alone. It reads neither the store nor the inside of a cursor.
import {
  type Arrival,
  type Event,
  type Fact,
  FIELDS,
  type Field,
  type Follower,
  factOf,
  type History,
  isWitness,
  labelOf,
  type Span,
} from "./history.ts";
import { type Sight, sightOf } from "./sight.ts";

export interface Evidence {
  history: Omit<History, "follow">;
  /** Event name → its events in order, as its witness reads them at the end. */
  logs: Map<string, Event[]>;
  /** How many events of that log a cursor has passed. */
  placeOf(name: string, cursor: string): number;
  retrySeconds: number[];
}

/** The evidence, and what follows from it for every follower. */
interface Trial extends Evidence {
  sightOf(follower: Follower, event: Event, fact: Fact): Sight;
  /** The values that an event may have been recorded with. There is one, once anybody has been sent it. */
  recorded(id: string, fact: Fact, field: Field): string[];
}

type Findings = Generator<string>;

/** The wall clock counts whole milliseconds, and may be slewed. */
const CLOCK_GRAIN_MS = 5;
/** How long word of a dead token may take to reach a client. */
const UNLINKED_NEWS_MS = 2000;
const RETRY_AFTER_MS = 1000;

/** Every broken rule, as "rule: what happened". */
export function judge(evidence: Evidence): string[] {
  const { history } = evidence;
  const trial = trialOf(evidence);
  const findings = [...history.surprises.map((text) => `surprise: ${text}`), ...checkLog(evidence)];
  const checks = [
    checkAccess,
    checkValues,
    checkPauses,
    checkIds,
    checkCursors,
    checkSchedule,
    checkEnding,
    checkToken,
  ];
  for (const follower of history.followers) {
    for (const check of checks) {
      for (const finding of check(trial, follower)) findings.push(`${finding} (${labelOf(follower)})`);
    }
  }
  return findings;
}

function trialOf(evidence: Evidence): Trial {
  const { history, logs } = evidence;
  const witnessed = new Map(
    history.followers.filter(isWitness).flatMap((witness) => [...attemptsOf(witness)]),
  );
  const recordedBy = (id: string, fact: Fact) => fact.firstAskedAt ?? witnessed.get(id)?.[0]?.at ?? Infinity;
  const arrived = history.followers.flatMap(({ arrivals }) => arrivals.map(({ event }) => event));
  const copies = groupBy([...[...logs.values()].flat(), ...arrived], factOf);
  return {
    ...evidence,
    sightOf: ({ subject }, event, fact) =>
      sightOf({
        history,
        user: history.users.get(subject ?? ""),
        event,
        fact,
        recordedBy: recordedBy(factOf(event), fact),
      }),
    recorded(id, fact, field) {
      const held = fact.values?.[field].during({ since: fact.at, at: recordedBy(id, fact) }) ?? [];
      const sent = copies.get(id)?.find(({ data }) => data[field] !== undefined)?.data[field];
      return held.filter((value): value is string => value !== null && value === (sent ?? value));
    },
  };
}

function* checkLog({ history, logs }: Evidence): Findings {
  const recorded = new Set<string>();
  for (const event of [...logs.values()].flat()) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (recorded.has(id)) yield `second id: ${id} was recorded twice`;
    const { team } = event.data;
    if (!fact) yield `invented: ${id} never happened`;
    else if (
      !fact.isAppDecided &&
      !fact.team.during({ since: fact.at, at: Infinity }).includes(team as string)
    )
      yield `invented: ${id} never happened in team ${team}`;
    recorded.add(id);
  }
  for (const id of history.facts.keys()) if (!recorded.has(id)) yield `lost: ${id} was never recorded`;
}

function* checkAccess({ history, sightOf }: Trial, follower: Follower): Findings {
  for (const { event, ...sending } of follower.arrivals) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (!fact) {
      yield `invented: ${id} never happened`;
      continue;
    }
    const sight = sightOf(follower, event, fact);
    if (!sight.couldSeeNow(sending)) yield `leak: ${id} was sent without access`;
    if (!sight.couldSeeThen(sending.at)) yield `leak: ${id} is from before access was gained`;
  }
}

function* checkValues({ history, sightOf, recorded }: Trial, follower: Follower): Findings {
  for (const { event, ...sending } of follower.arrivals) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (!fact?.values) continue;
    const sight = sightOf(follower, event, fact);
    for (const field of FIELDS) {
      const value = event.data[field];
      if (value === undefined) {
        if (!sight.mayBeLeftOut(field, sending))
          yield `value: ${id} came without its ${field}, for no reason`;
        continue;
      }
      const sent = `${id} came with the ${field} "${value}"`;
      if (!recorded(id, fact, field).includes(value)) yield `value: ${sent}, which is not the recorded one`;
      if (!sight.mayKnow(field, value, sending.at)) yield `leak: ${sent}, which they could never read`;
      else if (!sight.mayRead(field, sending)) yield `leak: ${sent}, which was hidden from them by then`;
      if (field === "priority" && value !== (follower.priority ?? value)) yield `filter: ${sent}`;
    }
  }
}

function* checkPauses({ history }: Evidence, { name, arrivals }: Follower): Findings {
  for (const arrival of arrivals) {
    if (history.paused.during(arrival).every((paused) => paused === name))
      yield `paused: ${factOf(arrival.event)} was sent during a pause`;
  }
}

function* checkIds({ logs }: Evidence, follower: Follower): Findings {
  const eventIds = new Map(logs.get(follower.name)?.map((event) => [factOf(event), event.eventId]));
  for (const [id, attempts] of attemptsOf(follower)) {
    if (attempts.some(({ event }) => event.eventId !== eventIds.get(id)))
      yield `second id: ${id} arrived under an eventId that is not the log's`;
    if (new Set(attempts.map(({ webhook }) => webhook?.id)).size > 1)
      yield `second id: ${id} changed its webhook-id`;
    if (follower.mode !== "webhook" && attempts.length > 1) yield `repeat: ${id} came again after its cursor`;
  }
}

/** When a cursor first passes an event, that event was acknowledged, given up, or could have been refused or filtered out. */
function* checkCursors(trial: Trial, follower: Follower): Findings {
  const { history, logs, placeOf, retrySeconds, sightOf, recorded } = trial;
  const log = logs.get(follower.name) ?? [];
  const attempts = attemptsOf(follower);
  let passed = 0;
  const unjudged = new Map<number, Event>();
  for (const mark of follower.marks.toSorted((a, b) => a.at - b.at)) {
    const place = placeOf(follower.name, mark.cursor);
    for (; passed < place; passed++) unjudged.set(passed, log[passed] as Event);
    for (const [index, event] of unjudged) {
      if (index >= place || event.eventId === mark.carrier) continue;
      unjudged.delete(index);
      const id = factOf(event);
      const fact = history.facts.get(id);
      const tried = attempts.get(id)?.filter(({ at }) => at <= mark.at) ?? [];
      const isSettled = tried.some(({ settledAt = Infinity }) => settledAt <= mark.at);
      if (!fact || isSettled || counted(tried).length > retrySeconds.length) continue;
      const sight = sightOf(follower, event, fact);
      if (sight.mayBeRefused({ since: Math.max(mark.since, tried.at(-1)?.since ?? 0), at: mark.at }))
        continue;
      const unwanted = recorded(id, fact, "priority").filter(
        (value) => value !== (follower.priority ?? value),
      );
      if (unwanted.some((value) => sight.mayKnow("priority", value, mark.at))) continue;
      if (unwanted.length > 0) yield `filter: it passed ${id}, whose priority they could never read`;
      else yield `cursor: it passed ${id}, which was due and unacknowledged after ${tried.length} attempts`;
    }
  }
  const lastAttempts = [...attempts.values()].flatMap((tried) => counted(tried)[retrySeconds.length] ?? []);
  if (
    follower.marks.some(
      ({ truncated, isGap, at }) => (truncated || isGap) && !lastAttempts.some((last) => last.at < at),
    )
  )
    yield "cursor: it was told of a gap, though nothing had been given up";
  if (follower.endedAt === undefined && passed < log.length)
    yield `stuck: it never got past ${factOf(log[passed] as Event)}`;
}

/** A crash may forget attempts and so repeat them. Within one run of the server, the schedule holds, but for one early retry after the receiver has answered. */
function* checkSchedule({ history, retrySeconds }: Evidence, follower: Follower): Findings {
  if (follower.mode !== "webhook") return;
  for (const [id, attempts] of attemptsOf(follower)) {
    for (const [run, ofRun] of groupBy(attempts, ({ webhook }) => webhook?.run)) {
      if (counted(ofRun).length > retrySeconds.length + 1)
        yield `schedule: ${id} was tried ${counted(ofRun).length} times by ${run}`;
      let failures = 0;
      let mayBeEarly = true;
      for (const [i, { at }] of ofRun.slice(1).entries()) {
        const { at: since, webhook } = ofRun[i] as Arrival;
        const isSoonerThan = (ms: number) => at - since < ms - CLOCK_GRAIN_MS;
        if (webhook?.excuse === "throttled" && isSoonerThan(RETRY_AFTER_MS))
          yield `schedule: ${id} did not wait as it was asked to`;
        if (webhook?.excuse || !isSoonerThan((retrySeconds[failures++] ?? 0) * 1000)) continue;
        if (history.clockShift.during({ since, at }).length > 1) continue;
        if (!mayBeEarly || !hasAnswered(follower, { since, at })) yield `schedule: ${id} was retried early`;
        mayBeEarly = false;
      }
    }
  }
}

/** Whether the receiver may have taken something in this span. The server hears of it a moment later. */
function hasAnswered({ arrivals, marks }: Follower, { since, at }: Span): boolean {
  const gaps = marks.filter(({ isGap }) => isGap).map((mark) => mark.at);
  const times = [...arrivals.flatMap(({ settledAt }) => settledAt ?? []), ...gaps];
  return times.some((time) => time > since - RETRY_AFTER_MS && time <= at);
}

function* checkEnding({ history }: Evidence, { subject, endedAt }: Follower): Findings {
  const isMember = history.users.get(subject ?? "")?.isMember;
  if (endedAt !== undefined && !isMember?.during({ since: 0, at: endedAt }).includes(false))
    yield "ended: its subject had not left";
  if (endedAt === undefined && isMember?.current === false)
    yield "ended: it outlived its subject's membership";
}

function* checkToken({ history }: Evidence, { subject, unlinkedAt }: Follower): Findings {
  const hasToken = history.users.get(subject ?? "")?.hasToken;
  if (unlinkedAt.some((at) => !hasToken?.during({ since: at - UNLINKED_NEWS_MS, at }).includes(false)))
    yield "token: it was told to link one, though the app took the one that it had";
}

/** The attempts that count against the schedule. */
export function counted(attempts: Arrival[]): Arrival[] {
  return attempts.filter(({ webhook }) => !webhook?.excuse);
}

export function attemptsOf({ arrivals }: Follower): Map<string, Arrival[]> {
  return groupBy(
    arrivals.toSorted((a, b) => a.at - b.at),
    ({ event }) => factOf(event),
  );
}

function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}
