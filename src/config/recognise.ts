// Compares a database's tables with what the presets read. Letter case does not count, as in the queries.
import type { Dialect } from "../source/sql/parse.ts";
import type { HostTable } from "../source/sql/tables.ts";
import { type KnownApp, knownApp, PRESET_NAMES } from "./preset.ts";

/** Another version of an app may have moved a column or two. */
const MAX_MISSING_COLUMNS = 2;

/** Without a `column`, the whole table. */
export interface Missing {
  table: string;
  column?: string;
}

/** The known apps that live in a database. One that is there under two prefixes comes twice. */
export function recognise(tables: HostTable[], dialect: Dialect): KnownApp[] {
  return PRESET_NAMES.flatMap((preset) => installations(preset, tables)).filter((app) =>
    app.databases.includes(dialect),
  );
}

/** One preset's app, once for each prefix under which its tables are there. */
export function installations(preset: string, tables: HostTable[]): KnownApp[] {
  const usual = knownApp(preset);
  const [first = ""] = Object.keys(usual.tables);
  const prefixed = tables.flatMap(({ name }) => new RegExp(`^(\\w*)${first}$`).exec(name)?.[1] ?? []);
  const apps = usual.tablePrefix === undefined ? [usual] : prefixed.map((prefix) => knownApp(preset, prefix));
  return apps.filter((app) => {
    const missing = missingFrom(tables, app);
    return missing.length <= MAX_MISSING_COLUMNS && missing.every(({ column }) => column);
  });
}

export function missingFrom(tables: HostTable[], app: KnownApp): Missing[] {
  const isNamed = (wanted: string) => (found: { name: string }) =>
    found.name.toLowerCase() === wanted.toLowerCase();
  return Object.entries(app.tables).flatMap(([name, wanted]): Missing[] => {
    const table = (app.tablePrefix ?? "") + name;
    // PostgreSQL may have one of that name in several schemas.
    const columns = tables.filter(isNamed(table)).flatMap((found) => found.columns);
    if (columns.length === 0) return [{ table }];
    return wanted.filter((column) => !columns.some(isNamed(column))).map((column) => ({ table, column }));
  });
}
