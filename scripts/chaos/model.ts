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

/** Every broken rule, as "rule: what happened". */
export function judge(evidence: Evidence): string[] {
  const { history } = evidence;
  const findings = [...history.surprises.map((text) => `surprise: ${text}`), ...checkLog(evidence)];
  for (const follower of history.followers) {
    for (const check of [checkAccess, checkIds, checkCursors, checkSchedule, checkEnding]) {
      for (const finding of check(evidence, follower)) findings.push(`${finding} (${labelOf(follower)})`);
    }
  }
  return findings;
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
  const witness = history.followers.find(({ subject, name }) => subject === null && name === follower.name);
  const witnessed = attemptsOf(witness as Follower);
  for (const { event, since, at, webhook } of follower.arrivals) {
    const id = factOf(event);
    const fact = history.facts.get(id);
    if (!fact) {
      yield `invented: ${id} never happened`;
      continue;
    }
    const sending = { since: Math.max(fact.at, since), at };
    if (!verdicts(history, follower, event, fact, sending).mayPass)
      yield `leak: ${id} was sent without access`;
    // An event is queued for all subscriptions at once, so that is over when the workspace's is sent.
    const queueing = { since: fact.at, at: Math.min(at, witnessed.get(id)?.[0]?.at ?? at) };
    if (
      webhook &&
      !verdicts(history, follower, event, fact, queueing).mayQueue &&
      !history.isCutOff.during(queueing).includes(true)
    )
      yield `leak: ${id} is from before access was gained`;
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
      if (!fact || isSettled || tried.length > retrySeconds.length) continue;
      const since = Math.max(fact.at, mark.since, tried.at(-1)?.since ?? 0);
      if (!verdicts(history, follower, event, fact, { since, at: mark.at }).mayFail)
        yield `cursor: it passed ${id}, which was due and unacknowledged after ${tried.length} attempts`;
    }
  }
  const lastAttempts = [...attempts.values()].flatMap((tried) => tried[retrySeconds.length] ?? []);
  if (follower.marks.some(({ truncated, at }) => truncated && !lastAttempts.some((last) => last.at < at)))
    yield "cursor: it was called truncated, though nothing had been given up";
  if (follower.endedAt === undefined && passed < log.length)
    yield `stuck: it never got past ${factOf(log[passed] as Event)}`;
}

/** A crash may forget attempts and so repeat them. Within one run of the server, the schedule holds. */
function* checkSchedule({ history, retrySeconds }: Evidence, follower: Follower): Findings {
  if (follower.mode !== "webhook") return;
  for (const [id, attempts] of attemptsOf(follower)) {
    for (const [run, ofRun] of groupBy(attempts, ({ webhook }) => webhook?.run)) {
      if (ofRun.length > retrySeconds.length + 1)
        yield `schedule: ${id} was tried ${ofRun.length} times by ${run}`;
      for (const [i, { at }] of ofRun.slice(1).entries()) {
        const gap = { since: (ofRun[i] as Arrival).at, at };
        const isEarly = gap.at - gap.since < (retrySeconds[i] ?? 0) * 1000 - CLOCK_GRAIN_MS;
        if (isEarly && history.clockShift.during(gap).length === 1) yield `schedule: ${id} was retried early`;
      }
    }
  }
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
  if (!user) return { mayQueue: true, mayPass: true, mayFail: false };
  const holds = (team: string) => user.teams.during(span).map((teams) => teams.includes(team));
  const questions = [
    user.isMember.during(span),
    holds(event.data.team),
    fact.team.during(span).flatMap(holds),
  ];
  return {
    mayQueue: questions.slice(0, 2).every((answers) => answers.includes(true)),
    mayPass: questions.every((answers) => answers.includes(true)),
    mayFail: questions.some((answers) => answers.includes(false)),
  };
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
