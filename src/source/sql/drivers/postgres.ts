import type { DatabaseError, Pool, QueryArrayConfig } from "pg";
import { messageOf } from "../../../runtime/errors.ts";
import { tlsAttempts } from "../url/tls.ts";
import {
  CONNECT_TIMEOUT,
  type Driver,
  type HostStatement,
  type Purpose,
  type Result,
  STATEMENT_TIMEOUT,
} from "./driver.ts";
import { FallbackPool, Pools } from "./pools.ts";
import { openPostgresPool, type PostgresUrl } from "./postgres-pool.ts";
import { parseResult } from "./postgres-types.ts";

// Under a stricter level, a read that waited for ALTER TABLE to rewrite a table would find that table empty.
// Settings are local to the transaction, so that a pooler never hands them on to the host app. The lock
// timeout keeps us from queueing behind a migration for long.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL statement_timeout = ${STATEMENT_TIMEOUT};
  SET LOCAL lock_timeout = ${CONNECT_TIMEOUT}; SET LOCAL DateStyle = ISO; SET LOCAL bytea_output = hex`;

/** pg_hba.conf has no line for this way of connecting. */
const NOT_ADMITTED = "28000";

export class PostgresDriver implements Driver {
  readonly #pools: Pools<FallbackPool<Pool>>;
  readonly #begin: string;

  constructor(url: PostgresUrl) {
    const settings = Object.entries(url.settings).flatMap(([name, value]) =>
      value ? `set_config('${name}', E'${value.replace(/['\\]/g, "$&$&")}', true)` : [],
    );
    this.#begin = `${BEGIN}; SELECT ${settings.join(", ")}`;
    this.#pools = new Pools(async (max) => {
      const pools = await Promise.all(tlsAttempts(url.tls).map((tls) => openPostgresPool(url, tls, max)));
      return new FallbackPool(
        pools,
        (error) => (error as DatabaseError).code === NOT_ADMITTED || /SSL|TLS/.test(messageOf(error)),
      );
    });
  }

  run({ sql, parameters }: HostStatement, purpose: Purpose): Promise<Result> {
    // The extended protocol takes one statement only, whatever the text holds.
    const query = { text: sql, values: [...parameters], rowMode: "array", queryMode: "extended" };
    return this.#pools.use(purpose, async (pool, closed) => {
      const client = await pool.connect((way) => way.connect()).catch(withRemedy);
      closed.addEventListener("abort", () => void client.end());
      try {
        closed.throwIfAborted();
        const began = performance.now();
        await client.query(this.#begin);
        const { fields, rows } = await client.query(query as QueryArrayConfig).catch(withRemedy);
        const ms = performance.now() - began;
        return { ...(await parseResult(client, fields, rows)), ms };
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

  // Outside a transaction of ours, since it is asked all day and those would triple its cost.
  commitStamp(): Promise<string> {
    return this.#pools.use("access", async (pool, closed) => {
      const client = await pool.connect((way) => way.connect());
      closed.addEventListener("abort", () => void client.end());
      try {
        return (await client.query("SELECT pg_current_snapshot() AS stamp")).rows[0].stamp;
      } finally {
        client.release();
      }
    });
  }

  close(): Promise<void> {
    return this.#pools.close();
  }
}

function withRemedy(error: DatabaseError): never {
  if (error.routine === "check_enable_rls")
    error.message +=
      "; rows that it hides would read as removed, so run ALTER ROLE … BYPASSRLS for Wakeline's role";
  if (/client password must be/.test(error.message))
    error.message =
      "the server asks for a password, and the URL has none; write postgres://user:password@host/database";
  throw error;
}
