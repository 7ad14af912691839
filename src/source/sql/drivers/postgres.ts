import type { ClientConfig, CustomTypesConfig, DatabaseError, PoolClient, QueryArrayConfig } from "pg";
import { messageOf } from "../../../runtime/errors.ts";
import type { PostgresUrl } from "../url/postgres.ts";
import type { TlsAttempt } from "../url/tls.ts";
import {
  CONNECT_TIMEOUT,
  type Driver,
  type HostStatement,
  type Purpose,
  type Result,
  STATEMENT_TIMEOUT,
} from "./driver.ts";
import { spellMoney } from "./postgres-money.ts";
import { parseResult } from "./postgres-types.ts";
import { type Pool, ServerDriver } from "./server.ts";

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

/** Values arrive as the server's text. */
const AS_TEXT = { getTypeParser: () => String } as CustomTypesConfig;
const UNBOUND = "the URL has channel_binding=require, and the server does not sign in that way";

export class PostgresDriver extends ServerDriver<PostgresUrl, PoolClient> implements Driver {
  readonly #begin = `${BEGIN}; SELECT ${setConfigs(this.url.settings).join(", ")}`;
  #stampQuery = SNAPSHOT_AND_REPLAY;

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
    return this.use(purpose, read).catch(withRemedy);
  }

  // Class 22 is a data exception. Its context names a parameter only if it arose while binding that.
  badValues(error: unknown): number[] {
    const { code = "", where = "" } = error as DatabaseError;
    const number = /^[^\n]*?portal[^\n]*?\$(\d+)/i.exec(where)?.[1];
    return code.startsWith("22") && number ? [Number(number) - 1] : [];
  }

  // Outside a transaction of ours, since it is asked all day, and BEGIN and ROLLBACK would triple its cost.
  commitStamp(): Promise<string> {
    return this.use("access", async (client) => {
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

  protected async openPool(tls: TlsAttempt | false, max: number): Promise<Pool<PoolClient>> {
    const { default: pg } = await import("pg");
    const { url } = this;

    class Client extends pg.Client {
      constructor(config?: ClientConfig) {
        super(config);
        // A broken connection is dropped by the pool, and reported by the query that was using it.
        this.on("error", () => {});
        // pg leaves the socket open when it gives up on signing in, which keeps the process alive.
        this.connection.on("error", () => this.connection.stream.destroy());
        if (url.channelBinding === "require") requireChannelBinding(this.connection);
      }
    }

    const pool = new pg.Pool({
      ...url.endpoint,
      ...url.startup,
      ssl: tls && (tls.verifyIdentity ? tls : { ...tls, checkServerIdentity: () => undefined }),
      enableChannelBinding: url.channelBinding !== "disable",
      fallback_application_name: "wakeline",
      Client,
      max,
      types: AS_TEXT,
      keepAlive: true,
      connectionTimeoutMillis: CONNECT_TIMEOUT,
      query_timeout: STATEMENT_TIMEOUT + CONNECT_TIMEOUT,
    });
    return pool.on("error", () => {});
  }

  protected isWrongWay(error: unknown): boolean {
    return (error as DatabaseError).code === NOT_ADMITTED || /SSL|TLS/.test(messageOf(error));
  }

  protected hangUp(client: PoolClient): void {
    void client.end();
  }
}

function setConfigs(settings: PostgresUrl["settings"]): string[] {
  return Object.entries(settings).flatMap(([name, value]) =>
    value ? `set_config('${name}', E'${value.replace(/['\\]/g, "$&$&")}', true)` : [],
  );
}

// pg binds the channel if it can, and otherwise signs in without. These listeners run before its own.
function requireChannelBinding(connection: NodeJS.EventEmitter): void {
  const refuse = (): boolean => connection.emit("error", new Error(UNBOUND));
  connection.on("authenticationCleartextPassword", refuse);
  connection.on("authenticationMD5Password", refuse);
  connection.on(
    "authenticationSASL",
    ({ mechanisms }) => mechanisms.includes("SCRAM-SHA-256-PLUS") || refuse(),
  );
  connection.on("authenticationOk", refuse);
  connection.on("authenticationSASLFinal", () => connection.off("authenticationOk", refuse));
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
