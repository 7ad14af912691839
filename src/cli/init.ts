import { basename, dirname } from "node:path";
import { Command, Option } from "commander";
import { PRESET_NAMES } from "../config/preset.ts";
import { recognise } from "../config/recognise.ts";
import { UsageError } from "../runtime/errors.ts";
import { advise, print } from "./common/output.ts";
import { ask } from "./init/ask.ts";
import { type Database, readDatabase } from "./init/database.ts";
import { refuseTaken } from "./init/files.ts";
import { writeDraft } from "./init/from.ts";
import { type PresetChoices, writePreset } from "./init/preset.ts";
import { writeSample } from "./sample/desk.ts";

interface InitOptions extends PresetChoices {
  from?: string;
  preset?: string;
  tables?: string;
}

const WHICH_DATABASE =
  "Where is the app's database? Give a SQLite file's path, or a postgres:// or mysql:// URL. Enter skips this.";

/** A command line to show to the user. */
type Run = (command: string) => string;

export function initCommand(): Command {
  return new Command("init")
    .description("write a config to start from: for a sample app, your own database or a known app")
    .option("-c, --config <file>", "the config file to write", "config.json")
    .option("--from <database>", "the app's SQLite file, or a postgres:// or mysql:// URL")
    .addOption(new Option("--preset <app>", "use the built-in config for this app").choices(PRESET_NAMES))
    .option("--url <address>", "the app's address, whose API then says who may see what")
    .option("--table-prefix <prefix>", "with a preset, what the app's table names start with")
    .addOption(
      new Option("--tables <names>", "draft events for these tables, with commas between them").conflicts([
        "preset",
        "tablePrefix",
      ]),
    )
    .action(async (options: InitOptions) => print((await init(options)).join("\n")));
}

/** Does the work, and returns what to tell. */
async function init(options: InitOptions): Promise<string[]> {
  const { config, from, preset, tables, url, tablePrefix } = options;
  const run: Run = (command) =>
    `  wakeline ${command}${config === "config.json" ? "" : ` --config "${config}"`}`;

  // Before anybody is asked anything.
  refuseTaken([config]);
  if (preset !== undefined) {
    const answer = from ?? (await ask(WHICH_DATABASE));
    return initPreset(preset, answer === undefined ? undefined : await readDatabase(answer), options, run);
  }
  if (from !== undefined) return initFrom(await readDatabase(from), options, run);
  if ((tables ?? url ?? tablePrefix) !== undefined)
    throw new UsageError("Say which app this is for, with --from DATABASE or --preset APP");

  writeSample(dirname(config), basename(config));
  return [
    `Wrote ${config} and app.db, a sample help desk. User 1 is in team 1, and user 2 in team 2.`,
    "",
    "Make a key for user 1, and start the server:",
    run("keys create --subject 1"),
    run("serve"),
    "In a second terminal, wait for that user's events:",
    run("watch ticket.created --key THE_KEY"),
    "In a third, open a ticket:",
    run('sample --ticket "The printer is on fire"'),
    "",
    "An agent connects to http://127.0.0.1:8787/mcp with the same key.",
  ];
}

async function initFrom(database: Database, options: InitOptions, run: Run): Promise<string[]> {
  const { config, tables, url } = options;
  const [known] = recognise(database.tables, database.address.type);
  if (known) advise(`This is a ${known.name} database, for which there is a preset.`);
  if (known && tables === undefined) return initPreset(known.preset, database, options, run);

  const drafted = await writeDraft(database, options);
  const from = `Drafted ${config} from ${drafted.join(", ")}.`;
  return [
    url === undefined
      ? `${from} It gives no person anything yet.`
      : `${from} The app's API says who may see what.`,
    ...(database.address.type === "sqlite"
      ? []
      : ["The database's URL is not in the file: set DATABASE_URL to it."]),
    "Read each line marked GUESS or FILL IN, and then run:",
    ...(url === undefined ? [] : [run("accounts link")]),
    run("check --subject ID"),
  ];
}

async function initPreset(
  preset: string,
  database: Database | undefined,
  options: InitOptions,
  run: Run,
): Promise<string[]> {
  const steps = await writePreset(preset, database, options);
  return [
    `Wrote ${options.config}, with the ${preset} preset. "wakeline config" prints all that is in it.`,
    ...steps,
    "See that the app is ready, link your account, and make a key for the id that linking prints:",
    run("check"),
    run("accounts link"),
    run("keys create --act --subject ID"),
    run("serve"),
  ];
}
