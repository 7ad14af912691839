// Turns the app's answers about one person and one event into a verdict. A yes needs proof, which `askApp` looks for.
// A refusal is a no only once two things are known:
//
//  1. The app had the item. An API can lag its database, so a refusal in an event's first five seconds, and before
//     anyone's yes, is asked once more after them.
//  2. It was the app that refused this person. A dead token and a proxy in the app's place are refused too. So the app
//     must show within a moment that it is there, by a yes to anybody or else by a `whoami`. And one `whoami` with the
//     same token must follow, which settles all the refusals before it. That is made at once if something waits behind
//     them or one is in unusual words, as when an account is locked for a minute, and otherwise within two minutes.
//     A refusal that is a web page, or that would take back a yes, is asked once more in any case.
//
// Anything else is no answer, and is asked again after growing pauses. If it stays so for an hour while `whoami`
// answers, the event is skipped.
//
// Example: of issues 1, 2 and 3, the app answers 403, 200 and 500 for Bob. His poll waits behind the first, so
// `whoami` is asked, and names him. He gets the second, and his cursor stays before the third.
import { LRUCache } from "lru-cache";
import { type Cancel, HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import { digest } from "../../runtime/tokens.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import { AppBusy, type Rank } from "../../source/api/queue.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { LoggedEvent } from "../event.ts";
import type { Logins } from "../logins.ts";
import type { Access } from "./access.ts";
import { askApp } from "./ask-app.ts";
import type { Open, Verdict, Verdicts } from "./verdicts.ts";

export const LAG_MS = 5 * SECOND;
/** A timer can fire a little before the wall clock says that it is due. */
const TIMER_SLACK_MS = 10;
const SIGN_OF_LIFE_MS = 400;
const WHOAMI_WITHIN_MS = 2 * MINUTE;
/** Per person. Some apps word no two refusals alike, and must not get a `whoami` for each. */
const SURPRISES = { burst: 2, perSecond: 1 / 60 };
const PAUSE_MS = { least: 400, most: MINUTE };
/** Per event type. An app can fail on every item while `whoami` works, and is then as good as down. */
const RETRIES = { burst: 20, perSecond: 1 / 4 };
const SKIP_AFTER_MS = HOUR;

export interface Question {
  kind: EventKind;
  event: LoggedEvent;
  rank: Rank;
  /** Whether something waits for the verdict. */
  isUrgent: boolean;
  /** For a yes that is being confirmed: the fields that it proved. */
  shownThen?: readonly string[];
  /** Whether the app refused it before a restart, and only `whoami` was still to follow. */
  wasRefused?: boolean;
  /** The person's login. It may wait until there is one, or throw. */
  login(): Promise<Login>;
  /** Told after each request why the question is still open. */
  onOpen(reason: Open["reason"]): void;
}

/** The next `whoami` with one login. It resolves to whether that named the person. */
interface NextWhoami {
  subject: string;
  named: Promise<boolean>;
  makeNow(): Promise<boolean>;
}

interface Parts {
  api: ApiClient;
  logins: Logins;
  access: Access;
  verdicts: Verdicts;
  clock: MonotonicClock;
  logger: Logger;
}

export class AppDecider {
  readonly #whoamis = new Map<string, NextWhoami>();
  readonly #timers = new Set<Cancel>();
  readonly #usualWordings = new LRUCache<string, true>({ max: 1000 });
  readonly #surprises: RateLimit;
  readonly #retries: RateLimit;
  #recoveries = 0;
  readonly #warnings: RateLimit;
  #probe: Promise<unknown> | undefined;
  #isStopped = false;

  constructor(private readonly parts: Parts) {
    this.#surprises = new RateLimit(SURPRISES, parts.clock);
    this.#retries = new RateLimit(RETRIES, parts.clock);
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, parts.clock);
  }

  /** Throws what `question.login` throws, or HostUnavailable if the row cannot be read. */
  async decide(question: Question): Promise<Verdict> {
    const { kind, event, rank, shownThen, onOpen } = question;
    const { logins, verdicts, clock } = this.parts;
    const no: Verdict = { answer: "no", reason: "app" };
    if (question.wasRefused) {
      const login = await question.login();
      const named = (login.madeAt ?? 0) <= event.recordedAt && this.#nextWhoami(login).named;
      onOpen("refused");
      if ((await named) && logins.health.doubtsOf(login.subject) === 0) return no;
      onOpen("app_unasked");
    }

    const lagLeft = (): number => LAG_MS - Math.abs(clock.now() - event.recordedAt);
    let isRepeat = false;
    for (let failingSince: number | undefined; ; ) {
      const login = await question.login();
      let [askedAt, silences, doubts, mayLag] = [0, 0, 0, false];
      const atTurn = (): void => {
        const error = logins.health.errorFor(login);
        if (error) throw error;
        askedAt = performance.now();
        [silences, doubts] = [logins.health.silences, logins.health.doubtsOf(login.subject)];
        mayLag = lagLeft() > 0 && !verdicts.hasAnyYes(event.seq);
      };
      const answer = await askApp(this.parts, kind, event, { login, rank, shownThen, atTurn });
      if (answer.type === "no") return { answer: "no", reason: "scope" };
      if (answer.type === "busy") continue;
      if (failingSince !== undefined && answer.type !== "none")
        [failingSince, this.#recoveries] = [undefined, this.#recoveries + 1];
      // Every use of a token is followed by a `whoami`, so one that is revoked shows even while all items are public.
      const whoami = this.#nextWhoami(login);

      if (answer.type === "yes") {
        logins.health.noteAnswer(askedAt);
        return { answer: "yes", shown: answer.shown, foldedId: event.foldedId };
      }
      if (answer.type === "refused") {
        const isDoubtful: boolean = !isRepeat && (answer.isPage || shownThen !== undefined);
        onOpen("app_unasked");
        const wording = digest(answer.wording.replace(/(?<!^HTTP \d*)\d+/g, ""));
        const isUnusual = !this.#usualWordings.has(wording) && this.#surprises.take(login.subject);
        if (question.isUrgent || answer.status === 401 || isUnusual) {
          if (!(await whoami.makeNow())) continue;
          if (isUnusual) this.#usualWordings.set(wording, true);
        }
        if (!(await this.#isAppThere(whoami, silences))) continue;
        isRepeat ||= isDoubtful;
        onOpen(mayLag || isDoubtful ? "refused_once" : "refused");
        const isNamed = !mayLag && !isDoubtful && (await whoami.named);
        if (isNamed && logins.health.doubtsOf(login.subject) === doubts) return no;
        const waitMs = isDoubtful && answer.isPage ? LAG_MS : mayLag ? lagLeft() + TIMER_SLACK_MS : 0;
        if (waitMs > 0) await this.pause(waitMs);
        // With no yes to anybody, something may still stand in the app's place, so the second asking follows a `whoami`.
        if ((mayLag || isDoubtful) && !verdicts.hasAnyYes(event.seq)) await whoami.makeNow();
        onOpen("app_unasked");
        continue;
      }

      this.#warn(kind, answer.reason);
      if (answer.type === "bad_argument") return { answer: "skipped", reason: "bad_argument" };
      onOpen("no_answer");
      failingSince ??= clock.elapsed();
      // Time in which nothing answers is not held against an item.
      if (!(await whoami.makeNow())) failingSince = undefined;
      if (failingSince === undefined) continue;
      if (clock.elapsed() - failingSince >= SKIP_AFTER_MS) return { answer: "skipped", reason: "no_answer" };
      await this.#untilRetry(kind, failingSince);
    }
  }

  /** Something waits behind a person's refusals. */
  hurry(subject: string): void {
    for (const whoami of this.#whoamis.values()) if (whoami.subject === subject) whoami.makeNow();
  }

  /** Never resolves once stopped, which ends every question that is still open. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => this.#after(ms, resolve));
  }

  stop(): void {
    this.#isStopped = true;
    for (const cancel of this.#timers) cancel();
  }

  /** Waits for a growing pause, and then for a turn among its type's retries. When any retry is answered, all go. */
  async #untilRetry({ name }: EventKind, failingSince: number): Promise<void> {
    const { clock } = this.parts;
    const recoveries = this.#recoveries;
    const pauseMs = Math.min(Math.max((clock.elapsed() - failingSince) / 2, PAUSE_MS.least), PAUSE_MS.most);
    const dueAt = clock.elapsed() + pauseMs;
    do await this.pause(Math.min(pauseMs, 2 * SECOND));
    while (
      this.#recoveries === recoveries &&
      clock.elapsed() - failingSince < SKIP_AFTER_MS &&
      (clock.elapsed() < dueAt || !this.#retries.take(name))
    );
  }

  /** Whether the app has answered a request that left after a refusal, and nothing else has answered in its place meanwhile. */
  async #isAppThere(whoami: NextWhoami, silencesBefore: number): Promise<boolean> {
    const { health } = this.parts.logins;
    const refusedAt = performance.now();
    const isOver = whoami.named.then(() => true);
    while (!(await within(SIGN_OF_LIFE_MS, isOver)) && !this.#isStopped) {
      if (health.shownAt > refusedAt || health.silences !== silencesBefore) break;
      if (this.#probe) continue;
      whoami.makeNow();
      this.#probe = within(SECOND, isOver).then(() => {
        this.#probe = undefined;
      });
    }
    return health.silences === silencesBefore;
  }

  #nextWhoami(login: Login): NextWhoami {
    const key = JSON.stringify(login);
    const known = this.#whoamis.get(key);
    if (known) return known;
    const next = { subject: login.subject } as NextWhoami;
    next.named = new Promise((resolve) => {
      const cancel = this.#after(WHOAMI_WITHIN_MS, () => next.makeNow());
      next.makeNow = () => {
        if (this.#whoamis.get(key) === next && this.#whoamis.delete(key)) resolve(this.#isNamed(login));
        cancel();
        return next.named;
      };
    });
    this.#whoamis.set(key, next);
    return next;
  }

  async #isNamed(login: Login): Promise<boolean> {
    const { logins } = this.parts;
    while (!logins.health.errorFor(login)) {
      const error = await logins.verify(login, "soon").catch((failure: Error) => failure);
      // A rate limit says nothing of the token, and must not undo the answers that came before it.
      if (!(error?.cause instanceof AppBusy)) return !error;
      await this.pause(SECOND);
    }
    return false;
  }

  #after(ms: number, task: () => void): Cancel {
    if (this.#isStopped) return () => {};
    const stop = this.parts.clock.after(ms, () => this.#timers.delete(cancel) && task());
    const cancel = (): void => void (this.#timers.delete(cancel) && stop());
    this.#timers.add(cancel);
    return cancel;
  }

  #warn({ name }: EventKind, error: string): void {
    if (!this.#isStopped && this.#warnings.take(`${name} ${error}`))
      this.parts.logger.warn({ event: name, error }, "the app does not say who may see an event");
  }
}
