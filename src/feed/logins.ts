import type { Login } from "../source/api/contract.ts";
import type { Rank } from "../source/api/queue.ts";
import type { Member } from "./access/check.ts";
import type { HostUnavailable } from "./refusal.ts";

/** Where the tokens are. Both methods throw NotLinked for a token that is missing or dead, or else HostUnavailable. */
export interface Logins {
  /** A login with which the app may be asked now. */
  loginOf(subject: string, member: Member): Promise<Login>;
  /** Asks the app whether it still takes a login for its subject. */
  verify(login: Login, rank?: Rank): Promise<void>;
  /** What `auth/accounts/app-health.ts` knows of whether the app is answering. */
  readonly health: {
    readonly shownAt: number;
    readonly silences: number;
    noteAnswer(askedAt: number): void;
    doubtsOf(subject: string): number;
    errorFor(login: Login): HostUnavailable | undefined;
  };
}
