import {
  createQueryId,
  MysqlQueryCompiler,
  PostgresQueryCompiler,
  type QueryCompiler,
  type RawBuilder,
  SqliteQueryCompiler,
  sql,
} from "kysely";
import { type Clock, type MonotonicClock, monotonic, systemClock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { type Logger, silentLogger } from "../../runtime/logger.ts";
import type { Row } from "../contract.ts";
import { isUnreachable, markUnreachable } from "../unreachable.ts";
import type { Driver, HostStatement, Purpose, Result } from "./drivers/driver.ts";
import { MysqlDriver } from "./drivers/mysql.ts";
import { PostgresDriver } from "./drivers/postgres.ts";
import type { Dialect, ParsedSql } from "./parse.ts";
import { runWithSettings, Setting } from "./settings.ts";
import { parserWith, type SharedConfig } from "./shared.ts";
import { SqliteDriver } from "./sqlite/driver.ts";
import { readUrl, type ServerAddress } from "./url/read.ts";
import { toRows } from "./values.ts";

export type HostAddress = ({ type: "sqlite"; path: string; timeZone?: string } | ServerAddress) &
  SharedConfig;

export type Fragment = RawBuilder<unknown>;
export type Values = Record<string, unknown>;
export type Runner = (query: Fragment) => Promise<Result>;

/** A bound value that cannot be of its column's type, such as "abc" for an integer id. No row has it. */
export class BadValue extends Error {
  override name = "BadValue";
}

const COMPILERS = {
  sqlite: SqliteQueryCompiler,
  postgres: PostgresQueryCompiler,
  mysql: MysqlQueryCompiler,
};

/** The host's database, read-only. It is opened when first asked. Its errors never carry the password. */
export function openHost(
  address: HostAddress,
  logger: Logger = silentLogger,
  clock: Clock = systemClock,
): Host {
  return new Host(address, logger, monotonic(clock));
}

export class Host {
  readonly dialect: Dialect;
  readonly timeZone: string | undefined;
  readonly driver: Driver;
  /** A query with the views and the parameters that it takes from the source. */
  readonly parse: (text: string) => ParsedSql;
  readonly #compiler: QueryCompiler;
  readonly #secrets: string[] = [];
  #isClosed = false;

  constructor(
    readonly address: HostAddress,
    readonly logger: Logger,
    readonly clock: MonotonicClock,
  ) {
    this.dialect = address.type;
    this.timeZone = address.timeZone;
    this.parse = parserWith(address.type, address);
    this.#compiler = new COMPILERS[address.type]();
    if (address.type === "sqlite") {
      this.driver = new SqliteDriver(address.path, logger);
      return;
    }
    const url = readUrl(address);
    this.#secrets = [url.endpoint.password, url.tls.options.passphrase].flatMap((secret) => secret || []);
    this.driver = url.type === "postgres" ? new PostgresDriver(url) : new MysqlDriver(url);
  }

  /** Runs SQL with `:name` parameters. A value that no row could have gives no rows. */
  async query(text: string, values: Values = {}): Promise<Row[]> {
    return this.runner("tool")(this.bind(this.parse(text), values)).then(toRows, orIfBadValue([]));
  }

  /** The names of the columns that a query returns, without reading its rows. */
  async columns(text: string, values: Values = {}): Promise<string[]> {
    const query = this.bind(this.parse(text), values);
    const { columns } = await this.runner("tool")(sql`SELECT * FROM (${query}) AS q LIMIT 0`);
    return columns.map(({ name }) => name);
  }

  /** A parsed query with its parameters bound, to stand by itself or inside another. */
  bind(query: ParsedSql, values: Values): Fragment {
    const pieces = query.parts.map((part) => {
      if (typeof part === "string") return sql.raw(part);
      if (!part.setting && !Object.hasOwn(values, part.name))
        throw new Error(`the query's :${part.name} has no value`);
      const value = sql`${part.setting ?? values[part.name]}`;
      return part.isNullTest && this.dialect === "postgres" ? sql`${value}::text` : value;
    });
    return sql.join(pieces, sql``);
  }

  compile(fragment: Fragment): HostStatement {
    return this.#compiler.compileQuery(fragment.toOperationNode(), createQueryId());
  }

  runner(purpose: Purpose, timeZone?: string): Runner {
    return (query) => this.run({ ...this.compile(query), timeZone }, purpose);
  }

  /** Hands a statement to the driver, with the present value of each setting in it. */
  run(statement: HostStatement, purpose: Purpose): Promise<Result> {
    return runWithSettings(statement.parameters, this, async (parameters) => {
      if (this.#isClosed) throw new Error("the source is closed");
      const filled = { sql: statement.sql, parameters, timeZone: statement.timeZone };
      try {
        return await this.driver.run(filled, purpose);
      } catch (error) {
        // A new Error with no cause, because a driver's own can hold the URL and the SQL.
        const message = this.#secrets.reduce((text, one) => text.replaceAll(one, "***"), messageOf(error));
        const blamed = this.driver.badValues?.(error, filled).map((at) => statement.parameters[at]) ?? [];
        // A setting of the wrong type is a mistake in the config, and must not read as "no such row".
        if (blamed.length > 0 && !blamed.some((value) => value instanceof Setting))
          throw new BadValue(message);
        const failure = Object.assign(new Error(message), { code: (error as { code?: string }).code });
        throw isUnreachable(error) ? markUnreachable(failure) : failure;
      }
    });
  }

  /** Undefined if the server does not say. A failure is left for the sweep to report. */
  async commitStamp(): Promise<string | undefined> {
    return this.#isClosed ? undefined : this.driver.commitStamp?.().catch(() => undefined);
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    await this.driver.close();
  }
}

/** A rejection handler that turns a BadValue into `answer`. */
export function orIfBadValue<Answer>(answer: Answer): (error: unknown) => Answer {
  return (error) => {
    if (error instanceof BadValue) return answer;
    throw error;
  };
}
