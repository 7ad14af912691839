// Asks the app itself who may see an event. Where an event's reading tool is a `get`, the event goes only to
// those for whom that request succeeds, made as them and with the row as it is at that moment.
//
// A success is a yes. A refusal is a no only once `whoami` has shown that the token is alive, because apps answer
// a dead token as they would a visitor. It must also be the app's, and not that of a proxy which stood in for it
// until a moment ago, so the request is then made again. To spare the app most of those, JSON that it has given
// both times is remembered as its own wording, and is believed the first time from then on.
//
// Anything else is no answer: that one event waits, and is asked about again after growing pauses. If it stays so
// for an hour while the app answers otherwise, it is skipped, and the reader is told of a gap. A person without a
// live token has all their events held, and nobody else's.
//
// Example: of issues 1, 2 and 3, the app answers 200, 403 and 500 for Bob. `whoami` still names him, and issue 2
// is refused again. He gets the first and never hears of the second, and his cursor stays before the third.
import { LRUCache } from "lru-cache";
import { HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import type { ApiClient, ApiOutcome } from "../../source/api/client.ts";
import type { Login, RequestTool } from "../../source/api/contract.ts";
import { BadArgument } from "../../source/api/template.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import { hasPresentKey, type LoggedEvent } from "../event.ts";
import { firstIssue } from "../refusal.ts";
import type { Access } from "./access.ts";
import type { Member } from "./check.ts";

const SKIP_AFTER_MS = HOUR;
const MAX_PAUSE_MS = MINUTE;
/** One person's subscriptions share an answer for this long. */
const SHARE_MS = 400;
/** A proxy that comes and goes can pass for the app. That mistake must not last until the next deploy. */
const TRUST_WORDING_MS = HOUR;
const MAX_REMEMBERED = 50_000;

/** Where the tokens are. Both methods throw NotLinked for a token that is missing or dead, or else HostUnavailable. */
export interface Logins {
  loginOf(subject: string, member: Member): Promise<Login>;
  /** Asks the app whether it still takes a login for its subject. */
  verify(login: Login): Promise<void>;
}

/** `row` is the one that the yes was given for. A pushed event has none. */
export type ApiVerdict = { type: "yes"; row: Row | undefined } | { type: "no" | "waiting" | "skipped" };

interface Answer {
  outcome: ApiOutcome;
  row: Row | undefined;
  /** The row is gone or names no item, which is a no without any request. */
  isGone?: boolean;
}

interface Question {
  event: LoggedEvent;
  answer: Promise<Answer>;
  /** The last event that was recorded before the request left. Until it leaves, every event is. */
  head: number;
  answeredAt?: number;
  /** The `whoami` that stands behind a refusal. */
  verified?: Promise<void>;
  /** The same again, after a refusal that may not have been the app's. */
  repeat?: Question;
}

interface Parts {
  api: ApiClient;
  logins: Logins;
  access: Access;
  clock: MonotonicClock;
  logger: Logger;
}

export class ApiCheck {
  readonly #questions = new LRUCache<string, Question>({ max: 1000 });
  readonly #failing = new LRUCache<string, { since: number; retryAt: number }>({ max: MAX_REMEMBERED });
  /** A refusal's wording → until when it is taken for the app's own. */
  readonly #ownWordings = new LRUCache<string, number>({ max: 1000 });
  readonly #warnings: RateLimit;

  constructor(private readonly parts: Parts) {
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, parts.clock);
  }

  /** One verdict for each event. Throws HostUnavailable if the person's token is dead, or the app does not answer at all. */
  async confirm(
    subject: string,
    member: Member,
    kind: EventKind,
    events: LoggedEvent[],
  ): Promise<ApiVerdict[]> {
    const { logins, clock } = this.parts;
    const login = await logins.loginOf(subject, member);
    const failureKey = (event: LoggedEvent): string =>
      JSON.stringify([subject, event.seq, itemOf(kind, event)]);
    const questions = events.map((event) => {
      const isPaused = clock.elapsed() < (this.#failing.get(failureKey(event))?.retryAt ?? 0);
      return isPaused ? undefined : this.#questionFor(login, kind, event);
    });
    let answers: (Answer | undefined)[];
    try {
      answers = await this.#finalAnswers(login, kind, questions);
    } catch (error) {
      // Time in which nothing answers is not held against an item.
      for (const event of events) this.#failing.delete(failureKey(event));
      this.#warn(kind, (error as Error).cause ?? error);
      throw error;
    }

    return events.map((event, i): ApiVerdict => {
      const { outcome, row } = answers[i] ?? {};
      if (!outcome) return { type: "waiting" };
      if (outcome.type === "unanswered") return this.#noteFailure(failureKey(event), kind, outcome.reason);
      this.#failing.delete(failureKey(event));
      return outcome.type === "ok" ? { type: "yes", row } : { type: "no" };
    });
  }

  /** Asks once more wherever a refusal is not in the app's own wording. */
  async #finalAnswers(
    login: Login,
    kind: EventKind,
    questions: (Question | undefined)[],
  ): Promise<(Answer | undefined)[]> {
    const { clock } = this.parts;
    const first = await this.#verifiedAnswers(login, questions);
    const repeats = questions.map((question, i) => {
      if (question && this.#needsRepeat(first[i] as Answer))
        question.repeat ??= this.#newQuestion(login, kind, question.event);
      return question?.repeat;
    });
    const second = await this.#verifiedAnswers(login, repeats);
    return first.map((answer, i) => {
      const wording = wordingOf(answer);
      if (wording && wording === wordingOf(second[i]))
        this.#ownWordings.set(wording, clock.elapsed() + TRUST_WORDING_MS);
      return second[i] ?? answer;
    });
  }

  /** One `whoami` follows all the answers that are not a yes. Throws unless it names the person. */
  async #verifiedAnswers(login: Login, questions: (Question | undefined)[]): Promise<(Answer | undefined)[]> {
    const answers = await Promise.all(questions.map((question) => question?.answer));
    const doubtful = questions.filter(
      (_, i) => answers[i] && answers[i].outcome.type !== "ok" && !answers[i].isGone,
    ) as Question[];
    let verifying: Promise<void> | undefined;
    await Promise.all(
      doubtful.map((question) => (question.verified ??= verifying ??= this.parts.logins.verify(login))),
    );
    return answers;
  }

  #needsRepeat(answer: Answer): boolean {
    if (answer.outcome.type !== "refused" || answer.isGone) return false;
    const wording = wordingOf(answer);
    return !wording || this.parts.clock.elapsed() >= (this.#ownWordings.get(wording) ?? 0);
  }

  #questionFor(login: Login, kind: EventKind, event: LoggedEvent): Question {
    const key = JSON.stringify([login, kind.name, itemOf(kind, event)]);
    const shared = this.#questions.get(key);
    const age = shared?.answeredAt === undefined ? 0 : this.parts.clock.elapsed() - shared.answeredAt;
    if (shared && shared.head >= event.seq && age < SHARE_MS) return shared;

    const question = this.#newQuestion(login, kind, event);
    this.#questions.set(key, question);
    return question;
  }

  #newQuestion(login: Login, kind: EventKind, event: LoggedEvent): Question {
    const question = { event, head: Number.POSITIVE_INFINITY } as Question;
    question.answer = this.#ask(login, kind, question).finally(() => {
      question.answeredAt = this.parts.clock.elapsed();
    });
    return question;
  }

  async #ask(login: Login, kind: EventKind, question: Question): Promise<Answer> {
    const { event } = question;
    const { api, access } = this.parts;
    const tool = kind.confirmedBy as RequestTool;
    let row: Row | undefined;
    let isGone = false;
    // The row is read when the request's turn has come, so a name that was changed or reused meanwhile is not asked about.
    const presentArguments = async (): Promise<Row | undefined> => {
      const check = access.newCheck();
      question.head = check.head;
      const hasKey = hasPresentKey(kind, event);
      if (hasKey) row = (await check.presentRows(kind, [event]))(event)?.row;
      const values = hasKey ? row : event.data;
      const args = values && argumentsFrom(tool, values);
      isGone = !args;
      return args;
    };
    try {
      const outcome = await api.send(login, tool.request, presentArguments);
      return { outcome, row, isGone };
    } catch (error) {
      if (!(error instanceof BadArgument)) throw error;
      return { outcome: { type: "unanswered", reason: error.message, wasSent: false }, row };
    }
  }

  #noteFailure(key: string, kind: EventKind, reason: string): ApiVerdict {
    const now = this.parts.clock.elapsed();
    const since = this.#failing.get(key)?.since ?? now;
    this.#warn(kind, reason);
    if (now - since >= SKIP_AFTER_MS) return { type: "skipped" };
    this.#failing.set(key, {
      since,
      retryAt: now + Math.min(Math.max((now - since) / 2, SHARE_MS), MAX_PAUSE_MS),
    });
    return { type: "waiting" };
  }

  #warn({ name }: EventKind, reason: unknown): void {
    const error = messageOf(reason);
    if (this.#warnings.take(`${name} ${error}`))
      this.parts.logger.warn({ event: name, error }, "the app does not say who may see an event; it waits");
  }
}

/** What tells one refusal from another. Only JSON does: an app's empty answer or stock error page is like any proxy's. */
function wordingOf(answer: Answer | undefined): string | undefined {
  return answer?.outcome.type === "refused" && answer.outcome.isJson ? answer.outcome.reason : undefined;
}

/** What an event's request is about. Its `seq` does not say: the rows of a coalesced event share one. */
function itemOf(kind: EventKind, event: LoggedEvent): string {
  return (hasPresentKey(kind, event) && event.rowKey) || digest(JSON.stringify(event.data));
}

/**
 * A tool's arguments from a row's columns of the same names. Nothing where one that it needs is NULL, which is
 * held by nobody. Throws a BadArgument where the row does not fit the tool.
 */
export function argumentsFrom({ input }: RequestTool, row: Row): Row | undefined {
  const columns = new Map(Object.entries(row).map(([name, value]) => [name.toLowerCase(), value]));
  const given = Object.keys(input.shape).map((name) => [name, columns.get(name.toLowerCase())] as const);
  const parsed = input.safeParse(Object.fromEntries(given.filter(([, value]) => value != null)));
  if (parsed.success) return parsed.data;
  const [field, problem] = firstIssue(parsed.error);
  if (columns.get(field.toLowerCase()) === null) return undefined;
  throw new BadArgument(field, `the event's row does not give this argument (${problem})`);
}
