import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { type Config, loadConfig } from "../../config/load.ts";
import type { Core } from "../../core.ts";
import { openCore } from "../../operator/open-core.ts";
import { openStore } from "../../store/open.ts";

export interface ConfigOptions {
  config: string;
  dataDir?: string;
}

/** A command that takes `--config` and `--data-dir`. */
export function configuredCommand(name: string): Command {
  return new Command(name)
    .option("-c, --config <file>", "the config file", "config.json")
    .option("--data-dir <folder>", "where Wakeline keeps its own data, instead of the config's dataDir");
}

export function readConfig({ config, dataDir }: ConfigOptions): Config {
  const loaded = loadConfig(config);
  return {
    ...loaded,
    settings: { ...loaded.settings, dataDir: resolve(dataDir ?? loaded.settings.dataDir) },
  };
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
  const { core, close } = await openCore(readConfig(options), openStore);
  try {
    return await work(core);
  } finally {
    await close();
  }
}

export function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535)
    throw new InvalidArgumentError("A port is a number from 0 to 65535.");
  return Number(text);
}
