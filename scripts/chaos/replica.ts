import Database from "better-sqlite3";
import { now, type Timeline } from "./history.ts";

/** A read replica of the host's database. It repeats each write, in order, once that is as old as the lag. */
export class Replica {
  readonly #db: Database.Database;
  readonly #behind: { sql: string; values: unknown[]; at: number }[] = [];

  constructor(
    schema: string,
    private readonly lagMs: Timeline<number>,
  ) {
    this.#db = new Database(":memory:").exec(schema);
  }

  repeat(sql: string, values: unknown[]): void {
    this.#behind.push({ sql, values, at: now() });
  }

  get<Row>(sql: string, ...values: unknown[]): Row | undefined {
    const horizon = now() - this.lagMs.current;
    for (const write of this.#behind.splice(0, this.#behind.findLastIndex(({ at }) => at <= horizon) + 1))
      this.#db.prepare(write.sql).run(...write.values);
    return this.#db.prepare(sql).get(...values) as Row | undefined;
  }
}
