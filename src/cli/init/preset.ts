import { escapeVariables } from "../../config/expand.ts";
import { type KnownApp, knownApp, presetKeys } from "../../config/preset.ts";
import { installationAt, installations, optionsFor } from "../../config/recognise.ts";
import { UsageError } from "../../runtime/errors.ts";
import { openHost } from "../../source/sql/host.ts";
import { ask } from "./ask.ts";
import { type Database, sourceKeys } from "./database.ts";
import { writeNewFiles } from "./files.ts";

export interface PresetChoices {
  config: string;
  url?: string;
  tablePrefix?: string;
}

/** Writes a config that names a preset, with a variable for each value not given. Returns the steps left to the user. */
export async function writePreset(
  preset: string,
  database: Database | undefined,
  choices: PresetChoices,
): Promise<string[]> {
  const { appUrl, tablePrefix: prefixSchema } = presetKeys.presetOptions.unwrap().shape;
  const usual = knownApp(preset);
  const { name, databases } = usual;
  if (choices.tablePrefix !== undefined && usual.tablePrefix === undefined)
    throw new UsageError(`--table-prefix: the ${preset} preset takes none`);
  const [wrongPrefix] = prefixSchema.safeParse(choices.tablePrefix).error?.issues ?? [];
  if (wrongPrefix) throw new UsageError(`--table-prefix: ${wrongPrefix.message}`);
  const found = database && installedIn(database, usual);

  const url =
    choices.url ??
    (await ask(`What is ${name}'s address, such as https://${preset}.example.com? Enter skips this.`));
  const [wrongUrl] = appUrl.safeParse(url).error?.issues ?? [];
  if (wrongUrl) throw new UsageError(`${name}'s address ${wrongUrl.message}`);
  const app = found ? await chosenOf(found, database, { ...choices, url }) : knownApp(preset, choices);

  const variable = preset.toUpperCase();
  const [type = "sqlite"] = databases;
  const unknown = type === "sqlite" ? { type, path: `\${${variable}_DB}` } : { type, url: "${DATABASE_URL}" };
  const byApi = !database && url && choices.tablePrefix === undefined ? app.withoutDatabase : undefined;
  const { api, ...hooks } = byApi?.source ?? {};
  const source = {
    ...(database ? sourceKeys(database.address, choices.config) : byApi ? { type: "api" } : unknown),
    api: { url: url ? escapeVariables(url) : `\${${variable}_URL}`, ...api },
    ...hooks,
  };
  const presetOptions = byApi ? {} : optionsFor(app);
  const lines = Object.entries({
    preset,
    ...("tablePrefix" in presetOptions && { presetOptions }),
    source,
  }).map(([key, value]) => `  "${key}": ${JSON.stringify(value, null, 1).replace(/\n */g, " ")}`);
  writeNewFiles({ [choices.config]: `{\n${lines.join(",\n")}\n}\n` });

  if (byApi) return byApi.steps;
  const meanings = {
    DATABASE_URL: `the ${database?.address.type ?? type}:// URL of ${name}'s database, for an account that may only read`,
    [`${variable}_DB`]: `the path of ${name}'s SQLite file`,
    [`${variable}_URL`]: `${name}'s address`,
  };
  return Object.entries(meanings)
    .filter(([key]) => lines.some((line) => line.includes(`"\${${key}}"`)))
    .map(([key, meaning]) => `Set ${key} to ${meaning}.`);
}

/** Each installation of the app in this database. Throws if there is none. */
function installedIn({ address, tables }: Database, app: KnownApp): KnownApp[] {
  const { preset, name, databases } = app;
  if (!databases.includes(address.type))
    throw new UsageError(
      `The ${preset} preset is for ${databases.join(" or ")}, and this is ${address.type}`,
    );
  const found = installations(preset, tables);
  if (found.length > 0) return found;
  throw new UsageError(
    `This database does not have ${name}'s tables (${Object.keys(app.tables).join(", ")}), or this account may not read them`,
  );
}

async function chosenOf(
  apps: KnownApp[],
  { address }: Database,
  { url, tablePrefix }: PresetChoices,
): Promise<KnownApp> {
  const host = openHost(address);
  const atUrl = url ? await installationAt(url, apps, host) : undefined;
  await host.close();
  if (atUrl && tablePrefix !== undefined && tablePrefix !== atUrl.tablePrefix)
    throw new UsageError(`--table-prefix: the site at ${url} has its tables under ${atUrl.tablePrefix}`);
  const [only, second] = apps.filter((app) => (tablePrefix ?? app.tablePrefix) === app.tablePrefix);
  const chosen = atUrl ?? (second ? undefined : only);
  if (chosen) return chosen;
  const prefixes = apps.map((app) => app.tablePrefix || '""');
  throw new UsageError(
    `${apps[0]?.name} is in this database under ${prefixes.join(" and ")}. Choose with --table-prefix`,
  );
}
