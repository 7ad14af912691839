// Whether the app is answering, and for whom. Both are learnt from `whoami`, and nothing else is sent as a person
// while either is in doubt. That spares an app that is down, and keeps a dead token from piling up failed logins.
//
// Someone whom the app does not name while it answers others is tried again after pauses that double, from a second
// to ten minutes. While it answers nobody, one try every few seconds stands for all, and people take turns at it.
//
// Example: the app goes down with ten people waiting. It gets a `whoami` after 1, 2, 3 and then every 4 seconds.
// When one names its person, the other nine are tried at once.
import type { HostUnavailable } from "../../feed/refusal.ts";
import { MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import type { Login } from "../../source/api/contract.ts";

const MAX_PAUSE_MS = 10 * MINUTE;
const MAX_SHARED_PAUSE_MS = 4 * SECOND;

interface Failure {
  token: string | undefined;
  error: HostUnavailable;
  triedAt: number;
  /** How many answers the app had given to anybody by that try. */
  answers: number;
  /** How many tries in a row have failed although the app was answering. */
  strikes: number;
  /** The app may have counted the try as a failed login. The person's own pause then holds even during an outage. */
  mayLockOut: boolean;
}

export class AppHealth {
  /** When the latest request was sent that the app answered with a yes, or with a person's name. */
  shownAt = 0;
  #answers = 0;
  /** How often a `whoami` has met silence, which is any answer but a name or the app's own refusal. */
  silences = 0;
  /** Told of each person whom `whoami` has failed to name. */
  onDoubt = (_subject: string): void => {};
  readonly #failures = new Map<string, Failure>();
  readonly #doubts = new Map<string, number>();
  /** Set until the app's first answer, and from each silence until its next one. */
  #outage: { tries: number; triedAt: number; error?: HostUnavailable } | undefined = { tries: 0, triedAt: 0 };
  #trying: Promise<true> | undefined;

  constructor(private readonly clock: MonotonicClock) {}

  /** Why nothing is to be sent with a login until `admit` has let it through again, if that is so. */
  errorFor(login: Login): HostUnavailable | undefined {
    return this.#failureOf(login)?.error ?? this.#outage?.error;
  }

  /** Resolves when a login may be used, after a `whoami` if it is unproven or in doubt. Throws if it is too soon for one. */
  async admit(
    login: Login,
    whoami: () => Promise<void>,
    { isUnproven }: { isUnproven: boolean },
  ): Promise<void> {
    const isInDoubt = (): boolean => Boolean(this.#outage ?? this.#failureOf(login));
    // Someone else's try may end the outage, so it is waited for, but only for a second.
    while (this.#trying && isInDoubt()) if (!(await within(SECOND, this.#trying))) break;
    if (!isInDoubt()) return isUnproven ? whoami() : undefined;
    const [own, error] = [this.#failureOf(login), this.errorFor(login)];
    if (error && !this.#isDue(own)) throw error;

    for (const state of [own, this.#outage]) if (state) state.triedAt = this.clock.elapsed();
    const answer = whoami();
    const trying = answer
      .catch(() => {})
      .then((): true => {
        if (this.#trying === trying) this.#trying = undefined;
        return true;
      });
    this.#trying = trying;
    return answer;
  }

  /** How often `whoami` has failed to name a person. Each time makes the refusals that they got before it void. */
  doubtsOf(subject: string): number {
    return this.#doubts.get(subject) ?? 0;
  }

  strikesOf(login: Login): number {
    return this.#failureOf(login)?.strikes ?? 0;
  }

  /** `askedAt` is by `performance.now()`, since it orders requests that are milliseconds apart. */
  noteAnswer(askedAt = 0): void {
    this.shownAt = Math.max(this.shownAt, askedAt);
    this.#answers++;
    this.#outage = undefined;
  }

  /** Notes that the latest refusals may have come from something in front of the app, though no token is in doubt. */
  noteSilence(): void {
    this.silences++;
  }

  noteNamed({ subject }: Login, askedAt: number): void {
    this.noteAnswer(askedAt);
    this.#failures.delete(subject);
  }

  /** Notes that `whoami` did not name a login's person: the app refused the login, or there was silence. */
  noteFailure(
    login: Login,
    error: HostUnavailable,
    { isRefusal, mayLockOut = isRefusal }: { isRefusal: boolean; mayLockOut?: boolean },
  ): void {
    const last = this.#failureOf(login);
    const triedAt = this.clock.elapsed();
    const strikes = last && (mayLockOut || this.#answers > last.answers) ? last.strikes + 1 : 0;
    const { subject, token } = login;
    this.#failures.set(subject, { token, error, triedAt, answers: this.#answers, strikes, mayLockOut });
    this.#doubts.set(subject, this.doubtsOf(subject) + 1);
    this.onDoubt(subject);
    if (isRefusal) this.noteAnswer();
    else {
      this.silences++;
      this.#outage = { tries: (this.#outage?.tries ?? 0) + 1, triedAt, error };
    }
  }

  #isDue(own: Failure | undefined): boolean {
    const now = this.clock.elapsed();
    const waited = now - (own?.triedAt ?? Number.NEGATIVE_INFINITY);
    const hasOwnPause = own && (own.mayLockOut || this.#answers > own.answers);
    if (hasOwnPause && waited < Math.min(SECOND * 2 ** own.strikes, MAX_PAUSE_MS)) return false;
    // A single silence may be about that one login, so it does not hold up the others.
    if (!this.#outage || (!own && this.#outage.tries < 2)) return true;
    const pause = Math.min(this.#outage.tries * SECOND, MAX_SHARED_PAUSE_MS);
    // Whoever has waited for a whole round goes first, so that a broken login cannot take every turn.
    return now - this.#outage.triedAt >= (waited > pause * this.#failures.size ? pause / 2 : pause);
  }

  /** Ends a person's pause, since they have linked a token, which may be the same one again. */
  forget(subject: string): void {
    this.#failures.delete(subject);
  }

  #failureOf({ subject, token }: Login): Failure | undefined {
    const failure = this.#failures.get(subject);
    return failure?.token === token ? failure : undefined;
  }
}
