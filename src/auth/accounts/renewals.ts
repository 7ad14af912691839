import { HostUnavailable, ifUnanswered } from "../../feed/refusal.ts";
import type { Clock } from "../../runtime/clock.ts";
import { RateLimit } from "../../runtime/rate-limit.ts";
import type { Login } from "../../source/api/contract.ts";
import { shareRun } from "../once.ts";
import type { AccountSecret, LinkedTokens } from "./linked-tokens.ts";

/** Per person, so that a provider in trouble is not asked at every event. */
const RENEWALS = { burst: 3, perSecond: 1 / 10 };

/** Renews the linked tokens that came from the app's own OpenID provider. */
export class Renewals {
  /**
   * Trades a refresh token for a new secret, or for nothing if it is refused. Throws HostUnavailable if it cannot tell.
   * Only the server sets it, since a provider may end a grant whose refresh token two processes have used.
   */
  exchange: ((refreshToken: string) => Promise<AccountSecret | undefined>) | undefined;
  readonly #underWay = new Map<string, Promise<boolean>>();
  readonly #limit: RateLimit;

  constructor(
    private readonly tokens: LinkedTokens,
    private readonly clock: Clock,
    /** Told of a token that has expired, and that the provider refuses to renew. */
    private readonly onExpired: (login: Login) => void,
  ) {
    this.#limit = new RateLimit(RENEWALS, clock);
  }

  /** Renews all that are due, since a refresh token that lies unused runs out too. */
  async renewDue(signal: AbortSignal): Promise<void> {
    if (!this.exchange) return;
    for (const { subject, suspendedAt, state } of this.tokens.list()) {
      if (signal.aborted) return;
      if (suspendedAt === null && state === "linked")
        await this.renewIfDue(subject).catch(ifUnanswered(undefined));
    }
  }

  /** A token that cannot be renewed stays in use until it expires. */
  async renewIfDue(subject: string): Promise<void> {
    const { token, renewal } = this.tokens.open(subject) ?? {};
    if (!renewal || renewal.renewAt > this.clock.now()) return;
    if (renewal.expiresAt === null || renewal.expiresAt > this.clock.now())
      await this.renewNow(subject).catch(ifUnanswered(false));
    else if (!(await this.renewNow(subject))) this.onExpired({ subject, token });
  }

  /** One at a time for each person, since a refresh token may work only once. False if it was refused. */
  renewNow(subject: string): Promise<boolean> {
    return shareRun(this.#underWay, subject, async () => {
      const account = this.tokens.open(subject);
      if (!account?.renewal) return false;
      if (!this.exchange)
        throw new HostUnavailable("the token is due for renewal, which a server with auth.openid.isApp does");
      if (!this.#limit.take(subject))
        throw new HostUnavailable("the token could not be renewed a moment ago");
      const renewed = await this.exchange(account.renewal.refreshToken);
      // A refused refresh token is kept: the fault may be in our own client secret, and be mended.
      if (renewed) this.tokens.replace(account, renewed);
      return renewed !== undefined;
    });
  }

  /** Waits for the renewals under way, whose old refresh tokens may be spent already. */
  async settle(): Promise<void> {
    await Promise.allSettled(this.#underWay.values());
  }
}
