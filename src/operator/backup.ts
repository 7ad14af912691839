import {
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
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
import { lockDataDir, openStore, STORE_FILE } from "../store/open.ts";

type Revocation = { id: string };

const REVOCATION = "id, kind, role, subject, createdAt, revokedAt";

export interface Restored {
  /** The folder that now holds the store which was there before, if there was one. */
  replacedIn: string | null;
  /** The connections that were ended again, or null if there was no readable store to learn them from. */
  revokedAgain: string[] | null;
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

/** Makes a backup the store. The old one is moved aside with its WAL, which SQLite would replay into the new. */
export function restore(dataDir: string, file: string): Restored {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size === 0)
    throw new UsageError(`${file} is missing or empty. Nothing was changed.`);
  const unlock = lockDataDir(dataDir);
  const staging = join(dataDir, "wakeline.restoring");
  try {
    rmSync(staging, { recursive: true, force: true });
    mkdirSync(staging, { mode: 0o700 });
    const revokedAgain = stage(file, staging, revocationsIn(join(dataDir, STORE_FILE)));
    const replacedIn = moveAside(dataDir);
    renameSync(join(staging, STORE_FILE), join(dataDir, STORE_FILE));
    return { replacedIn, revokedAgain };
  } finally {
    rmSync(staging, { recursive: true, force: true });
    unlock();
  }
}

/** Checks a copy of the backup, and takes out of it the ways in that have been closed since. */
function stage(file: string, staging: string, revocations: Revocation[] | undefined): string[] | null {
  const copy = join(staging, STORE_FILE);
  try {
    copyFileSync(file, copy);
    openStore(staging).close();
    const revoked = withDatabase(copy, (db) => {
      if (db.pragma("quick_check", { simple: true }) !== "ok") throw new Error("the file is damaged");
      // Also one that the backup lacks: an outside issuer's token would otherwise make it again.
      const revoke = db.prepare(`
        INSERT INTO connections (${REVOCATION}) VALUES (${REVOCATION.replace(/\w+/g, "@$&")})
        ON CONFLICT (id) DO UPDATE SET revokedAt = @revokedAt WHERE revokedAt IS NULL`);
      return db.transaction(() => {
        // A code that has been used since must not work a second time.
        db.exec("DELETE FROM invites");
        return revocations?.filter((revocation) => revoke.run(revocation).changes > 0);
      })();
    });
    flush(copy);
    return revoked?.map(({ id }) => id) ?? null;
  } catch (error) {
    const reason = messageOf(error)
      .replaceAll(copy, "it")
      .replace(/\. Choose another.*|\.$/, "");
    throw new UsageError(`Cannot restore ${file}: ${reason}. Nothing was changed.`);
  }
}

// The store that is being replaced may well be damaged or gone.
function revocationsIn(path: string): Revocation[] | undefined {
  try {
    const query = `SELECT ${REVOCATION} FROM connections WHERE revokedAt IS NOT NULL`;
    return withDatabase(path, (db) => db.prepare<[], Revocation>(query).all(), { readonly: true });
  } catch {
    return undefined;
  }
}

function moveAside(dataDir: string): string | null {
  const names = ["", "-wal", "-shm", "-journal"]
    .map((suffix) => STORE_FILE + suffix)
    .filter((name) => existsSync(join(dataDir, name)));
  if (names.length === 0) return null;
  const folder = mkdtempSync(join(dataDir, "wakeline.replaced-"));
  for (const name of names) renameSync(join(dataDir, name), join(folder, name));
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
