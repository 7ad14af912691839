import { once } from "node:events";
import { finished } from "node:stream/promises";
import { setFlagsFromString } from "node:v8";
import { Command, Option } from "commander";
import pino from "pino";
import type { Config } from "../config/load.ts";
import { notingFiles } from "../config/text.ts";
import { UsageError } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import { VERSION } from "../runtime/version.ts";
import { parsePort } from "./common/numbers.ts";
import { type ConfigOptions, configured, readConfig } from "./common/options.ts";
import { print } from "./common/output.ts";
import { type Reloader, startReloader } from "./serve/reloader.ts";
import { blamingConfig, openServer } from "./serve/server.ts";

interface ServeOptions extends ConfigOptions {
  port?: number;
  logLevel: string;
  child?: true;
}

/** From sysexits.h. */
const EXIT_CODES = { WAKELINE_CANNOT_LISTEN: 69, WAKELINE_DATA_DIR_IN_USE: 75, WAKELINE_BAD_CONFIG: 78 };

export const serveCommand: Command = configured(new Command("serve"))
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
  .option("--child", "print the address as JSON when ready, and stop when standard input closes")
  .addHelpText(
    "after",
    "\nExit codes: 69 the port is not free, 75 the data folder is in use, 78 a bad config, 1 other.",
  )
  .action((options) =>
    serve(options).catch((error) => {
      if (error instanceof UsageError && error.code) process.exitCode = EXIT_CODES[error.code];
      throw error;
    }),
  );

async function serve(options: ServeOptions): Promise<void> {
  // On a large machine V8 lets the heap grow fourfold between collections. A sidecar should stay small.
  setFlagsFromString("--heap-growing-percent=50");
  // The HTTP client's parser is WebAssembly, and V8 takes some 50 MiB for a moment to optimise it.
  setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering");
  const read = (): Config => {
    const config = readConfig(options);
    config.settings.listen.port = options.port ?? config.settings.listen.port;
    return config;
  };
  const { result: config, files } = await blamingConfig(() => notingFiles(read));
  const logger = stderrLogger(options.logLevel);

  const endings = [once(process, "SIGTERM"), once(process, "SIGINT")];
  if (options.child)
    endings.push(Promise.allSettled([finished(process.stdin.resume())]).then(() => ["end of input"]));
  let reloader: Reloader | undefined;
  process.on("SIGHUP", () => reloader?.reload());

  const { url, ...server } = await openServer(config, logger);
  reloader = startReloader({ config, files }, read, server.swap, logger);
  const { publicUrl = url, mcpPath } = config.settings;
  const address = { url, endpoint: publicUrl + mcpPath, version: VERSION };
  logger.info(address, "listening");
  void server.start().then((problems) => {
    // It serves all the same, since the host may only be slower to start. The line is a warning, and says why.
    const caveat = problems.length > 0 ? { problems } : undefined;
    logger[caveat ? "warn" : "info"]({ ...caveat }, "ready");
    if (options.child) print(JSON.stringify({ ...address, ...caveat }));
  });

  const [signal] = await Promise.race(endings);
  logger.info({ signal }, "stopping");
  reloader.stop();
  await server.stop();
  if (options.child) process.stdin.destroy();
}

function stderrLogger(level: string): Logger {
  // A log that cannot be written, as on a full disk, must not end the server.
  const stderr = pino.destination({ dest: 2, sync: true }).on("error", () => {});
  const formatters = { level: (name: string) => ({ level: name }) };
  return pino({ level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters }, stderr);
}
