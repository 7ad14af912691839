import { routingColumns } from "../../catalog.ts";
import { converter } from "../../declared/fields.ts";
import { type AppendDetection, type DiffDetection, keyColumns, type RowKey } from "../../detection.ts";
import type { DetectConfig, EventConfig } from "../config.ts";
import type { Host, Runner } from "../host.ts";
import { settingsIn } from "../parse.ts";
import { Relation } from "../relation.ts";
import { Shared, type SharedConfig } from "../shared.ts";
import { SqlTable } from "./table.ts";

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

/** The columns that an event's query has to return, besides its cursor. */
function declaredColumns(event: EventConfig, detect: DetectConfig): string[] {
  const rules = detect.mode === "diff" ? Object.values(detect.changes) : [];
  const own = [...rules.flatMap((rule) => (typeof rule === "string" ? [] : rule.field)), detect.since ?? []];
  const { offeredIf: _, ...type } = event;
  // A diff fills in `change` itself, and a link or a fold may name it.
  const routing = routingColumns(type).filter((column) => detect.mode !== "diff" || column !== "change");
  return [...new Set([...Object.keys(event.payload), ...routing, ...keyColumns(detect), ...own.flat()])];
}

function appendDetection(context: Context, detect: Append): AppendDetection {
  const { lateSeconds } = detect;
  const { table, common } = readerOf(context, detect);
  return {
    ...common,
    mode: "append",
    lateSeconds,
    read: (from) => table.rows(from),
    latest: () => table.greatestCursor(),
    earlier: (version) => appendDetection(...atVersion(context, detect, version)),
  };
}

function diffDetection(context: Context, detect: Diff): DiffDetection {
  const { table, common } = readerOf(context, detect);
  return {
    ...common,
    mode: "diff",
    changes: detect.changes,
    read: () => table.rows(),
    earlier: (version) => diffDetection(...atVersion(context, detect, version)),
  };
}

function atVersion<Detect>(context: Context, detect: Detect, version: string): [Context, Detect] {
  const { parameters, sessionZone, ...then } = JSON.parse(version);
  const timeZone = context.host.driver.runInZone ? sessionZone : context.timeZone;
  return [
    { ...context, timeZone, earlier: { parameters } },
    { ...detect, cursor: undefined, ...then },
  ];
}

function sweepRunner({ host, timeZone, earlier }: Context): Runner {
  const runInZone = host.driver.runInZone?.bind(host.driver);
  if (!earlier || !runInZone) return host.runner("sweep");
  return (statement) => host.send(statement, (filled) => runInZone(filled, timeZone));
}

function readerOf(context: Context, detect: DetectConfig) {
  const { host, event, timeZone, earlier } = context;
  const query = (earlier ? new Shared(host.dialect, earlier) : host).parse(detect.query);
  const key = keyColumns(detect);
  const { cursor, since } = detect;
  const needed = declaredColumns(event, detect);
  const declared = [...new Set([...needed, cursor ?? []].flat())];
  const relation = new Relation(host, query, { declared, required: earlier ? key : declared });
  const convert = converter(event.payload, timeZone, (name) => relation.moneyScaleOf(name));
  const text = query.parts.map((part) => (typeof part === "string" ? part : `:${part.name}`)).join("");
  const settings = settingsIn(query).map(({ name, config }) => [name, config]);
  const parameters = settings.length > 0 ? Object.fromEntries(settings) : undefined;
  const sessionZone = host.driver.runInZone && (timeZone ?? "UTC");
  // An append knows a row that returns by all of its columns.
  const watched = detect.mode === "diff" ? needed : undefined;
  const table = new SqlTable(
    { host, relation, run: sweepRunner(context) },
    { key, cursor, watched, timeZone },
  );
  const common = {
    key,
    cursor,
    since,
    table,
    convert,
    // Comments and layout are not part of it, so changing them is no edit. Nor is a diff's cursor.
    version: JSON.stringify({
      query: text,
      key,
      cursor: detect.mode === "append" ? cursor : undefined,
      parameters,
      sessionZone,
    }),
    locate: async (keys: RowKey[]) =>
      (await table.find(keys, host.runner("locate"))).map((row) => row && convert(row)),
  };
  return { table, common };
}
