import { statSync } from "node:fs";
import Database from "better-sqlite3";
import type { HostStatement, Result } from "../drivers/driver.ts";
import { FINGERPRINTS, sumFingerprints } from "./fingerprints.ts";
import { QuotedViews, quotedStringIn } from "./quoted-views.ts";

// While we hold a WAL file open, a host that stops cannot fold its WAL into the file, and a copy that is
// restored over it would be read with that stale WAL. So the file is open only while it is being read.
const IDLE_MS = 100;
// A file that was replaced is noticed within this time, however busy we are.
const LONGEST_OPEN_MS = 1000;
// A comparison reads each page once, and the default would keep 16 MiB of them on every thread.
const CACHE_KIB = 2048;

export interface ConnectionOptions {
  path: string;
  nativeBinding: string | undefined;
  lockWaitMs: number;
}

type Statement = Database.Statement<unknown[], unknown[]>;

interface Opened {
  db: Database.Database;
  inode: number | undefined;
  statements: Map<string, Statement>;
  timer: NodeJS.Timeout;
}

/** One thread's read-only connection to the host's file. Every read runs to its end before it returns. */
export class SqliteConnection {
  #opened: Opened | undefined;
  #wasUsed = false;
  readonly #quotedViews = new QuotedViews();

  constructor(private readonly options: ConnectionOptions) {}

  get isOpen(): boolean {
    return this.#opened !== undefined;
  }

  read({ sql, parameters }: HostStatement): Result {
    this.#wasUsed = true;
    const began = performance.now();
    try {
      const { db, statements } = this.#opened ?? this.#open();
      const statement = statements.get(sql) ?? this.#prepare(db, sql);
      statements.set(sql, statement);
      const rows = statement.all(parameters.map(bindable));
      // SQLite prepares a statement again after a schema change, and `SELECT *` may then mean other columns.
      return { columns: columnsOf(statement), rows, ms: performance.now() - began };
    } catch (error) {
      if (!isHostLocked(error)) this.close();
      throw error;
    }
  }

  /** Changes when another connection commits. Asking does not count as a use that keeps the file open. */
  dataVersion(): unknown {
    return this.#opened?.db.pragma("data_version", { simple: true });
  }

  closeIfReplaced(): void {
    if (this.#opened && this.#opened.inode !== this.#inode()) this.close();
  }

  close(): void {
    clearInterval(this.#opened?.timer);
    this.#opened?.db.close();
    this.#opened = undefined;
  }

  #prepare(db: Database.Database, sql: string): Statement {
    try {
      return prepare(db, sql);
    } catch (error) {
      if (quotedStringIn(error) === undefined) throw error;
      this.#quotedViews.cover(db);
      return prepare(db, sql);
    }
  }

  #open(): Opened {
    const { path, nativeBinding, lockWaitMs } = this.options;
    const inode = this.#inode();
    const db = new Database(path, {
      readonly: true,
      fileMustExist: true,
      timeout: lockWaitMs,
      nativeBinding,
    });
    db.function(FINGERPRINTS, { deterministic: true, directOnly: true }, sumFingerprints);
    let openMs = 0;
    const timer = setInterval(() => {
      openMs += IDLE_MS;
      if (!this.#wasUsed || openMs >= LONGEST_OPEN_MS) this.close();
      this.#wasUsed = false;
    }, IDLE_MS).unref();
    this.#opened = { db, inode, statements: new Map(), timer };
    db.pragma(`cache_size = -${CACHE_KIB}`);
    return this.#opened;
  }

  #inode(): number | undefined {
    return statSync(this.options.path, { throwIfNoEntry: false })?.ino;
  }
}

export function isHostLocked(error: unknown): boolean {
  return error instanceof Database.SqliteError && error.code.startsWith("SQLITE_BUSY");
}

function prepare(db: Database.Database, sql: string): Statement {
  const statement = db.prepare<unknown[], unknown[]>(sql);
  if (!statement.reader || !statement.readonly) throw new Error("only a query that reads rows can be run");
  return statement.raw().safeIntegers();
}

function columnsOf(statement: Statement): Result["columns"] {
  return statement.columns().map(({ name, type, table, column }) => ({
    name,
    isText: !/INT/i.test(type ?? ""),
    origin: table && column ? { table, column } : undefined,
  }));
}

// better-sqlite3 binds every number as a float, which a text column would compare as "7.0".
function bindable(value: unknown): unknown {
  return typeof value === "boolean" || Number.isSafeInteger(value) ? BigInt(value as number) : value;
}
