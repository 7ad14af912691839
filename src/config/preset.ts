// A preset is a config for a known app, built in, so that its fixes arrive with an upgrade. Each is one folder
// under src/presets, and no code names any of them:
//
//   app.jsonc      What `init` and `check` know of the app: its tables, and what has to be switched on.
//   config.jsonc   The config, without the database and the app's address. The user's own is laid over it.
//   *.sql          Its queries, written once for every database, with "double quotes" around a reserved name,
//                  and with the tables in the order in which they are best joined.
//
// In the last two, {{appUrl}} and {{tablePrefix}} stand for the user's `presetOptions`. A preset holds no permission
// logic: its queries say what happened, and the app's API says who may see it.
import { z } from "zod";
import { webUrl } from "../runtime/web-url.ts";
import type { Dialect } from "../source/sql/parse.ts";
import { escapeVariables } from "./expand.ts";
import { parseJsonc } from "./jsonc.ts";
import { presetFiles } from "./preset-files.ts";

const FILES = presetFiles();

export const PRESET_NAMES = Object.keys(FILES).sort();

/** The keys of a config that choose and tune a preset. */
export const presetKeys = {
  preset: z.enum(PRESET_NAMES).optional().describe("A built-in config, over which this one is laid"),
  presetOptions: z
    .strictObject({
      appUrl: webUrl
        .regex(/^[^?#@{}]*$/, "must have no query, fragment or user name")
        .optional()
        .describe("Where people open the app, for links. Default: source.api.url"),
      tablePrefix: z
        .string()
        .regex(/^\w*$/, "can hold only letters, digits and underscores")
        .optional()
        .describe("What the app's table names start with, where it lets you choose"),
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
  needs: z.array(need),
});

/** What a preset knows of its app. */
export type KnownApp = z.output<typeof appSchema> & { preset: string };

export interface PresetOptions {
  appUrl: string;
  tablePrefix: string;
}

/** With a `tablePrefix`, the app as installed with that one. The names in `tables` never have it. */
export function knownApp(preset: string, tablePrefix?: string): KnownApp {
  const app = appSchema.parse(readJsonc(preset, "app.jsonc"));
  const prefix = app.tablePrefix === undefined ? undefined : (tablePrefix ?? app.tablePrefix);
  return { ...app, preset, tablePrefix: prefix };
}

/** A preset's config as it would be written by hand for one database, with its SQL in place of the file names. */
export function presetConfig(preset: string, dialect: Dialect, options: PresetOptions): unknown {
  function fill(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(fill);
    if (typeof value === "object" && value !== null)
      return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, fill(child)]));
    if (typeof value !== "string") return value;
    const text = value.endsWith(".sql") ? inDialect(fileOf(preset, value), dialect) : value;
    return text.replace(/\{\{(appUrl|tablePrefix)\}\}/g, (_, name: keyof PresetOptions) =>
      escapeVariables(options[name]),
    );
  }
  return fill(readJsonc(preset, "config.jsonc"));
}

// Comments go, so that rewording one is no edit of the query, which would start a new baseline.
function inDialect(sql: string, dialect: Dialect): string {
  const oneLine = sql
    .replace(/^\s*--.*$/gm, "")
    .replace(/\s*\n\s*/g, " ")
    .trim();
  return dialect === "mysql" ? forMysql(oneLine) : oneLine;
}

// MariaDB starts from a tiny table, such as the projects, or joins it through a buffer. Either way it must then sort
// every row to find the newest. So the joins run as they are written, and an id is looked up by its index.
function forMysql(sql: string): string {
  return sql
    .replaceAll('"', "`")
    .replace(/(?<!LEFT )(CROSS )?\bJOIN\b/g, "STRAIGHT_JOIN")
    .replace(/ ON \w+\.id = /gi, " FORCE INDEX (PRIMARY)$&");
}

function readJsonc(preset: string, name: string): unknown {
  return parseJsonc(fileOf(preset, name), `${preset}/${name}`).value;
}

function fileOf(preset: string, name: string): string {
  const text = FILES[preset]?.[name];
  if (text === undefined) throw new Error(`The preset ${preset} has no ${name}`);
  return text;
}
