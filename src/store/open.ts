import { join } from "node:path";
import Database from "better-sqlite3";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { silentLogger } from "../runtime/logger.ts";
import { addonPath } from "./addon.ts";
import { createPrivately } from "./data-dir.ts";
import { isServing } from "./lock.ts";
import { migrations } from "./migrations/index.ts";
import { Store } from "./store.ts";

export const STORE_FILE = "wakeline.db";

// "WKLN", so that another program's database is never migrated by mistake.
const APPLICATION_ID = 0x574b4c4e;
const WAL_SIZE_LIMIT = 32 * 1024 * 1024;
const PAGE_SIZE = 4096;

/** Opens the store in `dataDir`, creating and migrating it as needed. Waiting for a lock blocks the thread. */
export function openStore(
  dataDir: string,
  { lockWaitMs = 5000, logger = silentLogger, holdsLock = false } = {},
): Store {
  const path = join(dataDir, STORE_FILE);
  let db: Database.Database | undefined;
  try {
    db = new Database(createPrivately(dataDir, STORE_FILE), {
      timeout: lockWaitMs,
      nativeBinding: addonPath(),
    });
    refuseForeignFile(db, path);
    if (!holdsLock && formatOf(db) > 0 && formatOf(db) < migrations.length && isServing(dataDir)) {
      const message = `An older Wakeline is running on ${dataDir}, and its store cannot be upgraded under it. Stop it first.`;
      throw new UsageError(message, { code: "WAKELINE_DATA_DIR_IN_USE" });
    }
    db.pragma("journal_mode = WAL");
    // A reopened WAL file falls back to NORMAL, which can lose the last commits in a power cut.
    db.pragma("synchronous = FULL");
    db.pragma(`journal_size_limit = ${WAL_SIZE_LIMIT}`);
    // A page that changes often is then copied to the main file less often.
    db.pragma(`wal_autocheckpoint = ${WAL_SIZE_LIMIT / PAGE_SIZE / 2}`);
    // Each write in a group commit is a savepoint, whose undo log would otherwise spill to a temporary file.
    db.pragma("temp_store = MEMORY");
    migrate(db);
    return new Store(db, logger);
  } catch (error) {
    db?.close();
    if (error instanceof UsageError) throw error;
    throw new UsageError(`Cannot open ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function refuseForeignFile(db: Database.Database, path: string): void {
  const isEmpty = db.prepare("SELECT 1 FROM sqlite_schema").get() === undefined;
  if (!isEmpty && db.pragma("application_id", { simple: true }) !== APPLICATION_ID) {
    throw new UsageError(`${path} is not a Wakeline store. Choose another data folder.`);
  }
  if (formatOf(db) > migrations.length) {
    throw new UsageError(
      `${path} was written by a newer Wakeline (format ${formatOf(db)}; this release reads up to ` +
        `${migrations.length}). Upgrade Wakeline, or restore a backup.`,
    );
  }
}

function migrate(db: Database.Database): void {
  if (formatOf(db) === migrations.length) return;
  db.transaction(() => {
    // Read again under the write lock: another process may have migrated meanwhile.
    for (const migration of migrations.slice(formatOf(db))) db.exec(migration);
    db.pragma(`application_id = ${APPLICATION_ID}`);
    db.pragma(`user_version = ${migrations.length}`);
  }).immediate();
}

function formatOf(db: Database.Database): number {
  return db.pragma("user_version", { simple: true }) as number;
}
