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
import type { Selectable } from "kysely";
import type { Rights } from "../auth/connections.ts";
import type { Binding, Credential } from "../feed/access/members.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { randomToken } from "../runtime/tokens.ts";
import { addonPath } from "../store/addon.ts";
import { lockDataDir } from "../store/lock.ts";
import type { Tables } from "../store/migrations/index.ts";
import { openStore, STORE_FILE } from "../store/open.ts";
import { Store } from "../store/store.ts";

const STANDING = "id, kind, role, subject, createdAt, revokedAt";

/** A row of `connections`. One from an older store has no binding, `acts` or `asks`. */
type Standing = {
  id: string;
  revokedAt: number | null;
  tools: string | null;
  acts?: string;
  asks?: string;
} & Partial<Binding>;

/** What the store that is being replaced knows. A part is undefined where it cannot be read, or predates that part. */
type Latest = ReturnType<typeof readLatest>;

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
    const latest = readLatest(path);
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
function stage(file: string, staging: string, latest: Latest): Omit<Restored, "replacedIn"> {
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

function carryOver(store: Store, latest: Latest): Omit<Restored, "replacedIn"> {
  // Asked first, since the steps below copy rows across.
  const isSuccessor = sharesHistory(store, latest);
  const closed = closeWaysIn(store.db, latest.connections);
  narrowRights(store, latest);
  // A call that was waiting then may have been made, or declined, since.
  const reason = "The server was restored from a backup. Look at the item.";
  store.table("toolCalls").update({ outcome: "waiting" }, { outcome: "unknown", reason });
  endSignedOutGrants(store.db, latest);
  carryOverStops(store, latest);
  for (const row of latest.offboardings ?? []) store.table("offboardings").insert(row, "replace");
  // Tokens that were unlinked since the backup must not come back. A new store says nothing of them.
  if (latest.accounts && isSuccessor) store.table("accounts").remove({});
  for (const row of latest.accounts ?? []) store.table("accounts").insert(row, "replace");
  return closed;
}

function closeWaysIn(db: Database.Database, known: Standing[] | undefined): Omit<Restored, "replacedIn"> {
  // A code may have been used since, and a browser signed out.
  db.exec("DELETE FROM invites; DELETE FROM signIns; DELETE FROM adminSignIns");
  // A revoked connection that the backup lacks is added, or an outside issuer's token would make it anew.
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

/** A connection keeps only the tools that it has in both stores, and asks first where it does in either. */
function narrowRights(store: Store, { connections = [] }: Latest): void {
  const restored = store.table("connections");
  for (const now of connections) {
    const then = restored.find({ id: now.id });
    if (!then) continue;
    const tools = common(then.tools ?? "null", now.tools ?? "null");
    const acts = common(then.acts, now.acts ?? "[]");
    const asking = [then.asks, now.asks].map((list) => JSON.parse(list ?? "[]"));
    const asks = JSON.stringify(asking.includes("all") ? "all" : [...new Set(asking.flat())]);
    restored.update({ id: now.id }, { tools: tools === "null" ? null : tools, acts, asks });
  }
}

/** The tools that two JSON lists share. JSON that is not a list stands for all tools. */
function common(a: string, b: string): string {
  const [first, second]: Rights[keyof Rights][] = [JSON.parse(a), JSON.parse(b)];
  if (!Array.isArray(first)) return b;
  return Array.isArray(second) ? JSON.stringify(first.filter((name) => second.includes(name))) : a;
}

/** One install of a client can have been signed out while its connection goes on. */
function endSignedOutGrants(db: Database.Database, { connections, grants }: Latest): void {
  if (!connections || !grants) return;
  const remove = db.prepare(`
    DELETE FROM oauthTokens
    WHERE connectionId IN (SELECT value FROM json_each(?)) AND grantId NOT IN (SELECT value FROM json_each(?))`);
  remove.run([connections, grants].map((rows) => JSON.stringify(rows.map(({ id }) => id))));
}

/** Only its person may start a watch again that they have stopped. A stopped webhook's watch has its subscription's id. */
function carryOverStops(store: Store, { stops = [] }: Latest): void {
  for (const row of stops) store.table("watches").insert(row, "replace");
  store.db.exec(`
    UPDATE subscriptions SET endedAt = stoppedAt, endReason = 'unsubscribed' FROM watches
    WHERE watches.id = subscriptions.id AND stoppedAt IS NOT NULL AND endedAt IS NULL;
    DELETE FROM outbox WHERE subscriptionId IN (SELECT id FROM watches WHERE stoppedAt IS NOT NULL)`);
}

/** Whether the old store went on from the backup, and is not a new one that was made after a loss. */
function sharesHistory(store: Store, latest: Latest): boolean {
  const tables = ["connections", "epochs"] as const;
  return tables.some((table) => latest[table]?.some(({ id }) => store.table(table).find({ id })));
}

function readLatest(path: string) {
  return {
    connections: rowsIn<Standing>(path, "SELECT * FROM connections"),
    epochs: rowsIn<{ id: string }>(path, "SELECT id FROM epochs"),
    grants: rowsIn<{ id: string }>(path, "SELECT DISTINCT grantId AS id FROM oauthTokens"),
    stops: rowsIn<Selectable<Tables["watches"]>>(path, "SELECT * FROM watches WHERE stoppedAt IS NOT NULL"),
    accounts: rowsIn<Selectable<Tables["accounts"]>>(path, "SELECT * FROM accounts"),
    offboardings: rowsIn<Tables["offboardings"]>(path, "SELECT * FROM offboardings"),
  };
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
