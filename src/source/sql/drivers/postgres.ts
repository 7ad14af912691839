import type { DatabaseError, PoolClient, QueryArrayConfig } from "pg";
import { messageOf } from "../../../runtime/errors.ts";
import type { PostgresUrl } from "../url/postgres.ts";
import {
  CONNECT_TIMEOUT,
  type Driver,
  type HostStatement,
  type Purpose,
  type Result,
  STATEMENT_TIMEOUT,
} from "./driver.ts";
import { Pools } from "./pools.ts";
import { spellMoney } from "./postgres-money.ts";
import { openPostgresPool } from "./postgres-pool.ts";
import { parseResult } from "./postgres-types.ts";

// Under a stricter level, a read that waited for ALTER TABLE to rewrite a table would find that table empty.
// Settings are local to the transaction, so that a pooler never hands them on to the host app. The lock
// timeout keeps us from queueing behind a migration for long.
const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL statement_timeout = ${STATEMENT_TIMEOUT};
  SET LOCAL lock_timeout = ${CONNECT_TIMEOUT}; SET LOCAL DateStyle = ISO; SET LOCAL bytea_output = hex`;

/** pg_hba.conf has no line for this way of connecting. */
const NOT_ADMITTED = "28000";
/** The server does not offer a function, or not to this role. */
const NOT_OFFERED = ["0A000", "42501"];

const SNAPSHOT = "SELECT pg_current_snapshot() AS stamp";
// A replica's snapshot lists no open transactions, so it stays the same when one between its ends commits.
const SNAPSHOT_AND_REPLAY = `SELECT concat(pg_current_snapshot(),
  CASE WHEN pg_is_in_recovery() THEN pg_last_xact_replay_timestamp() END) AS stamp`;

export class PostgresDriver implements Driver {
  readonly #pools: Pools<PoolClient>;
  readonly #begin: string;
  #stampQuery = SNAPSHOT_AND_REPLAY;

  constructor(url: PostgresUrl) {
    const settings = Object.entries(url.settings).flatMap(([name, value]) =>
      value ? `set_config('${name}', E'${value.replace(/['\\]/g, "$&$&")}', true)` : [],
    );
    this.#begin = `${BEGIN}; SELECT ${settings.join(", ")}`;
    this.#pools = new Pools({
      tls: url.tls,
      open: (tls, connections) => openPostgresPool(url, tls, connections),
      isWrongWay: (error) =>
        (error as DatabaseError).code === NOT_ADMITTED || /SSL|TLS/.test(messageOf(error)),
      hangUp: (client) => void client.end(),
    });
  }

  run({ sql, parameters }: HostStatement, purpose: Purpose): Promise<Result> {
    const read = async (client: PoolClient): Promise<Result> => {
      try {
        const began = performance.now();
        await client.query(this.#begin);
        const values = await spellMoney(client, sql, parameters);
        // The extended protocol takes one statement only, whatever the text holds.
        const query = { text: sql, values, rowMode: "array", queryMode: "extended" } as QueryArrayConfig;
        const { fields, rows } = await client.query(query);
        const ms = performance.now() - began;
        return { ...(await parseResult(client, fields, rows)), ms };
      } finally {
        // The answer need not wait for this. A connection that cannot roll back is dropped.
        client.query("ROLLBACK").then(() => client.release(), client.release);
      }
    };
    return this.#pools.use(purpose, read).catch(withRemedy);
  }

  // Class 22 is a data exception. Its context names a parameter only if it arose while binding that.
  badValues(error: unknown): number[] {
    const { code = "", where = "" } = error as DatabaseError;
    const number = /^[^\n]*?portal[^\n]*?\$(\d+)/i.exec(where)?.[1];
    return code.startsWith("22") && number ? [Number(number) - 1] : [];
  }

  // Outside a transaction of ours, since it is asked all day, and BEGIN and ROLLBACK would triple its cost.
  commitStamp(): Promise<string> {
    return this.#pools.use("access", async (client) => {
      try {
        return (await client.query(this.#stampQuery)).rows[0].stamp;
      } catch (error) {
        // Aurora refuses some of the functions about replay.
        if (!NOT_OFFERED.includes((error as DatabaseError).code ?? "")) throw error;
        this.#stampQuery = SNAPSHOT;
        return (await client.query(SNAPSHOT)).rows[0].stamp;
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
