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
import { LRUCache } from "lru-cache";
import { type Clock, HOUR, isWithin, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import type { Logger } from "../../runtime/logger.ts";
import { upTo } from "../../runtime/lru.ts";
import { RateLimit, throttledWarn } from "../../runtime/rate-limit.ts";
import type { Timers } from "../../runtime/timers.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login } from "../../source/api/contract.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Store } from "../../store/store.ts";
import type { LoggedEvent } from "../event.ts";
import type { Logins, TokenUse, TokenUses } from "../logins.ts";
import { HostUnavailable, NotLinked } from "../refusal.ts";
import type { Access } from "./access.ts";
import { askApp } from "./ask-app.ts";
import { foldedRowsOf } from "./folded.ts";
import type { Members } from "./members.ts";
import type { Reader } from "./readers.ts";
import type { Open, Verdict, Verdicts, Yes } from "./verdicts.ts";

const LAG_MS = 5 * SECOND;
/** A timer can fire a little before the wall clock says that it is due. */
const TIMER_SLACK_MS = 10;
const PAUSE_MS = { least: 400, most: MINUTE };
/** Per event type. An app can fail on every item while `whoami` works, and is then as good as down. */
const RETRIES = { burst: 20, perSecond: 1 / 4 };
const SKIP_AFTER_MS = HOUR;
const REFUSED: Verdict = { answer: "no", reason: "app" };

interface Question {
  kind: EventKind;
  reader: Reader;
  event: LoggedEvent;
  /** For a confirmation: the yes that was recorded. */
  earlier?: Yes;
  /** Told after each request why the question is still open. */
  onOpen(reason: Open["reason"]): void;
}

interface Parts {
  api: ApiClient | undefined;
  logins: Logins;
  tokenUses: TokenUses;
  access: Access;
  members: Members;
  verdicts: Verdicts;
  store: Store;
  timers: Timers;
  clock: MonotonicClock;
  logger: Logger;
}

/** Whether the app's API may not have an event's item yet. */
export function isNew({ recordedAt }: LoggedEvent, clock: Clock): boolean {
  return isWithin(clock, recordedAt, LAG_MS);
}

export class AppDecider {
  readonly #retries: RateLimit;
  readonly #warn: Record<"ofEvent" | "ofToken", Logger["warn"]>;
  /** How far each question about a coalesced event has come, so that a pause does not undo it. */
  readonly #atRow = new LRUCache<string, number>(upTo(10_000));
  /** How many questions have been answered after failing. */
  #recoveries = 0;

  constructor(private readonly parts: Parts) {
    this.#retries = new RateLimit(RETRIES, parts.clock);
    this.#warn = { ofEvent: throttledWarn(parts, MINUTE), ofToken: throttledWarn(parts, HOUR) };
  }

  /**
   * Throws while there is no login to ask with, or the app wants a pause. A coalesced event stands for several rows,
   * and the latest that the person is not refused is theirs.
   */
  async decide(question: Question): Promise<Verdict> {
    const { event: whole, reader, earlier } = question;
    const key = `${whole.seq} ${reader.subject}`;
    let verdict = REFUSED;
    for (const page of foldedRowsOf(this.parts.store, whole, this.#atRow.get(key) ?? earlier?.foldedId)) {
      for (const event of page) {
        if (event.foldedId) this.#atRow.set(key, event.foldedId);
        verdict = await this.#decideRow({ ...question, event });
        if (verdict.answer !== "no") break;
      }
      if (verdict.answer !== "no") break;
    }
    this.#atRow.delete(key);
    return verdict;
  }

  async #decideRow(question: Question): Promise<Verdict> {
    const { kind, reader, event, earlier, onOpen } = question;
    const { api, tokenUses, verdicts, timers, clock } = this.parts;
    const isConfirming = earlier !== undefined;
    const shownThen = isConfirming && earlier.foldedId === event.foldedId ? earlier.shown : [];
    const rank =
      isConfirming || (event.actor === reader.subject && isNew(event, clock)) ? "soon" : "background";
    // Something waits for a confirmation, and a coalesced event's other rows wait for this one.
    const isUrgent = isConfirming || kind.coalesce !== undefined;
    // After a restart, a refusal of this same token may lack only its `whoami`.
    let wasRefused = !isUrgent && (verdicts.of(reader, event.seq) as Open).reason === "refused";
    let isRepeat = false;

    for (let failingSince: number | undefined; ; wasRefused = false) {
      const login = await this.#loginOf(reader);
      if (!login) return { answer: "no", reason: "left" };
      const isSameToken = (login.madeAt ?? 0) <= event.recordedAt;
      if (wasRefused && isSameToken && (await isNamedAfter(tokenUses.resume(login), onOpen))) return REFUSED;
      let use: TokenUse | undefined;
      let mayLag = false;
      const atTurn = (): void => {
        use = tokenUses.begin(login);
        mayLag = isNew(event, clock) && !verdicts.hasAnyYes(event.seq);
      };
      const asker = { ...this.parts, api: api as ApiClient };
      const answer = await askApp(asker, kind, event, { login, rank, shownThen, atTurn });
      if (!use || answer.type === "busy") throw new HostUnavailable("the app has asked for a pause");
      if ("reason" in answer && !timers.isStopped)
        this.#warn.ofEvent(
          { event: kind.name, error: answer.reason },
          "the app does not say who may see an event",
        );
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
          return { answer: "skipped", reason: "bad_argument" };
        case "refused": {
          onOpen("app_unasked");
          if (!(await use.isAppThere({ ...answer, isUrgent }))) break;
          const isDoubtful: boolean = !isRepeat && (answer.isPage || isConfirming);
          isRepeat ||= isDoubtful;
          if (!isDoubtful && !mayLag) {
            if (await isNamedAfter(use, onOpen)) return REFUSED;
            break;
          }
          onOpen("refused_once");
          const lagLeft = LAG_MS - Math.abs(clock.now() - event.recordedAt) + TIMER_SLACK_MS;
          const waitMs = isDoubtful && answer.isPage ? LAG_MS : mayLag ? lagLeft : 0;
          if (waitMs > 0) await timers.pause(waitMs);
          // With no yes to anybody, something may still stand in the app's place.
          if (!verdicts.hasAnyYes(event.seq)) await use.isNamed({ now: true });
          onOpen("app_unasked");
          break;
        }
        case "unread":
          onOpen("no_answer");
          await timers.pause(SECOND);
          break;
        case "none":
          onOpen("no_answer");
          failingSince ??= clock.elapsed();
          // Time in which nothing answers is not held against an item.
          if (!(await use.isNamed({ now: true }))) failingSince = undefined;
          else if (clock.elapsed() - failingSince < SKIP_AFTER_MS) await this.#untilRetry(kind, failingSince);
          else return { answer: "skipped", reason: "no_answer" };
      }
    }
  }

  /** Nothing for someone who has left. */
  async #loginOf(reader: Reader): Promise<Login | undefined> {
    const { members, access, logins } = this.parts;
    const { subject } = reader;
    const member = await members.confirm(reader, access.shared(reader.afterSeq));
    return (
      member &&
      logins.loginOf(subject, member).catch((error) => {
        if (error instanceof NotLinked)
          this.#warn.ofToken({ subject, error: error.cause }, "a person's events wait for their token");
        throw error;
      })
    );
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
}

/** Whether a `whoami` after a refusal names the person. That can take minutes. */
async function isNamedAfter(use: TokenUse, onOpen: Question["onOpen"]): Promise<boolean> {
  const named = use.isNamed({ now: false });
  onOpen("refused");
  if (await named) return true;
  onOpen("app_unasked");
  return false;
}
