import { isRecord } from "../../runtime/json.ts";
import { listAt, pick, pickOrEmptyList } from "../api/pick.ts";
import { pathToShow } from "../api/secrets.ts";
import { type Cursor, keyColumns } from "../detection.ts";
import type { Row } from "../guarded.ts";
import { idText, integerOf } from "../ids.ts";
import type { ListConfig } from "./config.ts";
import type { ListReader } from "./reader.ts";

const NEXT_LINK = /<([^>]*)>[^,<]*\brel="?(?:[\w ]* )?next\b/i;

export interface Page {
  rows: Row[];
  /** The length of the whole list, if the app says. */
  total: number | undefined;
  isLast: boolean;
}

/** One list's pages, from the first. Throws for one that fails or holds no rows of this list, and past `maxPages`. */
export async function* pagesOf(
  reader: ListReader,
  config: ListConfig & { get: string },
  from: Cursor | undefined,
): AsyncGenerator<Page> {
  const { get, next, maxPages } = config;
  const failure = (problem: string): Error => new Error(`${pathToShow({ get })}: ${problem}`);
  // One less than an id, since an app may give only the rows after it.
  const id = integerOf(String(from));
  const cursor = id ? String(id - 1n) : from;
  let [path, page, count]: [string, unknown, number] = [get, next === "page" ? 1 : undefined, 0];

  for (let number = 1; number <= maxPages; number++) {
    const { answer, headers } = await reader.get(path, { page, cursor });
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

/** Only the query of a next page's address is taken, so that the app cannot send the token elsewhere. */
function withQueryOf(address: string, path: string): string {
  const { search } = new URL(address, "http://app");
  if (!search) throw new Error('the next page\'s address has no query. For a value, put {page} in "get"');
  return path.replace(/\?.*/, "") + search.replace(/[{}]/g, encodeURIComponent);
}
