import { basename, dirname } from "node:path";
import { Command } from "commander";
import { writeSample } from "./init/sample.ts";

export function initCommand(): Command {
  return new Command("init")
    .description("write a config to start from")
    .option("-c, --config <file>", "the config file to write", "config.json")
    .action(({ config }: { config: string }) => writeSample(dirname(config), basename(config)));
}
