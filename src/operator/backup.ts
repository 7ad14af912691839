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
import type { Binding, Credential } from "../feed/members.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { randomToken } from "../runtime/tokens.ts";
import { addonPath } from "../store/addon.ts";
import { lockDataDir } from "../store/lock.ts";
import { openStore, STORE_FILE } from "../store/open.ts";

const STANDING = "id, kind, role, subject, createdAt, revokedAt";

/** A row of `connections`. One from a store that is older than suspensions has no binding. */
type Standing = { id: string; revokedAt: number | null } & Partial<Binding>;

export interface Restored {
  /** The folder that now holds the store which was there before, if there was one. */
  replacedIn: string | null;
  /** The connections that were ended again, or null if there was no readable store to learn them from. */
  revokedAgain: string[] | null;
  /** Live connections of which the old store knew nothing. They may have been revoked since the backup. */
  unconfirmed: string[];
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
    const known = rowsIn<Standing>(path, "connections");
    const outcome = stage(file, staging, known, rowsIn(path, "accounts"));
    // The old file must do without its WAL from here on.
    if (known) withDatabase(path, (db) => db.pragma("wal_checkpoint(TRUNCATE)"));
    const replacedIn = keepAside(dataDir);
    renameSync(join(staging, STORE_FILE), path);
    return { replacedIn, ...outcome };
  } finally {
    rmSync(staging, { recursive: true, force: true });
    unlock();
  }
}

/** Checks a copy of the backup, and takes out of it the ways in that have been closed since. */
function stage(
  file: string,
  staging: string,
  known: Standing[] | undefined,
  accounts: object[] | undefined,
): Omit<Restored, "replacedIn"> {
  const copy = join(staging, STORE_FILE);
  try {
    copyFileSync(file, copy);
    openStore(staging).close();
    const outcome = withDatabase(copy, (db) => {
      if (db.pragma("quick_check", { simple: true }) !== "ok") throw new Error("the file is damaged");
      const closed = db.transaction(closeWaysIn)(db, known);
      // An empty store that does not know the backup's connections is a new one, and says nothing of its accounts.
      const isSuccessor = closed.unconfirmed.length === 0 || (accounts?.length ?? 0) > 0;
      if (accounts && isSuccessor) db.transaction(carryOverAccounts)(db, accounts);
      return closed;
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

function closeWaysIn(db: Database.Database, known: Standing[] | undefined): Omit<Restored, "replacedIn"> {
  // A code may have been used since, and a browser signed out.
  db.exec("DELETE FROM invites; DELETE FROM signIns; DELETE FROM adminSignIns");
  // Also one that the backup lacks: an outside issuer's token would otherwise make it again.
  const revoke = db.prepare(`
    INSERT INTO connections (${STANDING}) VALUES (${STANDING.replace(/\w+/g, "@$&")})
    ON CONFLICT (id) DO UPDATE SET revokedAt = @revokedAt WHERE revokedAt IS NULL`);
  const revoked = known?.filter((row) => row.revokedAt !== null && revoke.run(row).changes > 0);
  if (known) carryOverBindings(db, known);
  const knownIds = new Set(known?.map(({ id }) => id));
  const live = db.prepare<[], string>("SELECT id FROM connections WHERE revokedAt IS NULL").pluck().all();
  return {
    revokedAgain: revoked?.map(({ id }) => id) ?? null,
    unconfirmed: live.filter((id) => !knownIds.has(id)),
  };
}

/** An id may have passed to someone else since, and the backup's keys and answers must not pass with it. */
function carryOverBindings(db: Database.Database, known: Standing[]): void {
  const find = db.prepare<Standing, Credential>(
    "SELECT subject, since, suspendedAt FROM connections WHERE id = @id",
  );
  const changes = known.flatMap((now) => {
    const then = now.since === undefined ? undefined : find.get(now);
    return then ? [{ ...then, id: now.id, newSince: now.since, newAt: now.suspendedAt }] : [];
  });
  const set = "SET since = @newSince, suspendedAt = @newAt";
  const alike = "subject = @subject AND since IS @since AND suspendedAt IS @suspendedAt";
  const updates = [
    `connections ${set} WHERE id = @id`,
    `readers ${set} WHERE ${alike}`,
    `accounts ${set} WHERE ${alike}`,
  ];
  for (const update of updates.map((text) => db.prepare(`UPDATE ${text}`)))
    for (const change of changes) update.run(change);
}

/** Tokens that were unlinked or replaced since the backup must not come back. */
function carryOverAccounts(db: Database.Database, accounts: object[]): void {
  db.exec("DELETE FROM accounts");
  for (const account of accounts) {
    const columns = Object.keys(account);
    db.prepare(`INSERT INTO accounts (${columns}) VALUES (${columns.map((column) => `@${column}`)})`).run(
      account,
    );
  }
}

// The store that is being replaced may well be damaged or gone.
function rowsIn<Row>(path: string, table: "connections" | "accounts"): Row[] | undefined {
  try {
    return withDatabase(path, (db) => db.prepare<[], Row>(`SELECT * FROM ${table}`).all(), {
      readonly: true,
    });
  } catch {
    return undefined;
  }
}

/** Side files go, since SQLite would replay them into the new store. The main one stays until it is replaced. */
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
