import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import type { Logger } from "../../../runtime/logger.ts";
import { addonPath } from "../../../store/addon.ts";
import type { Driver, HostStatement, Purpose, Result } from "../drivers/driver.ts";
import { isHostLocked, SqliteConnection } from "./connection.ts";
import { HostFile } from "./file.ts";
import { LOCK_WAIT_MS, Workers } from "./workers.ts";

const LOCK_RETRY_MS = 2;
const WATCH_MS = 20;
const LOOK_AGAIN_MS = [200, 2000];
/** A lookup that takes longer is kept off the main thread. */
const QUICK_MS = 10;
const DATA_VERSION = { sql: "PRAGMA data_version", parameters: [] };

/** Reads a host's SQLite file: quick lookups on this thread, and everything else on a worker. */
export class SqliteDriver implements Driver {
  readonly #file: HostFile;
  readonly #workers: Workers;
  /** How many times in a row each lookup has been slow. One slow run may only be a busy machine. */
  readonly #slowRuns = new LRUCache<string, number>({ max: 500 });
  #local: SqliteConnection | undefined;
  #isClosed = false;
  #hasWarned = false;

  constructor(
    path: string,
    private readonly logger: Logger,
  ) {
    this.#file = new HostFile(path);
    this.#workers = new Workers(this.#file);
  }

  async run(statement: HostStatement, purpose: Purpose): Promise<Result> {
    // An access check starts on this thread. A lookup in an event's query moves here once it has been quick.
    const slowRuns = this.#slowRuns.get(statement.sql) ?? (purpose === "access" ? 0 : 2);
    if (slowRuns < 2) return this.#runHere(statement, slowRuns);
    this.#file.check();
    const result = await this.#workers.run(statement, purpose);
    const { ms } = result;
    if (purpose === "access" || purpose === "locate") this.#noteTime(statement, slowRuns, ms);
    if (purpose === "access" && ms > QUICK_MS && !this.#hasWarned) {
      this.#hasWarned = true;
      this.logger.warn(
        { ms: Math.round(ms), sql: statement.sql },
        "an access query is slow; it needs an index",
      );
    }
    return result;
  }

  blocksCommits(): boolean {
    return !this.#file.hasWal;
  }

  /**
   * The file's times show that the host is writing, without our holding it open. A commit becomes visible a
   * little after its last write, so `PRAGMA data_version` is then watched until the connection closes. In case
   * the host's disk flush outlasts that, `wake` is called twice more once the file has gone quiet.
   */
  onChange(wake: () => void): () => void {
    let stamp = this.#file.stamp();
    let version: unknown;
    let quietMs = Number.POSITIVE_INFINITY;
    const watch = setInterval(() => {
      if (this.#isClosed) return clearInterval(watch);
      const before = { stamp, version };
      stamp = this.#file.stamp();
      try {
        if (stamp !== before.stamp) this.#connection().read(DATA_VERSION);
        version = this.#local?.dataVersion();
      } catch {
        // Locked or unreadable. The sweep waits for the one and reports the other.
        version = undefined;
      }
      const hasCommitted =
        version !== undefined && before.version !== undefined && version !== before.version;
      quietMs = stamp === before.stamp ? quietMs + WATCH_MS : 0;
      if (quietMs === 0 || hasCommitted || LOOK_AGAIN_MS.includes(quietMs)) wake();
    }, WATCH_MS).unref();
    return () => clearInterval(watch);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#local?.close();
    await this.#workers.close();
    this.#file.close();
  }

  // SQLite's own wait for a lock would block the thread.
  async #runHere(statement: HostStatement, slowRuns: number): Promise<Result> {
    for (const deadline = performance.now() + LOCK_WAIT_MS; ; await sleep(LOCK_RETRY_MS)) {
      try {
        const result = this.#connection().read(statement);
        this.#noteTime(statement, slowRuns, result.ms);
        return result;
      } catch (error) {
        if (!isHostLocked(error) || performance.now() > deadline) throw error;
      }
    }
  }

  #noteTime({ sql }: HostStatement, slowRuns: number, ms: number): void {
    if (ms > QUICK_MS) this.#slowRuns.set(sql, slowRuns + 1);
    else if (slowRuns > 0) this.#slowRuns.set(sql, 0);
  }

  #connection(): SqliteConnection {
    if (this.#isClosed) throw new Error("the source is closed");
    this.#local ??= new SqliteConnection({
      path: this.#file.path,
      nativeBinding: addonPath(),
      lockWaitMs: 0,
    });
    if (!this.#local.isOpen) this.#file.check();
    return this.#local;
  }
}
