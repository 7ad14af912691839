// A lock is an exclusive transaction on an empty SQLite file, so the system releases it when its process dies.
import { existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { addonPath } from "./addon.ts";
import { createPrivately } from "./data-dir.ts";
import { isBusy } from "./store.ts";

const LOCK_FILE = "wakeline.lock";

export type Unlock = () => void;

// A connection that is collected as garbage closes, and its lock would go with it.
const held = new Set<Database.Database>();

/** Takes the lock at `path`, unless another holds it. */
export function tryLock(path: string): Unlock | undefined {
  const lock = new Database(path, { timeout: 0, nativeBinding: addonPath() });
  try {
    lock.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
  } catch (error) {
    lock.close();
    if (isBusy(error)) return undefined;
    throw error;
  }
  held.add(lock);
  return () => void held.delete(lock.close());
}

/** Claims `dataDir` for one server, unless another has it. */
export function tryLockDataDir(dataDir: string): Unlock | undefined {
  try {
    return tryLock(createPrivately(dataDir, LOCK_FILE));
  } catch (error) {
    throw new UsageError(`Cannot use the data folder ${dataDir}: ${messageOf(error)}`);
  }
}

export function lockDataDir(dataDir: string): Unlock {
  const unlock = tryLockDataDir(dataDir);
  if (!unlock) throw dataDirInUse(dataDir);
  return unlock;
}

export function dataDirInUse(dataDir: string): UsageError {
  const message = `Another Wakeline server is using ${dataDir}. Stop it, or choose another data folder.`;
  return new UsageError(message, { code: "WAKELINE_DATA_DIR_IN_USE" });
}

/** Whether a server holds the data folder. It only reads the lock, so it creates nothing and claims nothing. */
export function isServing(dataDir: string): boolean {
  const path = join(dataDir, LOCK_FILE);
  if (!existsSync(path)) return false;
  const lock = new Database(path, { readonly: true, timeout: 0, nativeBinding: addonPath() });
  try {
    lock.pragma("schema_version");
    return false;
  } catch (error) {
    if (isBusy(error)) return true;
    throw error;
  } finally {
    lock.close();
  }
}
