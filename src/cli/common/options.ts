import { resolve } from "node:path";
import type { Command } from "commander";
import { type Config, loadConfig } from "../../config/load.ts";
import type { Core } from "../../core.ts";

export interface ConfigOptions {
  config: string;
  dataDir?: string;
}

/** Gives a command `--config` and `--data-dir`. */
export function configured(command: Command): Command {
  return command
    .option("-c, --config <file>", "the config file", "config.json")
    .option("--data-dir <folder>", "where Wakeline keeps its own data, instead of the config's dataDir");
}

/** Has a command work on the store and the host. `work` gets the wired parts, then the arguments, then the options. */
export function onStore<Given extends unknown[]>(
  command: Command,
  work: (core: Core, ...given: Given) => void | Promise<void>,
): Command {
  return configured(command).action((...given) =>
    withCore(command.opts(), (core) => work(core, ...(given as Given))),
  );
}

export function readConfig({ config, dataDir }: ConfigOptions): Config {
  const { settings, ...rest } = loadConfig(config);
  return { ...rest, settings: { ...settings, dataDir: resolve(dataDir ?? settings.dataDir) } };
}

/** The data folder alone. With `--data-dir`, the config need not be readable. */
export function dataDirOf(options: ConfigOptions): string {
  return options.dataDir === undefined ? readConfig(options).settings.dataDir : resolve(options.dataDir);
}

/** Runs `work` on the store and the host, beside a running server or without one. */
export async function withCore<Result>(
  options: ConfigOptions,
  work: (core: Core) => Result | Promise<Result>,
): Promise<Result> {
  // These are most of the server, which a command that only reads the config does not need.
  const { openCore } = await import("../../operator/open-core.ts");
  const { openStore } = await import("../../store/open.ts");
  const { core, close } = await openCore(readConfig(options), openStore);
  try {
    return await work(core);
  } finally {
    await close();
  }
}
