// Finds out whether a refused request means that the person may not see the item, with as few `whoami` requests as will
// do. It need not mean that: a dead token is refused too, and so is everybody while a proxy stands in the app's place.
//
// So two things must follow a refusal. Within a moment the app must show that it is there, by a yes to anybody or else
// by one person's `whoami`. And a `whoami` with the same token must name the person, which settles all their refusals
// before it. That request is made at once if something waits for it, or if a refusal is in unusual words, as when an
// account is locked for a minute. Otherwise it is made within two minutes. A yes is followed by one too, so that a
// revoked token is noticed even while every item is public.
//
// Example: Bob is refused 30 events, while others get a yes now and then. One `whoami` of his, two minutes later, does.
import { LRUCache } from "lru-cache";
import type { TokenUse, TokenUses } from "../../feed/logins.ts";
import { expiry, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Timers } from "../../runtime/timers.ts";
import { digest } from "../../runtime/tokens.ts";
import type { Login } from "../../source/api/contract.ts";
import { AppBusy } from "../../source/api/queue.ts";
import { shareRun } from "../once.ts";
import type { Accounts } from "./accounts.ts";

const SIGN_OF_LIFE_MS = 400;
const WHOAMI_WITHIN_MS = 2 * MINUTE;
/** A yes that comes this soon after a person's `whoami` needs no new one. */
const COVERS_MS = MINUTE;
/** Per person: how often new words may prove to be a plain refusal. Some apps word no two alike. */
const NEEDLESS = { burst: 2, perSecond: 1 / 60 };

/** The next `whoami` with one login. It resolves to whether that named the person. */
interface NextWhoami {
  subject: string;
  named: Promise<boolean>;
  makeNow(): Promise<boolean>;
  giveUp(): void;
}

export class Whoamis implements TokenUses {
  readonly #next = new Map<string, NextWhoami>();
  /** A refusal's words → whether a `whoami` right after them has named its person, which makes them usual. */
  readonly #wordings = new LRUCache<string, boolean>({ max: 1000 });
  /** A refusal's words → the `whoami` that is finding that out. */
  readonly #trials = new Map<string, Promise<boolean | undefined>>();
  /** Person → whether their last `whoami` is too old to cover a yes. */
  readonly #isOld = new LRUCache<string, () => boolean>({ max: 1000 });
  readonly #needless: RateLimit;
  #probe: Promise<unknown> | undefined;

  constructor(private readonly parts: { accounts: Accounts; timers: Timers; clock: MonotonicClock }) {
    this.#needless = new RateLimit(NEEDLESS, parts.clock);
    // Their refusals are void. They are asked again soon, since a later answer may show an item that was shared meanwhile.
    parts.accounts.health.onDoubt = (subject) => {
      for (const whoami of this.#next.values()) if (whoami.subject === subject) whoami.giveUp();
    };
  }

  resume(login: Login): TokenUse {
    return this.begin(login, 0);
  }

  begin(login: Login, doubts = this.parts.accounts.health.doubtsOf(login.subject)): TokenUse {
    const { health } = this.parts.accounts;
    const error = health.errorFor(login);
    if (error) throw error;
    const [askedAt, silences] = [performance.now(), health.silences];
    // Chosen only once the answer has come, so that the `whoami` is sent after that answer.
    let taken: NextWhoami | undefined;
    const whoami = (): NextWhoami => (taken ??= this.#nextOf(login));
    const isInDoubt = (): boolean => health.doubtsOf(login.subject) !== doubts;
    const isNamed = async ({ now }: { now: boolean }): Promise<boolean> =>
      (await (now ? whoami().makeNow() : !isInDoubt() && whoami().named)) && !isInDoubt();

    return {
      isNamed,
      noteYes: () => {
        health.noteAnswer(askedAt);
        if (this.#isOld.get(login.subject)?.() ?? true) whoami();
      },
      isAppThere: async ({ status, wording, isUrgent }) => {
        const askNow = (): Promise<boolean> => isNamed({ now: true });
        const isUsual = this.#isUsual(`${status} ${wording}`, login.subject, askNow);
        if (!(await (isUrgent || status === 401 ? askNow() : isUsual))) return false;
        await this.#untilSignOfLife(whoami(), silences);
        return health.silences === silences;
      },
    };
  }

  hurry(subject: string): void {
    for (const whoami of this.#next.values()) if (whoami.subject === subject) whoami.makeNow();
  }

  /**
   * Words that are not yet usual get a `whoami` at once, which others who are refused in them share. False unless that
   * names its person within a second, since it can take minutes. The question is then asked again.
   */
  async #isUsual(wording: string, subject: string, askNow: () => Promise<boolean>): Promise<boolean> {
    const words = digest(wording.replace(/\d+/g, ""));
    // Only new words are rationed, or a lock that has been met before would pass for a refusal.
    if (this.#wordings.get(words) ?? !this.#needless.allows(subject)) return true;
    const learn = (isNamed: boolean): boolean => {
      this.#wordings.set(words, isNamed);
      if (isNamed) this.#needless.take(subject);
      return isNamed;
    };
    return (await shareRun(this.#trials, words, () => within(SECOND, askNow().then(learn)))) ?? false;
  }

  /** Waits until the app has answered a request that leaves from now on, or a `whoami` has met silence. */
  async #untilSignOfLife(whoami: NextWhoami, silences: number): Promise<void> {
    const { accounts, timers } = this.parts;
    const refusedAt = performance.now();
    const isOver = whoami.named.then(() => true);
    while (!(await within(SIGN_OF_LIFE_MS, isOver)) && !timers.isStopped) {
      if (accounts.health.shownAt > refusedAt || accounts.health.silences !== silences) return;
      if (this.#probe) continue;
      whoami.makeNow();
      this.#probe = within(SECOND, isOver).then(() => {
        this.#probe = undefined;
      });
    }
  }

  #nextOf(login: Login): NextWhoami {
    const key = JSON.stringify(login);
    const known = this.#next.get(key);
    if (known) return known;
    const next = { subject: login.subject } as NextWhoami;
    next.named = new Promise((resolve) => {
      const cancel = this.parts.timers.after(WHOAMI_WITHIN_MS, () => next.makeNow());
      const end = (answer: () => Promise<boolean> | boolean): Promise<boolean> => {
        if (this.#next.get(key) === next && this.#next.delete(key)) resolve(answer());
        cancel();
        return next.named;
      };
      next.makeNow = () => end(() => this.#ask(login));
      next.giveUp = () => void end(() => false);
    });
    this.#next.set(key, next);
    return next;
  }

  async #ask(login: Login): Promise<boolean> {
    const { accounts, timers, clock } = this.parts;
    this.#isOld.set(login.subject, expiry(clock, COVERS_MS));
    while (!accounts.health.errorFor(login)) {
      const error = await accounts.verify(login, "soon").catch((failure: Error) => failure);
      // A rate limit says nothing of the token, and must not undo the answers that came before it.
      if (!(error?.cause instanceof AppBusy)) return !error;
      await timers.pause(SECOND);
    }
    return false;
  }
}
