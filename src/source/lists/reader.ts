import { DAY, type MonotonicClock } from "../../runtime/clock.ts";
import { ApiClient } from "../api/client.ts";
import type { ApiSettings, Login } from "../api/contract.ts";
import { whyNoJson } from "../api/outcome.ts";
import { pathToShow } from "../api/secrets.ts";
import type { Row } from "../guarded.ts";
import { markUnreachable } from "../unreachable.ts";

/** Asks the app with `api.readerToken`, one request at a time. It is no person's login, so no question of access can use it. */
export class ListReader {
  readonly #client: ApiClient;
  readonly #given: Login;
  #login: Login | undefined;

  constructor(settings: ApiSettings, token: string, clock: MonotonicClock) {
    this.#client = new ApiClient({ ...settings, concurrency: 1 }, clock, { maxPauseMs: DAY });
    this.#given = this.#client.needsToken ? { subject: "", token } : { subject: token };
    if (!settings.login) this.#login = this.#given;
  }

  async get(path: string, args: Row): Promise<{ answer: unknown; headers: Row }> {
    const request = { method: "get", reads: true, path } as const;
    const outcome = await this.#client.send(this.#login ?? (await this.verify()), request, args);
    if (outcome.type === "ok") return { answer: outcome.value, headers: outcome.headers };
    const isDown = outcome.type === "unanswered" && !outcome.isLasting;
    if (!isDown && this.#login?.session) this.#login = undefined;
    const hint = !isDown ? ". See that api.readerToken may read it" : "";
    const error = new Error(`${pathToShow(request)}: ${whyNoJson(outcome)}${hint}`);
    throw isDown ? markUnreachable(error) : error;
  }

  /** Many apps take a dead token for a visitor, whose list lacks rows without saying so. */
  async verify(): Promise<Login> {
    const { login, whoami } = await this.#client.logInAndAsk(this.#login ?? this.#given);
    const isNamed = typeof whoami !== "string";
    if (login.session) this.#login = isNamed ? login : undefined;
    if (!isNamed) throw new Error("the app does not accept api.readerToken: whoami names nobody");
    return login;
  }

  close(): void {
    this.#client.close();
  }
}
