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

export const initCommand: Command = new Command("init")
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
  .action(init);

async function init(options: InitOptions): Promise<void> {
  const { config, from, preset, tables, url, tablePrefix } = options;
  // Before anybody is asked anything.
  refuseTaken([config]);
  if (preset !== undefined) {
    const answer = from ?? (await ask(WHICH_DATABASE));
    return initPreset(preset, answer === undefined ? undefined : await readDatabase(answer), options);
  }
  if (from !== undefined) return initFrom(await readDatabase(from), options);
  if ((tables ?? url ?? tablePrefix) !== undefined)
    throw new UsageError("Say which app this is for, with --from DATABASE or --preset APP");

  writeSample(dirname(config), basename(config));
  print(`Wrote ${config} and app.db, a sample help desk. User 1 is in team 1, and user 2 in team 2.\n`);
  printStep(config, "Make a key for user 1, and start the server:", "keys create --subject 1", "serve");
  printStep(
    config,
    "In a second terminal, wait for that user's events:",
    "watch ticket.created --key THE_KEY",
  );
  printStep(config, "In a third, open a ticket:", 'sample --ticket "The printer is on fire"');
  print("\nAn agent connects to http://127.0.0.1:8787/mcp with the same key.");
}

async function initFrom(database: Database, options: InitOptions): Promise<void> {
  const { config, tables, url } = options;
  const [known] = recognise(database.tables, database.address.type);
  if (known) advise(`This is a ${known.name} database, for which there is a preset.`);
  if (known && tables === undefined) return initPreset(known.preset, database, options);

  const drafted = await writeDraft(database, options);
  const access =
    url === undefined ? "It gives no person anything yet." : "The app's API says who may see what.";
  print(`Drafted ${config} from ${drafted.join(", ")}. ${access}`);
  if (database.address.type !== "sqlite")
    print("The database's URL is not in the file: set DATABASE_URL to it.");
  const linking = url === undefined ? [] : ["accounts link"];
  printStep(
    config,
    "Read each line marked GUESS or FILL IN, and then run:",
    ...linking,
    "check --subject ID",
  );
}

async function initPreset(
  preset: string,
  database: Database | undefined,
  options: InitOptions,
): Promise<void> {
  const { config } = options;
  const steps = await writePreset(preset, database, options);
  print(`Wrote ${config}, with the ${preset} preset. "wakeline config" prints all that is in it.`);
  for (const step of steps) print(step);
  const last = "See that the app is ready, link your account, and make a key for the id that linking prints:";
  printStep(config, last, "check", "accounts link", "keys create --act --subject ID", "serve");
}

/** Says what to do next, and shows the commands for it. */
function printStep(config: string, text: string, ...commands: string[]): void {
  const flag = config === "config.json" ? "" : ` --config "${config}"`;
  print(text);
  for (const command of commands) print(`  wakeline ${command}${flag}`);
}
