import { routingColumns } from "../../catalog.ts";
import { converter } from "../../declared/fields.ts";
import { type Cursor, type Detection, keyColumns, type RowKey } from "../../detection.ts";
import type { DetectConfig, EventConfig } from "../config.ts";
import type { Host } from "../host.ts";
import { type ParsedSql, settingsIn, textsOf } from "../parse.ts";
import { Relation } from "../relation.ts";
import { parserWith, type SharedConfig } from "../shared.ts";
import { SqlTable } from "./table.ts";

/** What a query from before an edit ran with. Its views are written into it, and it need not return newer columns. */
interface Earlier extends Pick<SharedConfig, "parameters"> {
  sessionZone?: string;
}

export function sqlDetection(
  host: Host,
  event: EventConfig,
  detect: DetectConfig,
  earlier?: Earlier,
): Detection {
  const { cursor } = detect;
  const timeZone = earlier && host.dialect === "mysql" ? (earlier.sessionZone ?? "UTC") : host.timeZone;
  const query = (earlier ? parserWith(host.dialect, earlier) : host.parse)(detect.query);
  const key = keyColumns(detect);
  const needed = declaredColumns(event, detect);
  const declared = [...new Set([...needed, cursor ?? []].flat())];
  const relation = new Relation(host, query, { declared, required: earlier ? key : declared }, timeZone);
  const convert = converter(event.payload, timeZone, (name) => relation.moneyScaleOf(name));
  // An append recognises a row that returns by all of its columns.
  const table = new SqlTable(relation, { key, cursor, watched: detect.mode === "diff" ? needed : undefined });
  return {
    ...detect,
    key,
    table,
    convert,
    version: versionOf(query, detect, host.dialect === "mysql" ? (timeZone ?? "UTC") : undefined),
    earlier<Self>(version: string) {
      const { parameters, sessionZone, ...then } = JSON.parse(version);
      const asItWas = { ...detect, cursor: undefined, ...then };
      return sqlDetection(host, event, asItWas, { parameters, sessionZone }) as Self;
    },
    read: (from?: Cursor) => table.rows(from),
    ...(detect.mode === "append" && { latest: () => table.greatestCursor() }),
    locate: async (keys: RowKey[]) => (await table.find(keys, "locate")).map((row) => row && convert(row)),
  };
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
function versionOf(query: ParsedSql, detect: DetectConfig, sessionZone: string | undefined): string {
  const settings = settingsIn(query).map(({ name, config }) => [name, config]);
  return JSON.stringify({
    query: textsOf(query).join(""),
    key: keyColumns(detect),
    cursor: detect.mode === "append" ? detect.cursor : undefined,
    parameters: settings.length > 0 ? Object.fromEntries(settings) : undefined,
    sessionZone,
  });
}
