import { routingColumns } from "../catalog.ts";
import { type AppendDetection, type DiffDetection, keyColumns, type RowKey } from "../detection.ts";
import type { DetectConfig, EventConfig } from "./config.ts";
import { converter } from "./fields.ts";
import type { Host, Runner } from "./host.ts";
import { settingsIn } from "./parse.ts";
import { Relation } from "./relation.ts";
import { Scanner } from "./scanner.ts";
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
function declaredColumns(event: EventConfig, detect: DetectConfig): string[] {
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
  const { relation, common } = readerOf(context, detect);
  const order = [...new Set([cursor, ...keyColumns(detect)])];
  const scanner = new Scanner(host, relation, order, sweepRunner(context));
  const openTransactions = host.driver.openTransactions?.bind(host.driver);
  const runUncommitted = host.driver.runUncommitted?.bind(host.driver);
  const uncommitted =
    runUncommitted && new Scanner(host, relation, order, (statement) => host.send(statement, runUncommitted));
  return {
    ...common,
    mode: "append",
    cursor,
    lateSeconds,
    read: (from) => scanner.since(from),
    latest: () => scanner.greatest(),
    comparesText: () => scanner.comparesText(),
    openTransactions: openTransactions && (() => host.ask(openTransactions)),
    readUncommitted: uncommitted && ((from) => uncommitted.since(from)),
    earlier: (version) => appendDetection(...atVersion(context, detect, version)),
  };
}

function diffDetection(context: Context, detect: Diff): DiffDetection {
  const { relation, common } = readerOf(context, detect);
  const scanner = new Scanner(context.host, relation, keyColumns(detect), sweepRunner(context));
  return {
    ...common,
    mode: "diff",
    changes: detect.changes,
    read: () => scanner.all(),
    earlier: (version) => diffDetection(...atVersion(context, detect, version)),
  };
}

function atVersion<Detect>(context: Context, detect: Detect, version: string): [Context, Detect] {
  const { parameters, sessionZone, ...then } = JSON.parse(version);
  const timeZone = context.host.driver.runInZone ? sessionZone : context.timeZone;
  return [
    { ...context, timeZone, earlier: { parameters } },
    { ...detect, ...then },
  ];
}

function sweepRunner({ host, timeZone, earlier }: Context): Runner {
  const runInZone = host.driver.runInZone?.bind(host.driver);
  if (!earlier || !runInZone) return host.runner("sweep");
  return (statement) => host.send(statement, (filled) => runInZone(filled, timeZone));
}

function readerOf({ host, event, timeZone, earlier }: Context, detect: DetectConfig) {
  const query = (earlier ? new Shared(host.dialect, earlier) : host).parse(detect.query);
  const key = keyColumns(detect);
  const declared = declaredColumns(event, detect);
  const relation = new Relation(host, query, { declared, required: earlier ? key : declared });
  const cursor = detect.mode === "append" ? detect.cursor : undefined;
  const convert = converter(event.payload, timeZone);
  const text = query.parts.map((part) => (typeof part === "string" ? part : `:${part.name}`)).join("");
  const settings = settingsIn(query).map(({ name, config }) => [name, config]);
  const parameters = settings.length > 0 ? Object.fromEntries(settings) : undefined;
  const sessionZone = host.driver.runInZone && (timeZone ?? "UTC");
  const common = {
    key,
    convert,
    // Comments and layout are not part of it, so changing them is no edit.
    version: JSON.stringify({ query: text, key, cursor, parameters, sessionZone }),
    locate: async (keys: RowKey[]) =>
      (await relation.find(key, keys, {}, "locate")).map((row) => row && convert(row)),
  };
  return { relation, common };
}
