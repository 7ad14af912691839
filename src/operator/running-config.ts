// What `serve` leaves in the data folder for commands beside it: which files it runs, and how a reload went. A reload
// is asked for with a file too, since Windows has no SIGHUP.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { digestOfFile } from "../config/text.ts";
import { replaceJsonFile } from "../runtime/files.ts";
import { isServing } from "../store/lock.ts";
import { type Finding, hint } from "./finding.ts";

export const RUNNING_FILE = "wakeline.running";
export const RELOAD_FILE = "wakeline.reload";

export interface RunningConfig {
  /** The config file, and then each .sql file → a digest of its text as it was read. */
  files: Record<string, string>;
  /** Keys that have been edited, and keep their old value until a restart. */
  needRestart: string[];
  /** The last request for a reload that was handled, with why it was refused or its warnings. */
  answer?: { request: string; refusal?: string; warnings?: string[] };
}

export function saveRunning(dataDir: string, running: RunningConfig): void {
  replaceJsonFile(join(dataDir, RUNNING_FILE), running);
}

export function forgetRunning(dataDir: string): void {
  rmSync(join(dataDir, RUNNING_FILE), { force: true });
}

/** Undefined unless `serve` is running on this data folder. */
export function readRunning(dataDir: string): RunningConfig | undefined {
  try {
    return isServing(dataDir) ? JSON.parse(readFileSync(join(dataDir, RUNNING_FILE), "utf8")) : undefined;
  } catch {
    return undefined;
  }
}

/** How the files differ from what the server runs. `configFile` is the one that a command has read. */
export function configDrift(dataDir: string, configFile?: string): Finding[] {
  const { files = {}, needRestart = [] } = readRunning(dataDir) ?? {};
  const [runs] = Object.keys(files);
  // A command outside the server's container cannot see its paths.
  const onDisk = runs && digestOfFile(runs);
  const edited = Object.keys(files).filter((path) => digestOfFile(path) !== files[path]);
  const findings: Finding[] = [];
  if (onDisk && configFile && digestOfFile(configFile) !== onDisk)
    findings.push(
      hint("config", `The server runs ${runs}, which is not this config.`, "Pass that with --config."),
    );
  if (onDisk && edited.length > 0) {
    const text = `The server still runs what ${edited.join(" and ")} said before the last edit.`;
    findings.push(hint("config", text, 'Run "wakeline reload".'));
  }
  if (needRestart.length > 0)
    findings.push(
      hint("config", `The edit of ${needRestart.join(" and ")} is not yet in effect.`, "Restart the server."),
    );
  return findings;
}
