// Judges a finished run by the documented rules alone. It reads neither the store nor the inside of a cursor.
import {
  type Arrival,
  type Event,
  type Fact,
  type Follower,
  factOf,
  type History,
  labelOf,
  type Span,
} from "./history.ts";

export interface Evidence {
  history: Omit<History, "follow">;
  /** Event name → its events in order, as a workspace key reads them at the end. */
  logs: Map<string, Event[]>;
  /** How many events of that log a cursor has passed. */
  placeOf(name: string, cursor: string): number;
  retrySeconds: number[];
}

type Findings = Generator<string>;

/** The wall clock counts whole milliseconds, and may be slewed. */
const CLOCK_GRAIN_MS = 5;
/** A server that is left in peace for this long has asked who may see what it recorded, and kept the answers. */
const ANSWERED_WITHIN_MS = 3000;
/** A yes vouches for values that were read up to five seconds before it. One more allows for recording them. */
const VOUCHED_MS = 6000;
const RETRY_AFTER_MS = 1000;

/** Every broken rule, as "rule: what happened". */
export function judge(evidence: Evidence): string[] {
  const { history } = evidence;
  restoreIds(evidence);
  const findings = [...history.surprises.map((text) => `surprise: ${text}`), ...checkLog(evidence)];
  for (const follower of history.followers) {
    for (const check of [checkAccess, checkPauses, checkIds, checkCursors, checkSchedule, checkEnding]) {
      for (const finding of check(evidence, follower)) findings.push(`${finding} (${labelOf(follower)})`);
    }
  }
  return findings;
}

/** An event whose row is gone may come with nothing but its scope. */
function restoreIds({ history, logs }: Evidence): void {
  const ids = new Map([...logs.values()].flat().map(({ eventId, data }) => [eventId, data.id]));
  for (const { event } of history.followers.flatMap(({ arrivals }) => arrivals))
    event.data.id ??= ids.get(event.eventId) as string;
}

function* checkLog({ history, logs }: Evidence): Findings {
  const recorded = new Set<string>();
  for (const event of [...logs.values()].flat()) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (recorded.has(id)) yield `second id: ${id} was recorded twice`;
    if (!fact?.team.during({ since: fact.at, at: Infinity }).includes(event.data.team))
      yield `invented: ${id} never happened in team ${event.data.team}`;
    recorded.add(id);
  }
  for (const id of history.facts.keys()) if (!recorded.has(id)) yield `lost: ${id} was never recorded`;
}

function* checkAccess({ history }: Evidence, follower: Follower): Findings {
  const thenOf = spansOfRecording(history, follower);
  const user = history.users.get(follower.subject ?? "");
  for (const { event, since, at } of follower.arrivals) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (!fact) {
      yield `invented: ${id} never happened`;
      continue;
    }
    const sending = { since: Math.max(fact.at, since), at };
    if (!verdicts(history, follower, event, fact, sending).mayPass)
      yield `leak: ${id} was sent without access`;
    if (!verdicts(history, follower, event, fact, thenOf(id, fact, at)).mayPassThen)
      yield `leak: ${id} is from before access was gained`;
    const { title, team } = event.data;
    const couldRead = (era: Span) =>
      user?.teams.during({ since: era.since, at: era.at + VOUCHED_MS }).some((teams) => teams.includes(team));
    if (user && title !== undefined && !fact.title?.erasOf(title).some(couldRead))
      yield `leak: ${id} came with the title "${title}", which they could never read`;
  }
}

/** Gives the time in which the host was asked who could see an event when it was recorded, up to `latest`. */
function spansOfRecording({ followers, isCutOff }: Evidence["history"], { name }: Follower) {
  const witnessed = attemptsOf(
    followers.find((other) => other.subject === null && other.name === name) as Follower,
  );
  const calms = isCutOff.erasOf(false);
  return (id: string, fact: Fact, latest: number): Span => {
    const recordedBy = witnessed.get(id)?.[0]?.at ?? latest;
    const endOf = (calm: Span) => Math.max(calm.since, recordedBy) + ANSWERED_WITHIN_MS;
    const calm = calms.find((era) => endOf(era) <= era.at);
    return { since: fact.at, at: Math.min(latest, calm ? endOf(calm) : latest) };
  };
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

/** When a cursor first passes an event, that event was acknowledged, given up, or could have been refused. */
function* checkCursors({ history, logs, placeOf, retrySeconds }: Evidence, follower: Follower): Findings {
  const log = logs.get(follower.name) ?? [];
  const attempts = attemptsOf(follower);
  const thenOf = spansOfRecording(history, follower);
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
      if (verdicts(history, follower, event, fact, thenOf(id, fact, mark.at)).mayFailThen) continue;
      const since = Math.max(fact.at, mark.since, tried.at(-1)?.since ?? 0);
      if (!verdicts(history, follower, event, fact, { since, at: mark.at }).mayFail)
        yield `cursor: it passed ${id}, which was due and unacknowledged after ${tried.length} attempts`;
    }
  }
  const lastAttempts = [...attempts.values()].flatMap((tried) => counted(tried)[retrySeconds.length] ?? []);
  if (follower.marks.some(({ truncated, at }) => truncated && !lastAttempts.some((last) => last.at < at)))
    yield "cursor: it was called truncated, though nothing had been given up";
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

/** What a check could have found, with each of its questions answered at some moment of `span`. */
function verdicts(history: Evidence["history"], { subject }: Follower, event: Event, fact: Fact, span: Span) {
  const user = history.users.get(subject ?? "");
  if (!user) return { mayPassThen: true, mayFailThen: false, mayPass: true, mayFail: false };
  const holds = (team: string) => user.teams.during(span).map((teams) => teams.includes(team));
  const questions = [
    user.isMember.during(span),
    holds(event.data.team),
    fact.team.during(span).flatMap(holds),
  ];
  return {
    mayPassThen: questions.slice(0, 2).every((answers) => answers.includes(true)),
    mayFailThen: questions.slice(0, 2).some((answers) => answers.includes(false)),
    mayPass: questions.every((answers) => answers.includes(true)),
    mayFail: questions.some((answers) => answers.includes(false)),
  };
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
