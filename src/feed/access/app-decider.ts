// Turns the app's answers about one person and one event into a verdict. A yes needs proof, which `askApp` looks for.
// A refusal is a no only once two things are known:
//
//  1. The app had the item. An API can lag its database, so a refusal in an event's first five seconds, and before
//     anyone's yes, is asked once more after them.
//  2. It was the app that refused this person, which a `whoami` with the same token shows. A refusal that is a web
//     page, or that would take back a yes, is asked once more in any case.
//
// Anything else is no answer, and is asked again after growing pauses. If it stays so for an hour while `whoami`
// answers, the event is skipped.
//
// Example: of issues 1, 2 and 3, the app answers 403, 200 and 500 for Bob. His poll waits behind the first, so
// `whoami` is asked, and names him. He gets the second, and his cursor stays before the third.
import { HOUR, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Timers } from "../../runtime/timers.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import type { Rank } from "../../source/api/queue.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { LoggedEvent } from "../event.ts";
import type { TokenUse, TokenUses } from "../logins.ts";
import { HostUnavailable } from "../refusal.ts";
import type { Access } from "./access.ts";
import { askApp } from "./ask-app.ts";
import type { Open, Verdict, Verdicts } from "./verdicts.ts";

export const LAG_MS = 5 * SECOND;
/** A timer can fire a little before the wall clock says that it is due. */
const TIMER_SLACK_MS = 10;
const PAUSE_MS = { least: 400, most: MINUTE };
/** Per event type. An app can fail on every item while `whoami` works, and is then as good as down. */
const RETRIES = { burst: 20, perSecond: 1 / 4 };
const SKIP_AFTER_MS = HOUR;
const REFUSED: Verdict = { answer: "no", reason: "app" };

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
  /** The person's login. Throws while there is none to ask with. */
  login(): Promise<Login>;
  /** Told after each request why the question is still open. */
  onOpen(reason: Open["reason"]): void;
}

interface Parts {
  api: ApiClient;
  tokenUses: TokenUses;
  access: Access;
  verdicts: Verdicts;
  timers: Timers;
  clock: MonotonicClock;
  logger: Logger;
}

export class AppDecider {
  readonly #retries: RateLimit;
  readonly #warnings: RateLimit;
  /** How many questions have been answered after failing. */
  #recoveries = 0;

  constructor(private readonly parts: Parts) {
    this.#retries = new RateLimit(RETRIES, parts.clock);
    this.#warnings = new RateLimit({ burst: 1, perSecond: SECOND / MINUTE }, parts.clock);
  }

  /** Throws what `question.login` throws, or HostUnavailable if the row cannot be read or the app wants a pause. */
  async decide(question: Question): Promise<Verdict> {
    const { kind, event, rank, isUrgent, shownThen, onOpen } = question;
    const { tokenUses, verdicts, timers, clock } = this.parts;
    if (question.wasRefused) {
      const login = await question.login();
      const isSameToken = (login.madeAt ?? 0) <= event.recordedAt;
      if (isSameToken && (await this.#isConfirmedRefusal(question, tokenUses.begin(login)))) return REFUSED;
    }

    const lagLeft = (): number => LAG_MS - Math.abs(clock.now() - event.recordedAt);
    let isRepeat = false;
    for (let failingSince: number | undefined; ; ) {
      const login = await question.login();
      let use: TokenUse | undefined;
      let mayLag = false;
      const atTurn = (): void => {
        use = tokenUses.begin(login);
        mayLag = lagLeft() > 0 && !verdicts.hasAnyYes(event.seq);
      };
      const answer = await askApp(this.parts, kind, event, { login, rank, shownThen, atTurn });
      if (!use || answer.type === "busy") throw new HostUnavailable("the app has asked for a pause");
      if (failingSince !== undefined && answer.type !== "none") {
        failingSince = undefined;
        this.#recoveries++;
      }

      switch (answer.type) {
        case "yes":
          use.noteYes();
          return { answer: "yes", shown: answer.shown, foldedId: event.foldedId };
        case "no":
          return { answer: "no", reason: "scope" };
        case "bad_argument":
          this.#warn(kind, answer.reason);
          return { answer: "skipped", reason: "bad_argument" };
        case "refused": {
          onOpen("app_unasked");
          if (!(await use.isAppThere({ ...answer, isUrgent }))) break;
          const isDoubtful: boolean = !isRepeat && (answer.isPage || shownThen !== undefined);
          isRepeat ||= isDoubtful;
          if (!isDoubtful && !mayLag) {
            if (await this.#isConfirmedRefusal(question, use)) return REFUSED;
            break;
          }
          onOpen("refused_once");
          const waitMs = isDoubtful && answer.isPage ? LAG_MS : mayLag ? lagLeft() + TIMER_SLACK_MS : 0;
          if (waitMs > 0) await timers.pause(waitMs);
          // With no yes to anybody, something may still stand in the app's place.
          if (!verdicts.hasAnyYes(event.seq)) await use.isNamed({ now: true });
          onOpen("app_unasked");
          break;
        }
        case "none":
          this.#warn(kind, answer.reason);
          onOpen("no_answer");
          failingSince ??= clock.elapsed();
          // Time in which nothing answers is not held against an item.
          if (!(await use.isNamed({ now: true }))) failingSince = undefined;
          else if (clock.elapsed() - failingSince < SKIP_AFTER_MS) await this.#untilRetry(kind, failingSince);
          else return { answer: "skipped", reason: "no_answer" };
      }
    }
  }

  async #isConfirmedRefusal({ onOpen }: Question, use: TokenUse): Promise<boolean> {
    const named = use.isNamed({ now: false });
    onOpen("refused");
    if (await named) return true;
    onOpen("app_unasked");
    return false;
  }

  /** Waits for a growing pause, and then for a turn among its type's retries. When any retry is answered, all go. */
  async #untilRetry({ name }: EventKind, failingSince: number): Promise<void> {
    const { timers, clock } = this.parts;
    const recoveries = this.#recoveries;
    const pauseMs = Math.min(Math.max((clock.elapsed() - failingSince) / 2, PAUSE_MS.least), PAUSE_MS.most);
    const dueAt = clock.elapsed() + pauseMs;
    do await timers.pause(Math.min(pauseMs, 2 * SECOND));
    while (
      this.#recoveries === recoveries &&
      clock.elapsed() - failingSince < SKIP_AFTER_MS &&
      (clock.elapsed() < dueAt || !this.#retries.take(name))
    );
  }

  #warn({ name }: EventKind, error: string): void {
    if (!this.parts.timers.isStopped && this.#warnings.take(`${name} ${error}`))
      this.parts.logger.warn({ event: name, error }, "the app does not say who may see an event");
  }
}
