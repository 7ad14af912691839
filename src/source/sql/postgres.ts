import type { CustomTypesConfig, DatabaseError, Pool, QueryArrayConfig } from "pg";
import {
  CONNECT_TIMEOUT,
  type Driver,
  type Purpose,
  type Result,
  STATEMENT_TIMEOUT,
  type Statement,
} from "./driver.ts";
import { Pools } from "./pools.ts";
import { toIsoTime } from "./time.ts";

const BYTEA = 17;

// Everything else stays the text that the server sent, which is exact.
const PARSERS: Record<number, (text: string) => unknown> = {
  16: (text) => text === "t",
  [BYTEA]: (text) => Buffer.from(text.slice(2), "hex"),
  20: BigInt,
  21: Number,
  23: Number,
  114: JSON.parse,
  700: Number,
  701: Number,
  1184: (text) => toIsoTime(text) ?? text,
  3802: JSON.parse,
};
const types = { getTypeParser: (oid: number) => PARSERS[oid] ?? String } as CustomTypesConfig;

// Settings are local to the transaction, so that a pooler never hands them on to the host app. The lock
// timeout keeps us from queueing behind a migration for long.
const BEGIN = `BEGIN READ ONLY; SET LOCAL statement_timeout = ${STATEMENT_TIMEOUT};
  SET LOCAL lock_timeout = ${CONNECT_TIMEOUT}; SET LOCAL DateStyle = ISO; SET LOCAL bytea_output = hex`;

// A snapshot lists only writers older than the last commit. A transaction that has drawn an id or a time and
// written nothing yet shows in pg_locks, which every role may read.
const OPEN_TRANSACTIONS = `
  SELECT pg_snapshot_xip(pg_current_snapshot())::text
  UNION ALL SELECT transaction::text || '/prepared' FROM pg_prepared_xacts
  UNION ALL SELECT l.pid || '/' || l.virtualxid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
  WHERE l.locktype = 'virtualxid' AND l.granted AND l.pid <> pg_backend_pid()
    AND a.datname = current_database() AND a.usesysid IS NOT NULL`;

export class PostgresDriver implements Driver {
  readonly #pools: Pools<Pool>;

  constructor(url: string) {
    this.#pools = new Pools(async (max) => {
      const { default: pg } = await import("pg");
      const pool = new pg.Pool({
        connectionString: url,
        fallback_application_name: "wakeline",
        max,
        types,
        keepAlive: true,
        connectionTimeoutMillis: CONNECT_TIMEOUT,
        query_timeout: STATEMENT_TIMEOUT + CONNECT_TIMEOUT,
      });
      // A broken connection is dropped by the pool, and reported by the query that was using it.
      pool.on("error", () => {});
      pool.on("connect", (client) => client.on("error", () => {}));
      return pool;
    });
  }

  async run({ sql, parameters }: Statement, purpose: Purpose): Promise<Result> {
    const client = await (await this.#pools.for(purpose)).connect();
    const query = { text: sql, values: [...parameters], rowMode: "array", queryMode: "extended" };
    let isBroken = true;
    try {
      return await this.#pools.busy(
        () => void client.end(),
        async () => {
          await client.query(BEGIN);
          try {
            const { fields, rows } = await client.query(query as QueryArrayConfig);
            const columns = fields.map(({ name, dataTypeID }) => ({ name, isBinary: dataTypeID === BYTEA }));
            return { columns, rows };
          } finally {
            isBroken = await client.query("ROLLBACK").then(
              () => false,
              () => true,
            );
          }
        },
      );
    } finally {
      client.release(isBroken);
    }
  }

  // Class 22 is a data exception. Its context names a parameter only if it arose while binding that.
  isBadValue(error: unknown): boolean {
    const { code = "", where = "" } = error as DatabaseError;
    return code.startsWith("22") && /^[^\n]*portal[^\n]*\$\d+/i.test(where);
  }

  async openTransactions(): Promise<string[]> {
    const { rows } = await this.run({ sql: OPEN_TRANSACTIONS, parameters: [] }, "sweep");
    return rows.map(String);
  }

  close(): Promise<void> {
    return this.#pools.close();
  }
}
