import { statfsSync } from "node:fs";
import { type Finding, hint, ok, problem } from "../finding.ts";
import { configDrift } from "../running-config.ts";

const MEGABYTE = 1024 * 1024;
/** The store's write-ahead log alone grows to 32 MB between checkpoints. */
const DISK = { full: MEGABYTE, low: 50 * MEGABYTE };

/** What stops events for everybody. */
export function serverFindings(dataDir: string, isServing: boolean, configFile?: string): Finding[] {
  const start =
    'Start it with "wakeline serve". If it does run, pass the --config and --data-dir that it uses.';
  const server = isServing
    ? ok("server", "The server is running.")
    : problem("server", `The server is not running on ${dataDir}.`, start);
  // A server cannot start on a full disk, so that comes first.
  return [...diskFindings(dataDir), server, ...configDrift(dataDir, configFile)];
}

/** The store cannot record that it is full, so the file system is asked. */
export function diskFindings(dataDir: string): Finding[] {
  const { bsize, blocks, bfree, bavail } = statfsSync(dataDir);
  // Root may also use the reserved blocks. Some network file systems report no size at all.
  const free = bsize * (process.getuid?.() === 0 ? bfree : bavail);
  if (blocks === 0 || free >= DISK.low) return [];
  if (free >= DISK.full)
    return [hint("disk", `Only ${Math.floor(free / MEGABYTE)} MB are free in ${dataDir}.`, "Free some.")];
  const remedy =
    "Free some space. Changes in the database are then found; pushed events were refused, and must be sent again.";
  return [problem("disk", `The disk that holds ${dataDir} is full, so no event can be recorded.`, remedy)];
}
