import { chmodSync, closeSync, existsSync, mkdirSync, openSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";

/** Makes sure of a file in the data folder that only this user can read, and returns its path. */
export function createPrivately(dataDir: string, name: string): string {
  const path = join(dataDir, name);
  if (!existsSync(path)) {
    mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    closeSync(openSync(path, "a", 0o600));
  }
  // Also for a file restored from a backup. SQLite gives its side files the same mode.
  chmodSync(path, 0o600);
  // A folder that others use too, such as the host app's, keeps its mode.
  const isOurs = readdirSync(dataDir).every((entry) => entry.startsWith("wakeline."));
  if (isOurs && statSync(dataDir).uid === process.getuid?.()) chmodSync(dataDir, 0o700);
  return path;
}
