// A preset is a config for a known app, built in, so that its fixes arrive with an upgrade. Each is one folder
// under src/presets, and no code names any of them:
//
//   app.jsonc      What `init` and `check` know of the app: its tables, and what has to be switched on.
//   config.jsonc   The config, without the database and the app's address. The user's own is laid over it.
//   api.jsonc      If there is one: what takes the place of the SQL where the database cannot be read.
//   *.sql          Its queries, written once for every database, with "double quotes" around a reserved name,
//                  and with the tables in the order in which they are best joined.
//
// {{appUrl}}, {{tablePrefix}} and {{sharedTablePrefix}} stand for the user's `presetOptions`. A comment such as
// "Only on sqlite, postgres:" keeps the lines after it, up to an empty one, from the other databases. A preset holds no
// permission logic: its queries say what happened, and the app's API says who may see it.
import { z } from "zod";
import { childOf } from "../runtime/outline.ts";
import { webUrl } from "../runtime/web-url.ts";
import type { Dialect } from "../source/sql/parse.ts";
import { mapTexts } from "../source/walk.ts";
import { escapeVariables } from "./expand.ts";
import { parseJsonc } from "./jsonc.ts";
import { presetFiles } from "./preset-files.ts";

const FILES = presetFiles();

export const PRESET_NAMES = Object.keys(FILES).sort();

const prefix = z
  .string()
  .regex(/^(\w+\.)?\w*$/, "can hold only letters, digits and underscores, after any schema and its dot")
  .optional();

/** The keys of a config that choose and tune a preset. */
export const presetKeys = {
  preset: z.enum(PRESET_NAMES).optional().describe("A built-in config, over which this one is laid"),
  presetOptions: z
    .strictObject({
      appUrl: webUrl
        .regex(/^[^?#@{}]*$/, "must have no query, fragment or user name")
        .optional()
        .describe("Where people open the app, for links. Default: source.api.url"),
      tablePrefix: prefix.describe("What the app's table names start with, where it lets you choose"),
      sharedTablePrefix: prefix.describe(
        "The same for the tables that a network's sites share. Default: tablePrefix",
      ),
    })
    .optional(),
};

/** Something that has to be so in the app, and the visitor's request by which `check` finds out. */
const need = z.strictObject({
  get: z.string(),
  /** JSONata over the answer, with `$status`. */
  expect: z.string(),
  met: z.string(),
  unmet: z.string(),
  remedy: z.string(),
});

const appSchema = z.strictObject({
  name: z.string(),
  /** The version that the tests run. */
  triedWith: z.string(),
  /** The first is what `init` writes when it is told nothing. */
  databases: z.array(z.enum(["sqlite", "postgres", "mysql"])).nonempty(),
  /** The app's own default, if it has such a setting. */
  tablePrefix: z.string().optional(),
  /** Table → the columns that the queries read. `init` recognises the app by these, and `check` looks for them. */
  tables: z.record(z.string(), z.array(z.string())),
  /** Those that the sites of a network share. Site 2 has the others under their prefix and "2_". */
  sharedTables: z.array(z.string()).default([]),
  /** SQL for the `address` of the site that has these tables. */
  address: z.string().optional(),
  needs: z.array(need),
  /** With api.jsonc: the keys of `source` that `init` writes, and what it says to do in the app. */
  withoutDatabase: z
    .strictObject({
      source: z.record(z.string(), z.record(z.string(), z.unknown())),
      steps: z.array(z.string()),
    })
    .optional(),
  /**
   * Rows that the API must show as the database has them. `expect` is JSONata with the row's columns. A query with
   * :subject is about a linked person, as whom the request is made. Any other's request is a visitor's.
   */
  sameApp: z.array(z.strictObject({ query: z.string(), get: z.string(), expect: z.string() })).nonempty(),
  /** Queries for the `name` of whatever the operator should look into. */
  advice: z.array(z.strictObject({ query: z.string(), text: z.string(), remedy: z.string() })).default([]),
});

export interface Prefixes {
  tablePrefix?: string;
  sharedTablePrefix?: string;
}

/** What a preset knows of its app. */
export type KnownApp = z.output<typeof appSchema> & Prefixes & { preset: string };

/** The app as it is installed with these prefixes. The names in `tables` never have one. */
export function knownApp(preset: string, { tablePrefix, sharedTablePrefix }: Prefixes = {}): KnownApp {
  const app = appSchema.parse(parseJsonc(fileOf(preset, "app.jsonc"), preset).value);
  const own = app.tablePrefix === undefined ? undefined : (tablePrefix ?? app.tablePrefix);
  return { ...app, preset, tablePrefix: own, sharedTablePrefix: sharedTablePrefix ?? own };
}

/** A preset's config as it would be written by hand for one database, with its SQL in place of the file names. */
export function presetConfig(
  app: KnownApp,
  dialect: Dialect,
  appUrl: string,
  file = "config.jsonc",
): unknown {
  const { value } = parseJsonc(linesFor(dialect, fileOf(app.preset, file)), app.preset);
  const url = (): string => escapeVariables(appUrl);
  return mapTexts(value, (text) => presetText(app, dialect, text).replaceAll("{{appUrl}}", url));
}

export function toolsOf(app: KnownApp): string[] {
  return namesIn(presetConfig(app, app.databases[0] as Dialect, ""), "tools");
}

export function namesIn(config: unknown, list: "tools" | "events"): string[] {
  return Object.keys(Object(childOf(childOf(config, "source"), list)));
}

/** A preset's text, or the SQL in the file that it names, with the prefixes filled in. */
export function presetText(app: KnownApp, dialect: Dialect, value: string): string {
  const text = value.endsWith(".sql") ? inDialect(fileOf(app.preset, value), dialect) : value;
  return text.replace(
    /\{\{(tablePrefix|sharedTablePrefix)\}\}/g,
    (_, name: keyof Prefixes) => app[name] ?? "",
  );
}

function linesFor(dialect: Dialect, text: string): string {
  return text.replace(/(?:--|\/\/) Only on (.+):\n((?:.+\n)*)/g, (_, named: string, lines: string) =>
    named.includes(dialect) ? lines : "",
  );
}

// Comments are dropped, so that rewording one does not count as an edit of the query.
function inDialect(sql: string, dialect: Dialect): string {
  const oneLine = linesFor(dialect, sql)
    .replace(/^\s*--.*$/gm, "")
    .replace(/\s*\n\s*/g, " ")
    .trim();
  return dialect === "mysql" ? forMysql(oneLine) : oneLine;
}

// MariaDB starts from a tiny table, such as the projects, or joins it through a buffer. Either way it must then sort
// every row to find the newest. So the joins run as they are written, and an id is looked up by its index.
// A list of constants gets an index only if it is expected to be long, so it is multiplied and made distinct again.
function forMysql(sql: string): string {
  return sql
    .replaceAll('"', "`")
    .replaceAll(" AS TEXT)", " AS CHAR)")
    .replace(/\(SELECT \d[^()]* UNION ALL [^()]*\)/g, "(SELECT DISTINCT a.* FROM $& AS a, $& AS b, $& AS c)")
    .replace(/(?<!LEFT )(CROSS )?\bJOIN\b/g, "STRAIGHT_JOIN")
    .replace(/ ON \w+\.id = /gi, " FORCE INDEX (PRIMARY)$&");
}

function fileOf(preset: string, name: string): string {
  const text = FILES[preset]?.[name];
  if (text === undefined) throw new Error(`The preset ${preset} has no ${name}`);
  return text;
}
