import { Command } from "commander";
import { loadConfig } from "../config/load.ts";
import { redact } from "../config/redact.ts";
import { printJson } from "./common/output.ts";

export const configCommand: Command = new Command("config")
  .description("print the config with its preset merged in, and without secrets")
  .option("-c, --config <file>", "the config file", "config.json")
  .addHelpText(
    "after",
    '\nA variable is printed by its name, and a secret that is written out as "[hidden]".',
  )
  .action(({ config }: { config: string }) => printJson(redact(loadConfig(config).written)));
