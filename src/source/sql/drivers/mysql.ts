import { connect, type Socket } from "node:net";
import type { FieldPacket, PoolConnection, QueryError, SslOptions } from "mysql2/promise";
import { SECOND } from "../../../runtime/clock.ts";
import type { MysqlUrl } from "../url/mysql.ts";
import type { TlsAttempt } from "../url/tls.ts";
import { parseColumn, parseExactJson } from "../values.ts";
import {
  CONNECT_TIMEOUT,
  type Column,
  type Driver,
  type HostStatement,
  type Purpose,
  type Result,
  STATEMENT_TIMEOUT,
} from "./driver.ts";
import { type Pool, ServerDriver } from "./server.ts";

// Column types, from the protocol.
const [FLOAT, TIMESTAMP, BIT, JSON_TYPE, FIRST_STRING_TYPE] = [4, 7, 16, 245, 249];
const NUMBER_TYPES = [0, 1, 2, 3, FLOAT, 5, 8, 9, 246];
/** A FLOAT is shown with the fewest of these digits that still tell it from its neighbours. */
const FLOAT_DIGITS = [6, 7, 8, 9];
const BINARY_CHARSET = 63;
const ENUM_OR_SET = 0x100 | 0x800;
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;
const DEFAULT_PORT = 3306;
/** How a server without TLS, one that insists on it, and one whose sign-in needs it, turn the other way down. */
const WRONG_WAY =
  /^(HANDSHAKE_(NO_SSL_SUPPORT|SSL_ERROR)|ER_SECURE_TRANSPORT_REQUIRED|PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED)$/;
/** How Node refuses the certificate that MySQL made: for its authority, for an address, and for a host name. */
const GENERATED_CERTIFICATE = /self.signed certificate in certificate chain|cert's list: $|_Auto_Generated_/;
const MIXED_COLLATIONS = [1267, 1270, 1271, 3988];
// MariaDB has the first, and MySQL the second from 8.0.30 on. The third serves before that.
const LOG_POSITION = `SHOW GLOBAL STATUS WHERE Variable_name IN
  ('Innodb_lsn_current', 'Innodb_redo_log_current_lsn', 'Innodb_log_write_requests')`;

export class MysqlDriver extends ServerDriver<MysqlUrl, PoolConnection> implements Driver {
  /** The zone that each session was last set to. */
  readonly #zones = new WeakMap<object, string>();

  run(statement: HostStatement, purpose: Purpose): Promise<Result> {
    const timeZone = statement.timeZone ?? this.url.timeZone ?? "UTC";
    return this.use(purpose, async (connection) => {
      try {
        const lastZone = this.#zones.get(connection.connection);
        if (lastZone === undefined) await prepareSession(connection);
        // TIMESTAMP columns come without a zone, in the session's. So that must be the one they are read in.
        if (lastZone !== timeZone)
          await connection.query(`SET time_zone = ${timeZone === "UTC" ? "'+00:00'" : "DEFAULT"}`);
        this.#zones.set(connection.connection, timeZone);
        const result = await execute(connection, statement);
        connection.release();
        return result;
      } catch (error) {
        // The connection is never used again, since its session may be half set up.
        this.hangUp(connection);
        throw error;
      }
    });
  }

  // On MySQL, a value is impossible only as text that the column's character set cannot hold.
  badValues(error: unknown, { parameters }: HostStatement): number[] {
    const { errno = 0, message } = error as QueryError;
    const isAboutValue = errno !== 1267 || /COERCIBLE|EXPLICIT/.test(message);
    if (!MIXED_COLLATIONS.includes(errno) || !isAboutValue) return [];
    return parameters.flatMap((value, place) => (/\P{ASCII}/u.test(String(value)) ? [place] : []));
  }

  async commitStamp(): Promise<string> {
    return (await this.run({ sql: LOG_POSITION, parameters: [] }, "access")).rows.join();
  }

  protected async openPool(tls: TlsAttempt | false, connectionLimit: number): Promise<Pool<PoolConnection>> {
    // In the built file, a CommonJS package that is loaded late has only its default export.
    const { default: mysql } = await import("mysql2/promise");
    const { endpoint, options } = this.url;
    const { host = "localhost", port = DEFAULT_PORT } = endpoint;
    const { socketPath, allowPublicKeyRetrieval } = options;
    const pool = mysql.createPool({
      ...endpoint,
      ...options,
      ssl: (tls || undefined) as SslOptions | undefined,
      // mysql2 tells Node no name for an IP address. Node then checks the certificate against `_host`, or "localhost".
      stream: socketPath
        ? undefined
        : () => Object.assign(connect({ host, port, noDelay: true, keepAlive: true }), { _host: host }),
      connectionLimit,
      connectTimeout: CONNECT_TIMEOUT,
      // The server's limit on prepared statements is shared with the host app.
      maxPreparedStatements: 64,
      // MySQL's default sign-in needs TLS or the server's key. On this machine nobody can swap that key in transit.
      allowPublicKeyRetrieval: allowPublicKeyRetrieval || LOOPBACK.test(host),
      flags: ["-LOCAL_FILES"],
      rowsAsArray: true,
      dateStrings: true,
      jsonStrings: true,
      supportBigNumbers: true,
    });
    return { connect: () => pool.getConnection().catch(withRemedy), end: () => pool.end() };
  }

  protected isWrongWay(error: unknown): boolean {
    return WRONG_WAY.test((error as QueryError).code);
  }

  // destroy() only half closes the socket, which then stays open until the server has finished the query.
  protected hangUp(connection: PoolConnection): void {
    connection.destroy();
    (connection.connection as unknown as { stream: Socket }).stream.destroy();
  }
}

async function prepareSession(connection: PoolConnection): Promise<void> {
  const [version] = await connection.query("SELECT VERSION()");
  const timeout = String(version).includes("MariaDB")
    ? `max_statement_time = ${STATEMENT_TIMEOUT / SECOND}`
    : `max_execution_time = ${STATEMENT_TIMEOUT}`;
  await connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY");
  await connection.query(
    `SET SESSION autocommit = 1, lock_wait_timeout = ${CONNECT_TIMEOUT / SECOND}, ${timeout}`,
  );
}

function withRemedy(error: QueryError): never {
  if (GENERATED_CERTIFICATE.test(error.message))
    error.message +=
      "; for the certificate that MySQL made itself, which names no host, copy ca.pem from its data folder " +
      "and end the URL with ?ssl-mode=VERIFY_CA&ssl-ca=ca.pem";
  throw error;
}

// execute() binds on the server. query() would write the values into the SQL.
async function execute(connection: PoolConnection, { sql, parameters }: HostStatement): Promise<Result> {
  const began = performance.now();
  const [result, fields = []] = await connection.execute(sql, parameters as string[]);
  const ms = performance.now() - began;
  const rows = Array.isArray(result) ? (result as unknown[][]) : [];
  const columns = fields.map(toColumn);
  for (const [index, { type, kind }] of columns.entries()) {
    if (kind === "json") parseColumn(rows, index, (value) => parseExactJson(String(value)));
    else if (type === BIT || type === FLOAT) parseColumn(rows, index, plainNumber);
  }
  return { columns, rows, ms };
}

// BIT arrives as bytes, and a FLOAT of 1.1 as 1.100000023841858.
function plainNumber(value: unknown): unknown {
  if (Buffer.isBuffer(value)) return BigInt(`0x0${value.toString("hex")}`);
  if (typeof value !== "number") return value;
  const spellings = FLOAT_DIGITS.map((digits) => Number(value.toPrecision(digits)));
  return spellings.find((spelling) => Math.fround(spelling) === value) ?? value;
}

function toColumn({ name, characterSet, columnType = 0, flags, extendedFormat }: FieldPacket): Column {
  const isString = columnType >= FIRST_STRING_TYPE;
  // MariaDB's JSON is text with a mark on it.
  const isJson = columnType === JSON_TYPE || extendedFormat === "json";
  return {
    name,
    type: columnType,
    kind: isJson ? "json" : NUMBER_TYPES.includes(columnType) ? "number" : undefined,
    isBinary: isString && characterSet === BINARY_CHARSET,
    isText: isString && characterSet !== BINARY_CHARSET,
    isFloat: columnType === FLOAT,
    isZoned: columnType === TIMESTAMP,
    isEnum: (Number(flags) & ENUM_OR_SET) !== 0,
  };
}
