import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { RELOAD_FILE, readRunning } from "../operator/running-config.ts";
import { UsageError } from "../runtime/errors.ts";
import { replaceJsonFile } from "../runtime/files.ts";
import { type ConfigOptions, configured, dataDirOf } from "./common/options.ts";
import { print } from "./common/output.ts";

const LOOK_MS = 100;

export const reloadCommand: Command = configured(new Command("reload"))
  .description("have the running server check its config again, and go on under it")
  .addHelpText("after", "\nIt exits with 1 if the config is refused. Then nothing has changed.")
  .action(reload);

async function reload(options: ConfigOptions): Promise<void> {
  const dataDir = dataDirOf(options);
  // A request is named by its time, so that the answer to a later one also answers this one.
  const request = new Date().toISOString();
  if (!readRunning(dataDir))
    throw new UsageError(`No "wakeline serve" is running on ${dataDir}. A new dataDir takes a restart.`);
  replaceJsonFile(join(dataDir, RELOAD_FILE), request);
  for (;;) {
    await sleep(LOOK_MS);
    const running = readRunning(dataDir);
    if (!running) throw new UsageError("The server stopped before it answered.");
    const { answer, needRestart } = running;
    if (!answer || answer.request < request) continue;
    if (answer.refusal) throw new UsageError(`${answer.refusal}\nNothing was changed.`);
    for (const warning of answer.warnings ?? []) print(warning);
    if (needRestart.length === 0) return print("Reloaded.");
    return print(`Reloaded, but for ${needRestart.join(" and ")}, which takes a restart.`);
  }
}
