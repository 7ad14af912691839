import { existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { addonPath } from "../store/addon.ts";

/** Whether a server holds the data folder. It only reads the lock, so it creates nothing and claims nothing. */
export function isServing(dataDir: string): boolean {
  const path = join(dataDir, "wakeline.lock");
  if (!existsSync(path)) return false;
  const lock = new Database(path, { readonly: true, timeout: 0, nativeBinding: addonPath() });
  try {
    lock.pragma("schema_version");
    return false;
  } catch (error) {
    if (error instanceof Database.SqliteError && error.code === "SQLITE_BUSY") return true;
    throw error;
  } finally {
    lock.close();
  }
}
