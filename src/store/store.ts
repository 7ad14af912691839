import Database from "better-sqlite3";
import { messageOf } from "../runtime/errors.ts";
import { type Logger, silentLogger } from "../runtime/logger.ts";
import type { Tables } from "./schema.ts";
import { type Build, prepare, type Statement } from "./statement.ts";
import { Table } from "./table.ts";

interface QueuedWrite {
  work: () => unknown;
  resolve: (result: unknown) => void;
  reject: (error: unknown) => void;
}

/** Our SQLite file. Transactions are synchronous, so no caller ever sees another's half-done work. */
export class Store {
  #queue: QueuedWrite[] = [];
  #afterCommit: (() => void)[] = [];
  #suspendedLockWaitMs: number | undefined;
  readonly #tables = new Map<string, unknown>();
  readonly #atomically: Database.Transaction<(work: () => unknown) => unknown>;

  constructor(
    readonly db: Database.Database,
    private readonly logger: Logger = silentLogger,
  ) {
    this.#atomically = db.transaction((work) => work());
  }

  table<Name extends keyof Tables>(name: Name): Table<Tables[Name]> {
    if (!this.#tables.has(name)) this.#tables.set(name, new Table(this.db, name));
    return this.#tables.get(name) as Table<Tables[Name]>;
  }

  /** Compiles a statement once: `prepare((db, p: Params<{ id: string }>) => db.selectFrom(…).where("id", "=", p.id))`. */
  prepare<Values = void, Result = unknown>(build: Build<Values, Result>): Statement<Values, Result> {
    return prepare(this.db, build);
  }

  /** Runs `work` atomically. It is on disk when this returns, unless it is inside another transaction. */
  transaction<Result>(work: () => Result): Result {
    const outermost = !this.db.inTransaction;
    const earlier = this.#afterCommit.length;
    let result: Result;
    try {
      result = this.#atomically.immediate(work) as Result;
    } catch (error) {
      this.#afterCommit.length = earlier;
      if (isBusy(error)) this.#stopWaitingForLock();
      throw error;
    }
    if (outermost) this.#waitForLockAgain();
    if (outermost) this.#runEffects();
    return result;
  }

  /** Runs many small reads under one lock. Taking it for each would cost more than the reads. */
  read<Result>(work: () => Result): Result {
    return this.#atomically.deferred(work) as Result;
  }

  /** Like `transaction`, but shares one disk flush with all other work queued in this turn of the event loop. */
  commit<Result>(work: () => Result): Promise<Result> {
    return new Promise((resolve, reject) => {
      const queued = this.#queue.push({ work, resolve: resolve as QueuedWrite["resolve"], reject });
      if (queued === 1) setImmediate(() => this.#flush());
    });
  }

  /** Inside a transaction: runs `effect` once it is on disk, and never if it is rolled back. */
  afterCommit(effect: () => void): void {
    this.#afterCommit.push(effect);
  }

  /** Changes whenever another process, such as `wakeline keys revoke`, commits. */
  dataVersion(): number {
    return this.db.pragma("data_version", { simple: true }) as number;
  }

  close(): void {
    this.#flush();
    this.db.close();
  }

  // The work is on disk, so an effect that throws must neither skip the others nor make it look undone.
  #runEffects(): void {
    for (const effect of this.#afterCommit.splice(0)) {
      try {
        effect();
      } catch (error) {
        this.logger.error({ error: messageOf(error) }, "a step after a commit failed");
      }
    }
  }

  // Each wait blocks the thread, so while the lock stays taken, one after another would stall every request.
  #stopWaitingForLock(): void {
    this.#suspendedLockWaitMs ??= this.db.pragma("busy_timeout", { simple: true }) as number;
    this.db.pragma("busy_timeout = 0");
  }

  #waitForLockAgain(): void {
    if (this.#suspendedLockWaitMs === undefined) return;
    this.db.pragma(`busy_timeout = ${this.#suspendedLockWaitMs}`);
    this.#suspendedLockWaitMs = undefined;
  }

  #flush(): void {
    const writes = this.#queue.splice(0);
    if (writes.length === 0) return;
    try {
      const settlers = this.transaction(() => writes.map((write) => this.#attempt(write)));
      for (const settle of settlers) settle();
    } catch (error) {
      for (const write of writes) write.reject(error);
    }
  }

  #attempt({ work, resolve, reject }: QueuedWrite): () => void {
    try {
      const result = this.transaction(work);
      return () => resolve(result);
    } catch (error) {
      // A full disk makes SQLite roll back the whole group, not only this savepoint.
      if (!this.db.inTransaction) throw error;
      return () => reject(error);
    }
  }
}

export function isBusy(error: unknown): boolean {
  return error instanceof Database.SqliteError && error.code === "SQLITE_BUSY";
}
