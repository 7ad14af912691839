import { DAY, MINUTE, type MonotonicClock, SECOND } from "../../runtime/clock.ts";
import { isRecord } from "../../runtime/json.ts";
import { ApiClient } from "../api/client.ts";
import type { ApiSettings, Login } from "../api/contract.ts";
import { whyNoJson } from "../api/outcome.ts";
import { listAt, pick, pickOrEmptyList } from "../api/pick.ts";
import { pathToShow } from "../api/secrets.ts";
import { type Cursor, keyColumns } from "../detection.ts";
import type { Row } from "../guarded.ts";
import { idText, integerOf } from "../ids.ts";
import { markUnreachable } from "../unreachable.ts";
import type { ListConfig } from "./config.ts";

/** Apps lock out an address that keeps failing to log in, and all people's requests come from ours. */
const PAUSE_AFTER_REFUSAL_MS = { first: 10 * SECOND, longest: 10 * MINUTE };
const REFUSED = "the app does not accept api.readerToken: whoami names nobody";
const NEXT_LINK = /<([^>]*)>[^,<]*\brel="?(?:[\w ]* )?next\b/i;

interface Page {
  rows: Row[];
  /** The length of the whole list, if the app says. */
  total: number | undefined;
  isLast: boolean;
}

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

  /** One list's pages, from the first. Throws for one that fails or holds no rows of this list, and past `maxPages`. */
  async *pages(config: ListConfig & { get: string }, from?: Cursor): AsyncGenerator<Page> {
    const { get, next, maxPages } = config;
    const failure = (problem: string): Error => new Error(`${pathToShow({ get })}: ${problem}`);
    // One less than an id, since an app may give only the rows after it.
    const id = integerOf(String(from));
    const cursor = id ? String(id - 1n) : from;
    let [path, page, count]: [string, unknown, number] = [get, next === "page" ? 1 : undefined, 0];

    for (let number = 1; number <= maxPages; number++) {
      const { value: answer, headers } = await this.#get(path, { page, cursor });
      const variables = { headers, page };
      // A notice of maintenance must not pass for an empty list.
      const picked = await pickOrEmptyList(config.rows, answer, variables);
      const rows = [picked ?? (Array.isArray(answer) ? [] : null)].flat();
      const hasKey = (row: Row): boolean => keyColumns(config).every((column) => row[column] != null);
      if (!rows.every(isRecord)) throw failure('"rows" finds no list of objects in the answer');
      if (rows.length > 0 && !rows.some(hasKey))
        throw failure(`no row has ${keyColumns(config).join(" and ")}`);
      // As the app counts them, since "rows" may leave some out or make several of one.
      const items = listAt(config.rows, answer) ?? rows;
      count += items.length;
      const length = Number(config.total && (await pick(config.total, answer, variables)));
      const total = Number.isInteger(length) ? length : undefined;

      let following: unknown;
      if (next === "link") following = NEXT_LINK.exec(String(headers.link))?.[1];
      else if (next === "page")
        following = items.length > 0 && count < (total ?? Infinity) ? number + 1 : undefined;
      else following = await pick(next, answer, variables);
      const isLast = !idText(following);
      yield { rows, total, isLast };
      if (isLast) return;
      if (next !== "link" && get.includes("{page}")) page = following;
      else path = withQueryOf(String(following), get);
    }
    throw failure(
      `the list has more than ${maxPages} pages. Raise maxPages, ask for larger pages, or narrow it`,
    );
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

  async #get(get: string, args: Row): Promise<{ value: unknown; headers: Row }> {
    const outcome = await this.#client.send(this.#login ?? (await this.verify()), { get }, args);
    if (outcome.type === "ok") return outcome;
    const problem = `${pathToShow({ get })}: ${whyNoJson(outcome)}`;
    if (outcome.type === "unanswered" && !outcome.isLasting) throw markUnreachable(new Error(problem));
    this.#login = undefined;
    throw new Error(`${problem}. See that api.readerToken may read it`);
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

/** Only the query of a next page's address is taken, so that the app cannot send the token elsewhere. */
function withQueryOf(address: string, path: string): string {
  const { search } = new URL(address, "http://app");
  if (!search) throw new Error('the next page\'s address has no query. For a value, put {page} in "get"');
  return path.replace(/\?.*/, "") + search.replace(/[{}]/g, encodeURIComponent);
}
