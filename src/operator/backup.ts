import {
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { randomToken } from "../runtime/tokens.ts";
import { addonPath } from "../store/addon.ts";
import { lockDataDir } from "../store/lock.ts";
import { openStore, STORE_FILE } from "../store/open.ts";
import { Store } from "../store/store.ts";
import { type CarriedOver, carryOver, type Latest, readLatest } from "./carry-over.ts";

export interface Restored extends CarriedOver {
  /** The folder that now holds the store which was there before, if there was one. */
  replacedIn: string | null;
}

/** Writes the store as it is at one moment to a new private file, and returns its size. It migrates nothing. */
export function backUp(dataDir: string, file: string): number {
  const path = join(dataDir, STORE_FILE);
  if (!existsSync(path)) throw new UsageError(`${path} does not exist, so there is nothing to back up.`);
  if (existsSync(file))
    throw new UsageError(`${file} already exists. A backup never overwrites: choose a new name.`);
  const draft = `${file}.${randomToken(6)}.partial`;
  try {
    createPrivately(draft);
    // One read transaction. SQLite's backup API starts over after each write, so a busy server would starve it.
    withDatabase(path, (db) => db.prepare("VACUUM INTO ?").run(draft));
    flush(draft);
    // Claims the name, in case it was taken meanwhile.
    createPrivately(file);
    renameSync(draft, file);
    return statSync(file).size;
  } catch (error) {
    throw new UsageError(`Cannot back up to ${file}: ${messageOf(error)}`);
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Makes a backup the store. However it is cut short, the folder holds the old store or the new one, whole. */
export function restore(dataDir: string, file: string): Restored {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size === 0)
    throw new UsageError(`${file} is missing or empty. Nothing was changed.`);
  const unlock = lockDataDir(dataDir);
  const staging = join(dataDir, "wakeline.restoring");
  try {
    rmSync(staging, { recursive: true, force: true });
    mkdirSync(staging, { mode: 0o700 });
    const path = join(dataDir, STORE_FILE);
    const latest = readLatest((query) => rowsIn(path, query));
    const outcome = stage(file, staging, latest);
    // The old store's WAL is moved away below, so the main file must first take in what that holds.
    if (latest.connections) withDatabase(path, (db) => db.pragma("wal_checkpoint(TRUNCATE)"));
    const replacedIn = keepAside(dataDir);
    renameSync(join(staging, STORE_FILE), path);
    return { replacedIn, ...outcome };
  } finally {
    rmSync(staging, { recursive: true, force: true });
    unlock();
  }
}

/** Checks a copy of the backup, and ends in it all access that has been ended since. */
function stage(file: string, staging: string, latest: Latest): CarriedOver {
  const copy = join(staging, STORE_FILE);
  try {
    copyFileSync(file, copy);
    openStore(staging).close();
    const outcome = withDatabase(copy, (db) => {
      if (db.pragma("quick_check", { simple: true }) !== "ok") throw new Error("the file is damaged");
      const store = new Store(db);
      return store.transaction(() => carryOver(store, latest));
    });
    flush(copy);
    return outcome;
  } catch (error) {
    const reason = messageOf(error)
      .replaceAll(copy, "it")
      .replace(/\. Choose another.*|\.$/, "");
    throw new UsageError(`Cannot restore ${file}: ${reason}. Nothing was changed.`);
  }
}

// The store that is being replaced may well be damaged or gone.
function rowsIn<Row>(path: string, query: string): Row[] | undefined {
  try {
    return withDatabase(path, (db) => db.prepare<[], Row>(query).all(), { readonly: true });
  } catch {
    return undefined;
  }
}

/** Moves the WAL and journal away, since SQLite would replay them into the new store. The main file is only linked. */
function keepAside(dataDir: string): string | null {
  const names = ["", "-wal", "-shm", "-journal"]
    .map((suffix) => STORE_FILE + suffix)
    .filter((name) => existsSync(join(dataDir, name)));
  if (names.length === 0) return null;
  const folder = mkdtempSync(join(dataDir, "wakeline.replaced-"));
  for (const name of names)
    (name === STORE_FILE ? linkSync : renameSync)(join(dataDir, name), join(folder, name));
  return folder;
}

function withDatabase<Result>(path: string, work: (db: Database.Database) => Result, options = {}): Result {
  const db = new Database(path, { ...options, fileMustExist: true, nativeBinding: addonPath() });
  try {
    return work(db);
  } finally {
    db.close();
  }
}

function createPrivately(path: string): void {
  if (!existsSync(dirname(path))) throw new Error(`the folder ${dirname(path)} does not exist`);
  closeSync(openSync(path, "wx", 0o600));
}

function flush(path: string): void {
  const fd = openSync(path, "r+");
  fsyncSync(fd);
  closeSync(fd);
}
