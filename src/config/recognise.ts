// Compares a database's tables with what the presets read. Letter case does not count, as in the queries.
import type { Host } from "../source/sql/host.ts";
import type { Dialect } from "../source/sql/parse.ts";
import type { HostTable } from "../source/sql/tables.ts";
import { type KnownApp, knownApp, PRESET_NAMES, type Prefixes, presetText } from "./preset.ts";

/** Another version of an app may have moved a column or two. */
const MAX_MISSING_COLUMNS = 2;

/** A missing column, or a missing table if `column` is left out. */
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
  const named = new RegExp(
    `^([\\w.]*)${Object.keys(usual.tables).find((name) => !usual.sharedTables.includes(name))}$`,
  );
  const isThere = (app: KnownApp): boolean => {
    const missing = missingFrom(tables, app);
    return missing.length <= MAX_MISSING_COLUMNS && missing.every(({ column }) => column);
  };
  if (usual.tablePrefix === undefined) return [usual].filter(isThere);
  return tables
    .flatMap((table) => named.exec(nameInQuery(table))?.[1] ?? [])
    .flatMap((tablePrefix) => {
      const shared = [tablePrefix, tablePrefix.replace(/\d+_$/, "")];
      return (
        shared.map((sharedTablePrefix) => ({ ...usual, tablePrefix, sharedTablePrefix })).find(isThere) ?? []
      );
    });
}

/** Of several installations, the one whose own tables say that it is at this address. */
export async function installationAt(
  url: string,
  apps: KnownApp[],
  host: Host,
): Promise<KnownApp | undefined> {
  const plain = (address: unknown): string =>
    String(address)
      .replace(/^\w+:\/\/|\/+$/g, "")
      .toLowerCase();
  for (const app of apps) {
    // Wakeline's account may not be allowed to read that table.
    const rows =
      app.address && (await host.query(presetText(app, host.dialect, app.address)).catch(() => []));
    if (rows && plain(rows[0]?.address) === plain(url)) return app;
  }
  return undefined;
}

/** The `presetOptions` that choose an installation. */
export function optionsFor({ preset, tablePrefix, sharedTablePrefix }: KnownApp): Prefixes {
  if (sharedTablePrefix !== tablePrefix) return { tablePrefix, sharedTablePrefix };
  return tablePrefix === knownApp(preset).tablePrefix ? {} : { tablePrefix };
}

export function missingFrom(tables: HostTable[], app: KnownApp): Missing[] {
  const isSame = (one: string, other: string): boolean =>
    one.length === other.length && one.toLowerCase() === other.toLowerCase();
  return Object.entries(app.tables).flatMap(([name, wanted]): Missing[] => {
    const prefix = app.sharedTables.includes(name) ? app.sharedTablePrefix : app.tablePrefix;
    const table = (prefix ?? "") + name;
    // PostgreSQL may have one of that name in several schemas, and only a prefix can say which.
    const columns = tables
      .filter((found) => isSame(prefix === undefined ? found.name : nameInQuery(found), table))
      .flatMap((found) => found.columns);
    if (columns.length === 0) return [{ table }];
    return wanted
      .filter((column) => !columns.some((found) => isSame(found.name, column)))
      .map((column) => ({ table, column }));
  });
}

/** A table's name without quotes. It starts with the schema where PostgreSQL would not find the table otherwise. */
function nameInQuery({ sql }: HostTable): string {
  return sql.replace(/["`]/g, "");
}
