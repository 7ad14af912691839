import { DAY, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { ApiClient } from "../api/client.ts";
import type { ApiSettings, Login } from "../api/contract.ts";
import { whyNoJson } from "../api/outcome.ts";
import { pathToShow } from "../api/secrets.ts";
import type { Row } from "../guarded.ts";
import { markUnreachable } from "../unreachable.ts";

/** Apps lock out an address that keeps failing to log in, and all people's requests come from ours. */
const PAUSE_AFTER_REFUSAL_MS = { first: 10 * SECOND, longest: 10 * MINUTE };
const REFUSED = "the app does not accept api.readerToken: whoami names nobody";

/** Asks the app with `api.readerToken`, one request at a time. It is no person's login, so no question of access can use it. */
export class ListReader {
  readonly #client: ApiClient;
  readonly #given: Login;
  /** Unset until `whoami` has named it, and again once a list is refused. */
  #login: Login | undefined;
  #verifying: Promise<Login> | undefined;
  #pause = { ms: 0, until: 0 };

  constructor(
    settings: ApiSettings,
    token: string,
    private readonly clock: MonotonicClock,
  ) {
    this.#client = new ApiClient({ ...settings, concurrency: 1 }, clock, { maxPauseMs: DAY });
    this.#given = this.#client.needsToken ? { subject: "", token } : { subject: token };
  }

  async get(get: string, args: Row): Promise<{ answer: unknown; headers: Row }> {
    const outcome = await this.#client.send(this.#login ?? (await this.verify()), { get }, args);
    if (outcome.type === "ok") return { answer: outcome.value, headers: outcome.headers };
    const problem = `${pathToShow({ get })}: ${whyNoJson(outcome)}`;
    if (outcome.type === "unanswered" && !outcome.isLasting) throw markUnreachable(new Error(problem));
    this.#login = undefined;
    throw new Error(`${problem}. See that api.readerToken may read it`);
  }

  /** Asks `whoami`, and throws unless it names the reader. Many apps take a dead token for a visitor, whose list lacks rows without saying so. */
  verify(): Promise<Login> {
    this.#verifying ??= this.#askWhoami().finally(() => {
      this.#verifying = undefined;
    });
    return this.#verifying;
  }

  close(): void {
    this.#client.close();
  }

  async #askWhoami(): Promise<Login> {
    if (this.clock.elapsed() < this.#pause.until) throw new Error(REFUSED);
    const { login, whoami } = await this.#client
      .logInAndAsk(this.#login ?? this.#given)
      .catch((error) => Promise.reject(markUnreachable(error)));
    this.#login = typeof whoami === "string" ? undefined : login;
    const { first, longest } = PAUSE_AFTER_REFUSAL_MS;
    const ms = this.#login ? 0 : Math.min(2 * this.#pause.ms || first, longest);
    this.#pause = { ms, until: this.clock.elapsed() + ms };
    if (!this.#login) throw new Error(REFUSED);
    return login;
  }
}
