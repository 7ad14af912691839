import { type Clock, type MonotonicClock, monotonic, systemClock } from "../../runtime/clock.ts";
import { type ConfigProblem, InvalidConfig, problemAt } from "../../runtime/explain.ts";
import { METHODS } from "../api/contract.ts";
import { placeholdersIn } from "../api/template.ts";
import type { Source } from "../contract.ts";
import { isAfter } from "../cursor-values.ts";
import { converter } from "../declared/fields.ts";
import { declarationProblems } from "../declared/problems.ts";
import { apiOf, isRequest } from "../declared/requests.ts";
import { declaredSource } from "../declared/source.ts";
import type { AppendDetection, Cursor, DiffDetection } from "../detection.ts";
import type { Row } from "../guarded.ts";
import type { ApiSourceConfig, ListConfig } from "./config.ts";
import { List } from "./list.ts";
import { ListReader } from "./reader.ts";

/** A Source that has only the app's API and its hooks. Throws a UsageError for a wrong config. */
export function createApiSource(config: ApiSourceConfig, options: { clock?: Clock } = {}): Source {
  const problems = [...problemsOf(config)];
  if (problems.length > 0) throw new InvalidConfig(problems);
  const { readerToken = "", ...api } = config.api;
  const clock = monotonic(options.clock ?? systemClock);
  const reader = new ListReader({ ...apiOf(api), tools: {} }, readerToken, clock);
  return {
    ...declaredSource(
      { ...config, api },
      {
        detection: ({ detect, payload, settleSeconds }) =>
          detect &&
          listDetection(
            { reader, clock, convert: converter(payload, undefined) },
            { ...detect, settleSeconds },
          ),
      },
    ),
    close: () => reader.close(),
  };
}

function listDetection(
  parts: { reader: ListReader; clock: MonotonicClock; convert(row: Row): Row },
  config: ListConfig & { settleSeconds?: number },
): AppendDetection | DiffDetection {
  const { get, rows, key, since, cursor } = config;
  const lists = [get].flat().map((one) => new List(parts.reader, { ...config, get: one }, parts.clock));
  const common = {
    key,
    since,
    cursor,
    isList: true as const,
    convert: parts.convert,
    version: JSON.stringify({ get, rows, next: config.next, key, cursor }),
    async *read(from?: Cursor) {
      for (const list of lists) yield* list.read(from);
    },
  };
  const earlier = <Detection>(version: string) =>
    listDetection(parts, { ...config, cursor: undefined, ...JSON.parse(version) }) as Detection;
  if (config.mode === "diff") return { ...common, mode: "diff", changes: config.changes, earlier };

  async function latest(): Promise<Cursor | undefined> {
    const all = await Promise.all(lists.map((list) => list.latest()));
    return all.reduce((a, b) => (isAfter(b, a) ? b : a));
  }
  return {
    ...common,
    mode: "append",
    lateSeconds: config.lateSeconds,
    latest: cursor ? latest : undefined,
    earlier,
  };
}

function* problemsOf(config: ApiSourceConfig): Iterable<ConfigProblem> {
  const { api, tools, events } = config;
  for (const name of Object.keys(tools).filter((name) => !isRequest(tools[name])))
    return yield problemAt(
      ["source", "tools", name, "get"],
      `is missing. With no database, a tool is a request with one of ${METHODS.join(", ")}`,
    );
  yield* declarationProblems(config, { scopes: [], hostTools: false });
  if (!api.whoami.since)
    yield problemAt(
      ["source", "api", "whoami", "since"],
      "is missing. Name what the next holder of an id would not have, such as the account's creation time. " +
        "If the app never gives an id to anyone else, repeat the subject",
    );
  if (!api.readerToken && Object.values(events).some(({ detect }) => detect))
    yield problemAt(
      ["source", "api", "readerToken"],
      "is missing. Lists are read with it, so give the token of an account that sees every row",
    );
  for (const [name, { tool, detect }] of Object.entries(events)) {
    const at = ["source", "events", name];
    if (config.upstream && !tools[tool])
      yield problemAt([...at, "tool"], "only the app can say who may see this, so name one of source.tools");
    if (!detect) continue;
    const { mode, cursor, next } = detect;
    const known = [next !== "link" && "page", mode === "append" && cursor && "cursor"];
    for (const get of [detect.get].flat()) {
      for (const unknown of placeholdersIn(get).filter((one) => !known.includes(one)))
        yield problemAt(
          [...at, "detect", "get"],
          `nothing fills {${unknown}}. A list has {page} from "next", and an append has {cursor} from "cursor"`,
        );
      if (next === "page" && !get.includes("{page}"))
        yield problemAt([...at, "detect", "get"], 'needs {page}, since "next" counts pages');
    }
  }
}
