import type { Login } from "../source/api/contract.ts";
import type { Member } from "./access/holder.ts";

/** Where the tokens are. Both methods throw NotLinked for a token that is missing or dead, or else HostUnavailable. */
export interface Logins {
  /** A login with which the app may be asked now. */
  loginOf(subject: string, member: Member): Promise<Login>;
  /** Asks the app whether it still takes a login for its subject. */
  verify(login: Login): Promise<void>;
}

/** Follows each question to the app with a `whoami`. `auth/accounts/whoamis.ts` says when. */
export interface TokenUses {
  /** Called as a request leaves. Throws HostUnavailable if nothing is to be sent with that login for now. */
  begin(login: Login): TokenUse;
  /** For a refusal from before the server started. It is not confirmed if `whoami` has failed for that person since. */
  resume(login: Login): TokenUse;
  /** Something waits behind a person's refusals. */
  hurry(subject: string): void;
}

/** One request's use of a login. Its methods are for when the answer has come. */
export interface TokenUse {
  noteYes(): void;
  /** Whether the app itself was answering at the time of a refusal. */
  isAppThere(refusal: { status: number; wording: string; isUrgent: boolean }): Promise<boolean>;
  /** Whether a `whoami` after the answer names the person. Unless it is made `now`, that can take minutes. */
  isNamed(when: { now: boolean }): Promise<boolean>;
}
