import { resolve } from "node:path";
import { Command } from "commander";
import { type Config, loadConfig } from "../config/load.ts";
import { withPublicUrl } from "../config/settings.ts";
import { openSource } from "../config/source.ts";
import { type Core, createCore } from "../core.ts";
import { systemClock } from "../runtime/clock.ts";
import { silentLogger } from "../runtime/logger.ts";
import { systemResolver } from "../runtime/resolver.ts";
import { createCatalog } from "../source/catalog.ts";
import { openStore } from "../store/open.ts";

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
  const { settings, source } = loadConfig(config);
  return { source, settings: { ...settings, dataDir: resolve(dataDir ?? settings.dataDir) } };
}

/** Runs `work` on the store and the host, beside a running server or without one. */
export async function withCore<Result>(
  options: ConfigOptions,
  work: (core: Core) => Result | Promise<Result>,
): Promise<Result> {
  const config = readConfig(options);
  const settings = withPublicUrl(config.settings);
  const logger = silentLogger;
  const source = await openSource(config.source, { logger });
  try {
    const catalog = createCatalog(source);
    const store = openStore(settings.dataDir);
    const core = createCore({
      settings,
      store,
      source,
      catalog,
      logger,
      clock: systemClock,
      resolver: systemResolver,
    });
    try {
      return await work(core);
    } finally {
      core.access.close();
      store.close();
    }
  } finally {
    await source.close?.();
  }
}
