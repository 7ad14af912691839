import { type Clock, type MonotonicClock, monotonic, systemClock } from "../../runtime/clock.ts";
import { isRequest, METHODS } from "../api/config.ts";
import { placeholdersIn } from "../api/template.ts";
import type { Source } from "../contract.ts";
import { greatestOf } from "../cursor-values.ts";
import { converter } from "../declared/fields.ts";
import { checkDeclarations } from "../declared/problems.ts";
import { declaredSource } from "../declared/source.ts";
import type { Cursor, Detection } from "../detection.ts";
import type { Row } from "../guarded.ts";
import { type Report, refuseMistakes, under } from "../report.ts";
import type { ApiSourceConfig, ListConfig } from "./config.ts";
import { List } from "./list.ts";
import { ListReader } from "./reader.ts";

/** A Source that has only the app's API and its hooks. Throws a UsageError for a wrong config. */
export function createApiSource(config: ApiSourceConfig, options: { clock?: Clock } = {}): Source {
  refuseMistakes((report) => checkApiSource(report, config));
  const { readerToken = "", ...api } = config.api;
  const clock = monotonic(options.clock ?? systemClock);
  const reader = new ListReader({ ...api, tools: {} }, readerToken, clock);
  const detection = ({ detect, payload, settleSeconds }: ApiSourceConfig["events"][string]) =>
    detect &&
    listDetection({ reader, clock, convert: converter(payload, undefined) }, { ...detect, settleSeconds });
  return { ...declaredSource({ ...config, api }, { detection }), close: () => reader.close() };
}

function listDetection(
  parts: { reader: ListReader; clock: MonotonicClock; convert(row: Row): Row },
  config: ListConfig & { settleSeconds?: number },
): Detection {
  const { get, rows, next, key, cursor } = config;
  const lists = [get].flat().map((one) => new List(parts.reader, { ...config, get: one }, parts.clock));
  const latest = async () => greatestOf(await Promise.all(lists.map((list) => list.latest())));
  return {
    ...config,
    isList: true,
    convert: parts.convert,
    version: JSON.stringify({ get, rows, next, key, cursor }),
    earlier: <Self>(version: string) =>
      listDetection(parts, { ...config, cursor: undefined, ...JSON.parse(version) }) as Self,
    async *read(from?: Cursor) {
      for (const list of lists) yield* list.read(from);
    },
    ...(config.mode === "append" && cursor && { latest }),
  };
}

function checkApiSource(report: Report, config: ApiSourceConfig): void {
  const { api, tools, events } = config;
  const bare = Object.keys(tools).find((name) => !isRequest(tools[name]));
  const noMethod = `is missing. With no database, a tool is a request with one of ${METHODS.join(", ")}`;
  if (bare) return void report(["tools", bare, "get"], noMethod);
  checkDeclarations(report, config);
  if (!api.whoami.since)
    report(
      ["api", "whoami", "since"],
      "is missing. Name what the next holder of an id would not have, such as the account's creation time. " +
        "If the app never gives an id to anyone else, repeat the subject",
    );
  if (!api.readerToken && Object.values(events).some(({ detect }) => detect))
    report(
      ["api", "readerToken"],
      "is missing. Lists are read with it, so give the token of an account that sees every row",
    );
  for (const [name, { tool, detect }] of Object.entries(events)) {
    const inEvent = under(report, "events", name);
    if (config.upstream && !tools[tool])
      inEvent("tool", "only the app can say who may see this, so name one of source.tools");
    if (detect) checkList(under(inEvent, "detect"), detect);
  }
}

function checkList(report: Report, { get, mode, cursor, next }: ListConfig): void {
  const known = [next !== "link" && "page", mode === "append" && cursor && "cursor"];
  const filled = 'A list has {page} from "next", and an append has {cursor} from "cursor"';
  for (const unknown of placeholdersIn(get).filter((name) => !known.includes(name)))
    report("get", `nothing fills {${unknown}}. ${filled}`);
  if (next === "page" && ![get].flat().every((path) => path.includes("{page}")))
    report("get", 'needs {page}, since "next" counts pages');
}
