import { routingColumns } from "../../catalog.ts";
import { converter } from "../../declared/fields.ts";
import {
  type AppendDetection,
  type Cursor,
  type DiffDetection,
  keyColumns,
  type RowKey,
} from "../../detection.ts";
import type { DetectConfig, EventConfig } from "../config.ts";
import type { Host, Runner } from "../host.ts";
import { type ParsedSql, settingsIn, textsOf } from "../parse.ts";
import { Relation } from "../relation.ts";
import { Shared, type SharedConfig } from "../shared.ts";
import { SqlTable } from "./table.ts";

interface Context {
  host: Host;
  event: EventConfig;
  timeZone: string | undefined;
  /** Set for a query from before an edit. Its views are written into it, and it need not return newer columns. */
  earlier?: Pick<SharedConfig, "parameters">;
}

export function sqlDetection(context: Context, detect: DetectConfig): AppendDetection | DiffDetection {
  const { host, event, timeZone, earlier } = context;
  const { cursor, since } = detect;
  const query = (earlier ? new Shared(host.dialect, earlier) : host).parse(detect.query);
  const key = keyColumns(detect);
  const needed = declaredColumns(event, detect);
  const declared = [...new Set([...needed, cursor ?? []].flat())];
  const relation = new Relation(host, query, { declared, required: earlier ? key : declared });
  const convert = converter(event.payload, timeZone, (name) => relation.moneyScaleOf(name));
  // An append recognises a row that returns by all of its columns.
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
    version: versionOf(context, query, detect),
    earlier: <Detection>(version: string) => atVersion(context, detect, version) as Detection,
    read: (from?: Cursor) => table.rows(from),
    locate: async (keys: RowKey[]) =>
      (await table.find(keys, host.runner("locate"))).map((row) => row && convert(row)),
  };
  return detect.mode === "diff"
    ? { ...common, mode: "diff", changes: detect.changes }
    : { ...common, mode: "append", lateSeconds: detect.lateSeconds, latest: () => table.greatestCursor() };
}

/** The columns that an event's query has to return, besides its cursor. */
function declaredColumns(event: EventConfig, detect: DetectConfig): string[] {
  const rules = detect.mode === "diff" ? Object.values(detect.changes) : [];
  const own = [...rules.flatMap((rule) => (typeof rule === "string" ? [] : rule.field)), detect.since ?? []];
  // A diff fills in `change` itself, and a link or `coalesce` may name it.
  const routing = routingColumns(event).filter((column) => detect.mode !== "diff" || column !== "change");
  return [...new Set([...Object.keys(event.payload), ...routing, ...keyColumns(detect), ...own.flat()])];
}

/** All that decides which rows are read. Comments, layout and a diff's cursor do not, so changing them is no edit. */
function versionOf({ host, timeZone }: Context, query: ParsedSql, detect: DetectConfig): string {
  const settings = settingsIn(query).map(({ name, config }) => [name, config]);
  return JSON.stringify({
    query: textsOf(query).join(""),
    key: keyColumns(detect),
    cursor: detect.mode === "append" ? detect.cursor : undefined,
    parameters: settings.length > 0 ? Object.fromEntries(settings) : undefined,
    sessionZone: host.driver.runInZone && (timeZone ?? "UTC"),
  });
}

function atVersion(context: Context, detect: DetectConfig, version: string): AppendDetection | DiffDetection {
  const { parameters, sessionZone, ...then } = JSON.parse(version);
  const timeZone = context.host.driver.runInZone ? sessionZone : context.timeZone;
  return sqlDetection(
    { ...context, timeZone, earlier: { parameters } },
    { ...detect, cursor: undefined, ...then },
  );
}

function sweepRunner({ host, timeZone, earlier }: Context): Runner {
  const runInZone = host.driver.runInZone?.bind(host.driver);
  if (!earlier || !runInZone) return host.runner("sweep");
  return (statement) => host.send(statement, (filled) => runInZone(filled, timeZone));
}
