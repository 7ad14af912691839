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

// Type ids, from pg_type.
const [BOOL, BYTEA, INT8, INT2, INT4, JSON_TEXT] = [16, 17, 20, 21, 23, 114] as const;
const [FLOAT4, FLOAT8, TIMESTAMPTZ, JSONB] = [700, 701, 1184, 3802] as const;
// text, char and varchar.
const TEXT_TYPES = [25, 1042, 1043];

// Everything else stays the text that the server sent, which is exact.
const PARSERS: Record<number, (text: string) => unknown> = {
  [BOOL]: (text) => text === "t",
  [BYTEA]: (text) => Buffer.from(text.slice(2), "hex"),
  [INT8]: BigInt,
  [INT2]: Number,
  [INT4]: Number,
  [JSON_TEXT]: JSON.parse,
  [FLOAT4]: Number,
  [FLOAT8]: Number,
  // Always six digits of fraction, so that times sort as text.
  [TIMESTAMPTZ]: (text) =>
    toIsoTime(text)?.replace(/\d+Z$/, (end) => `${end.slice(0, -1).padEnd(6, "0")}Z`) ?? text,
  [JSONB]: JSON.parse,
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

  run({ sql, parameters }: Statement, purpose: Purpose): Promise<Result> {
    // The extended protocol takes one statement only, whatever the text holds.
    const query = { text: sql, values: [...parameters], rowMode: "array", queryMode: "extended" };
    return this.#pools.use(purpose, async (pool, closed) => {
      const client = await pool.connect();
      closed.addEventListener("abort", () => void client.end());
      try {
        closed.throwIfAborted();
        await client.query(BEGIN);
        const { fields, rows } = await client.query(query as QueryArrayConfig);
        const columns = fields.map(({ name, dataTypeID }) => ({
          name,
          isBinary: dataTypeID === BYTEA,
          isText: TEXT_TYPES.includes(dataTypeID),
        }));
        return { columns, rows };
      } finally {
        // The answer need not wait for this. A connection that cannot roll back is dropped.
        client.query("ROLLBACK").then(() => client.release(), client.release);
      }
    });
  }

  // Class 22 is a data exception. Its context names a parameter only if it arose while binding that.
  badValues(error: unknown): number[] {
    const { code = "", where = "" } = error as DatabaseError;
    const number = /^[^\n]*?portal[^\n]*?\$(\d+)/i.exec(where)?.[1];
    return code.startsWith("22") && number ? [Number(number) - 1] : [];
  }

  async openTransactions(): Promise<string[]> {
    const { rows } = await this.run({ sql: OPEN_TRANSACTIONS, parameters: [] }, "sweep");
    return rows.map(String);
  }

  close(): Promise<void> {
    return this.#pools.close();
  }
}
