// Operators paste the URL that their app uses, and that was written for libpq, Prisma, Doctrine, Rails or a
// MySQL client. It is read here and nowhere else: the drivers get settings, never the URL. A parameter is either
// honoured with the meaning that its own client gives it, or known to be harmless, or refused by name. So
// `?schema=shop&connection_limit=1&service=x` sets the search path, passes over the limit, and refuses `service`.
import { unescape as decode } from "node:querystring";
import { type MysqlUrl, readMysqlUrl } from "./mysql.ts";
import { UrlParameters } from "./parameters.ts";
import { type PostgresUrl, readPostgresUrl } from "./postgres.ts";

export const URL_SCHEMES = {
  postgres: /^(postgres(ql)?|postgis|pgsql)(\+\w+)?:\/\//,
  mysql: /^(mysql2?|mariadb|trilogy)(\+\w+)?:\/\//,
};

// Not `new URL`, which refuses libpq's postgres://user@/app?host=/run/postgresql.
const PARTS =
  /^(?:(?<user>[^:/?#]*)(?::(?<password>[^/?#]*))?@)?(?:\[(?<ipv6>[^\]]+)\]|(?<host>[^:/?#@,]*))(?::(?<port>\d*))?(?:\/(?<database>[^?#]*))?(?:\?(?<query>[^#]*))?$/;
const ENCODE = "in a user name or password, write # as %23, / as %2F, ? as %3F and @ as %40";

/** Pool sizes, timeouts, caches and labels, of which Wakeline has its own. It always reads text as UTF-8. */
const HARMLESS = `
  connection_limit connect_timeout pool_timeout socket_timeout statement_cache_size max_connection_lifetime
  max_idle_connection_lifetime serverVersion charset persistent pool max_connections timeout checkout_timeout
  idle_timeout reaping_frequency reconnect encoding collation prepared_statements advisory_locks pool_size
  conn_max_age conn_health_checks`;

export interface ServerAddress {
  type: "postgres" | "mysql";
  url: string;
  timeZone?: string;
}

/** Throws an Error that says what to change. */
export function readUrl({ type, url, timeZone }: ServerAddress): PostgresUrl | MysqlUrl {
  const shape = `write it as ${type}://user:password@host:port/database`;
  if (!URL_SCHEMES[type].test(url)) throw new Error(`write it as ${type}://user:password@host/database`);
  const rest = url.trim().replace(URL_SCHEMES[type], "");
  const parts = PARTS.exec(rest)?.groups;
  if (!parts || (parts.user === undefined && parts.database?.includes("@")))
    throw new Error(`${shape}, with one host; ${ENCODE}`);

  const parameters = new UrlParameters(parts.query ?? "");
  const part = (written: string | undefined, ...names: string[]): string | undefined =>
    parameters.take(...names) ?? (written ? decode(written) : undefined);
  const port = part(parts.port, "port");
  if (port && !(/^\d+$/.test(port) && Number(port) < 2 ** 16)) throw new Error(`${shape}, with a valid port`);
  const endpoint = {
    host: part(parts.ipv6 ?? parts.host, "host"),
    port: port ? Number(port) : undefined,
    user: part(parts.user, "user", "username"),
    password: part(parts.password, "password"),
    database: part(parts.database, "dbname", "database"),
  };
  parameters.ignore(HARMLESS);
  const read =
    type === "postgres"
      ? readPostgresUrl(endpoint, parameters)
      : readMysqlUrl(endpoint, parameters, timeZone);

  const unknown = parameters.leftOver;
  if (unknown.length === 0) return read;
  // What follows a bare ? in a password looks like parameters, and must not be repeated.
  if (parts.query?.includes("@"))
    throw new Error(`it has a parameter that Wakeline does not know; ${ENCODE}`);
  throw new Error(`Wakeline cannot honour ${unknown.join(" or ")}; use a URL without that`);
}
