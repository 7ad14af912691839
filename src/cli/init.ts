import { basename, dirname } from "node:path";
import { Command, Option } from "commander";
import { addressOf, writeDraft } from "./init/from.ts";
import { writeGiteaPreset } from "./init/gitea.ts";
import { openSampleTicket, writeSample } from "./init/sample.ts";
import { print } from "./output.ts";

interface InitOptions {
  config: string;
  from?: string;
  preset?: "gitea";
  ticket?: string;
}

export function initCommand(): Command {
  return new Command("init")
    .description("write a config to start from: for a sample app, your own database or a known app")
    .option("-c, --config <file>", "the config file to write", "config.json")
    .option("--from <database>", "draft it from a SQLite file, or a postgres:// or mysql:// URL")
    .addOption(
      new Option("--preset <app>", "write the ready one for this app").choices(["gitea"]).conflicts("from"),
    )
    .addOption(
      new Option("--ticket <title>", "open a ticket in the sample app, to make an event").conflicts([
        "from",
        "preset",
      ]),
    )
    .action(async (options: InitOptions) => print((await init(options)).join("\n")));
}

/** Does the work, and returns what to tell. */
async function init({ config, from, preset, ticket }: InitOptions): Promise<string[]> {
  const run = (command: string): string =>
    `  wakeline ${command}${config === "config.json" ? "" : ` --config "${config}"`}`;

  if (ticket !== undefined) return [`Opened ticket ${openSampleTicket(dirname(config), ticket)} in team 1.`];

  if (from !== undefined) {
    const address = addressOf(from);
    const count = await writeDraft(address, config);
    return [
      `Drafted ${config} from ${count} ${count === 1 ? "table" : "tables"}. It gives no person anything yet.`,
      ...(address.type === "sqlite" ? [] : ["The URL is not in the file: set DATABASE_URL to it."]),
      "Delete what you do not want, replace the queries marked FILL IN, and then run:",
      run("check --subject ID"),
    ];
  }

  if (preset) {
    await writeGiteaPreset(config);
    return [
      `Wrote ${config} and its .sql files. Set GITEA_DB to Gitea's SQLite file and GITEA_URL to its address, then run:`,
      run("check"),
      run("keys create --subject GITEA_USER_ID"),
      run("serve"),
    ];
  }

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
    run('init --ticket "The printer is on fire"'),
    "",
    "An agent connects to http://127.0.0.1:8787/mcp with the same key.",
  ];
}
