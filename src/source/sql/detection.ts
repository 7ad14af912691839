import { routingColumns } from "../catalog.ts";
import { type AppendDetection, type DiffDetection, keyColumns, type RowKey } from "../detection.ts";
import type { DetectConfig, EventConfig } from "./config.ts";
import { converter } from "./fields.ts";
import type { Host } from "./host.ts";
import { parseSql, settingsIn } from "./parse.ts";
import { Relation } from "./relation.ts";
import { Shared, type SharedConfig } from "./shared.ts";

type Append = Extract<DetectConfig, { mode: "append" }>;
type Diff = Extract<DetectConfig, { mode: "diff" }>;

interface Context {
  host: Host;
  event: EventConfig;
  timeZone: string | undefined;
  /** Set for a query from before an edit. Its views are written into it, and it need not return newer columns. */
  earlier?: Pick<SharedConfig, "parameters">;
}

export function sqlDetection(context: Context, detect: DetectConfig): AppendDetection | DiffDetection {
  return detect.mode === "append" ? appendDetection(context, detect) : diffDetection(context, detect);
}

/** The columns that an event's query has to return. */
export function declaredColumns(event: EventConfig, detect: DetectConfig): string[] {
  const own =
    detect.mode === "append"
      ? [detect.cursor]
      : Object.values(detect.changes).flatMap((rule) => (typeof rule === "string" ? [] : [rule.field]));
  const { offeredIf: _, ...type } = event;
  // A diff fills in `change` itself, and a link or a fold may name it.
  const routing = routingColumns(type).filter((column) => detect.mode !== "diff" || column !== "change");
  return [...new Set([...Object.keys(event.payload), ...routing, ...keyColumns(detect), ...own])];
}

function appendDetection(context: Context, detect: Append): AppendDetection {
  const { host } = context;
  const { cursor, lateSeconds } = detect;
  const { relation, shared } = readerOf(context, detect);
  const order = [...new Set([cursor, ...keyColumns(detect)])];
  const openTransactions = host.driver.openTransactions?.bind(host.driver);
  const runUncommitted = host.driver.runUncommitted?.bind(host.driver);
  return {
    ...shared,
    mode: "append",
    cursor,
    lateSeconds,
    read: (from) => relation.scan(order, { from }),
    latest: () => relation.greatest(cursor),
    openTransactions: openTransactions && (() => host.ask(openTransactions)),
    readUncommitted:
      runUncommitted &&
      ((from) => relation.scan(order, { from }, (statement) => host.send(statement, runUncommitted))),
    earlier: (version) => appendDetection(...atVersion(context, detect, version)),
  };
}

function diffDetection(context: Context, detect: Diff): DiffDetection {
  const { relation, shared } = readerOf(context, detect);
  return {
    ...shared,
    mode: "diff",
    changes: detect.changes,
    read: () => relation.scan(keyColumns(detect)),
    earlier: (version) => diffDetection(...atVersion(context, detect, version)),
  };
}

function atVersion<Detect>(context: Context, detect: Detect, version: string): [Context, Detect] {
  const { parameters, ...then } = JSON.parse(version);
  return [
    { ...context, earlier: { parameters } },
    { ...detect, ...then },
  ];
}

function readerOf({ host, event, timeZone, earlier }: Context, detect: DetectConfig) {
  const query = earlier
    ? new Shared(host.dialect, earlier).complete(parseSql(detect.query, host.dialect))
    : host.parse(detect.query);
  const key = keyColumns(detect);
  const declared = declaredColumns(event, detect);
  const relation = new Relation(host, query, { declared, required: earlier ? key : declared });
  const cursor = detect.mode === "append" ? detect.cursor : undefined;
  const convert = converter(event.payload, timeZone);
  const text = query.parts.map((part) => (typeof part === "string" ? part : `:${part.name}`)).join("");
  const settings = settingsIn(query).map(({ name, config }) => [name, config]);
  const parameters = settings.length > 0 ? Object.fromEntries(settings) : undefined;
  const shared = {
    key,
    convert,
    // Comments and layout are not part of it, so changing them is no edit.
    version: JSON.stringify({ query: text, key, cursor, parameters }),
    locate: async (keys: RowKey[]) =>
      (await relation.find(key, keys, {}, "locate")).map((row) => row && convert(row)),
  };
  return { relation, shared };
}
