import { once } from "node:events";
import { setFlagsFromString } from "node:v8";
import { type Command, Option } from "commander";
import pino from "pino";
import { VERSION } from "../runtime/version.ts";
import { type ConfigOptions, configuredCommand, parsePort, readConfig } from "./options.ts";
import { openServer } from "./server.ts";

interface ServeOptions extends ConfigOptions {
  port?: number;
  logLevel: string;
}

export function serveCommand(): Command {
  return configuredCommand("serve")
    .description("run the server")
    .option(
      "-p, --port <number>",
      "the port to listen on, instead of the config's; 0 picks a free one",
      parsePort,
    )
    .addOption(
      new Option("--log-level <level>", "the least level that is logged")
        .choices(["debug", "info", "warn", "error"])
        .default("info"),
    )
    .action(serve);
}

async function serve(options: ServeOptions): Promise<void> {
  // On a large machine V8 lets the heap grow fourfold between collections. A sidecar should stay small.
  setFlagsFromString("--heap-growing-percent=50");
  const config = readConfig(options);
  config.settings.listen.port = options.port ?? config.settings.listen.port;
  // A log that cannot be written, as on a full disk, must not end the server.
  const stderr = pino.destination({ dest: 2, sync: true }).on("error", () => {});
  const logger = pino(
    {
      level: options.logLevel,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    stderr,
  );

  const signalled = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
  const { wakeline, url, stop } = await openServer(config, logger);
  const { publicUrl = url, mcpPath } = config.settings;
  logger.info({ url, endpoint: publicUrl + mcpPath, version: VERSION }, "listening");
  void wakeline.start().then(() => logger.info({}, "ready"));

  const [signal] = await signalled;
  logger.info({ signal }, "stopping");
  await stop();
}
