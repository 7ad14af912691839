import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, describe } from "node:test";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import mysql from "mysql2/promise";
import pg from "pg";
import { tempFolder } from "./folder.ts";
import { findProgram, freePort, skipWithout } from "./programs.ts";
import { until } from "./wait.ts";

export type Dialect = "sqlite" | "postgres" | "mysql";

/** A connection of the host app's own, which may write. */
export interface Session {
  exec(sql: string): Promise<unknown>;
  close(): Promise<unknown>;
}

export interface HostDatabase extends Session {
  /** Spread it into a source's config. On a server it names an account that may only SELECT. */
  address: { type: "sqlite"; path: string } | { type: "postgres" | "mysql"; url: string };
  /** The same, with the account that owns the tables. */
  ownerAddress: HostDatabase["address"];
  session(): Promise<Session>;
}

export interface Engine {
  type: Dialect;
  /** A new database that holds `schema`. It is closed when the test `t` ends. */
  create(t, schema: string): Promise<HostDatabase>;
}

export interface ServerOptions {
  /** Makes it offer TLS, with the certificate and key at these paths. */
  tls?: { cert: string; key: string };
  env?: Record<string, string>;
}

export const READER_PASSWORD = "reader-pa55word";

/** MySQL's own server, to be tested in place of MariaDB. */
export const MYSQLD = process.env.MYSQLD_BIN;
/** "sqlite", "postgres" or "mysql": leaves out the other kinds' suites. */
const ONLY = process.env.WAKELINE_TEST_DATABASE;
const ZERO_DATES_ALLOWED = "--sql-mode=STRICT_TRANS_TABLES,ONLY_FULL_GROUP_BY";
const PACKAGES = { postgres: "postgresql", mysql: "mariadb-server" };
const PROGRAMS = { postgres: ["initdb", "postgres"], mysql: ["mariadb-install-db", "mariadbd"] };

export const sqlite: Engine = {
  type: "sqlite",
  async create(t, schema) {
    const address = { type: "sqlite", path: join(tempFolder(), "app.db") } as const;
    const connect = async () => {
      const db = new Database(address.path);
      return { exec: async (sql) => db.exec(sql), close: async () => db.close() };
    };
    return hostDatabase(t, { address, ownerAddress: address, connect, schema });
  },
};

async function hostDatabase(t, { address, ownerAddress, connect, schema }): Promise<HostDatabase> {
  const session = async () => {
    const opened: Session = await connect();
    t.after(() => opened.close().catch(() => {}));
    return opened;
  };
  const main = await session();
  await main.exec(schema);
  return { ...main, address, ownerAddress, session };
}

export class Server {
  #started: Promise<number> | undefined;
  #child: ChildProcess | undefined;
  #folder: string | undefined;
  #databases = 0;
  #createOptions = "";

  constructor(
    private readonly type: "postgres" | "mysql",
    private readonly options: ServerOptions = {},
  ) {}

  async create(t, schema: string): Promise<HostDatabase> {
    this.#started ??= this.#start();
    const port = await this.#started;
    const name = `app${++this.#databases}`;
    const admin = await this.#connect(port);
    await admin.exec(`CREATE DATABASE ${name} ${this.#createOptions}`);
    await admin.close();
    const address = (account: string) => ({ type: this.type, url: this.#url(port, account, name) });
    return hostDatabase(t, {
      address: address(`reader:${READER_PASSWORD}`),
      ownerAddress: address("root"),
      connect: () => this.#connect(port, name),
      schema,
    });
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  async stop(): Promise<void> {
    const child = this.#child;
    process.off("exit", this.#kill);
    child?.ref();
    if (this.#kill()) await once(child, "exit");
  }

  /** Whether it was running. */
  readonly #kill = (): boolean => {
    // PostgreSQL's immediate shutdown also ends its children and frees its shared memory.
    const wasRunning = this.#child?.kill(this.type === "postgres" ? "SIGQUIT" : "SIGKILL") ?? false;
    if (this.#folder) rmSync(this.#folder, { recursive: true, force: true, maxRetries: 5 });
    return wasRunning;
  };

  async #start(): Promise<number> {
    const [setUp, serve] = PROGRAMS[this.type].map(findServer);
    const port = await freePort();
    const data = mkdtempSync(join(tmpdir(), `wakeline-${this.type}-`));
    this.#folder = data;
    const user = serverUser();
    if (user) chownSync(data, user.uid, user.gid);

    const shared = [
      "--no-defaults",
      `--datadir=${data}`,
      // Servers that share a folder remove each other's temporary tables when they start.
      `--tmpdir=${data}`,
      ...(MYSQLD ? ["--mysqlx=off", "--skip-log-bin", ZERO_DATES_ALLOWED] : ["--innodb-log-file-size=8M"]),
      "--innodb-flush-log-at-trx-commit=0",
    ];
    const rootWithoutPassword = MYSQLD
      ? ["--initialize-insecure"]
      : ["--auth-root-authentication-method=normal", "--skip-test-db"];
    const [setUpArguments, serveArguments] =
      this.type === "postgres"
        ? [
            ["-D", data, "-U", "root", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"],
            [
              "-D",
              data,
              "-p",
              `${port}`,
              "-h",
              "127.0.0.1",
              "-k",
              "",
              "-F",
              "--TimeZone=Europe/Moscow",
              "--autovacuum=off",
            ],
          ]
        : [
            [...shared, ...rootWithoutPassword],
            [
              ...shared,
              `--port=${port}`,
              "--bind-address=127.0.0.1",
              `--socket=${data}/socket`,
              "--default-time-zone=+03:00",
            ],
          ];
    await promisify(execFile)(setUp, setUpArguments, { ...user, cwd: data });
    for (const [part, path] of Object.entries(this.options.tls ?? {})) {
      const copy = join(data, `server.${part}`);
      copyFileSync(path, copy);
      if (user) chownSync(copy, user.uid, user.gid);
      if (this.type === "postgres") serveArguments.push("--ssl=on", `--ssl-${part}-file=${copy}`);
      else serveArguments.push(`--ssl-${part}=${copy}`);
    }
    const env = { ...process.env, ...this.options.env };
    const child = spawn(serve, serveArguments, {
      ...user,
      env,
      cwd: data,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child = child;
    // A shared server lasts as long as the process, and must not keep it alive.
    child.unref();
    child.stderr.unref();
    process.on("exit", this.#kill);
    let log = "";
    child.stderr.on("data", (chunk) => (log = (log + chunk).slice(-2000)));

    const admin = await until(() => {
      if (child.exitCode !== null) throw new Error(`${serve} did not start:\n${log}`);
      return this.#connect(port).catch(() => undefined);
    }, `${serve} accepts connections`);
    await admin.exec(
      this.type === "postgres"
        ? `CREATE ROLE reader LOGIN PASSWORD '${READER_PASSWORD}' IN ROLE pg_read_all_data`
        : `CREATE USER reader IDENTIFIED BY '${READER_PASSWORD}'; GRANT SELECT ON *.* TO reader`,
    );
    if (this.type === "mysql") this.#createOptions = "CHARACTER SET utf8mb4";
    // From 15 on, the default is to copy the template through the WAL, at twice the cost.
    else if (Number.parseInt(readFileSync(join(data, "PG_VERSION"), "utf8"), 10) >= 15)
      this.#createOptions = "STRATEGY FILE_COPY";
    await admin.close();
    return port;
  }

  #url(port: number, account: string, database: string): string {
    return `${this.type}://${account}@127.0.0.1:${port}/${database}`;
  }

  async #connect(port: number, database: string = this.type): Promise<Session> {
    const url = this.#url(port, "root", database);
    if (this.type === "mysql") {
      const connection = await mysql.createConnection({ uri: url, multipleStatements: true });
      return { exec: async (sql) => (await connection.query(sql))[0], close: () => connection.end() };
    }
    const client = new pg.Client(url).on("error", () => {});
    await client.connect();
    return { exec: async (sql) => (await client.query(sql)).rows, close: () => client.end() };
  }
}

const sharedServers = { postgres: new Server("postgres"), mysql: new Server("mysql") };

/** Defines one suite per kind of database. A process's suites share a throwaway server, unless one needs its `own`. */
export function eachDatabase(
  suite: (engine: Engine) => void,
  types: Dialect[] = ["sqlite", "postgres", "mysql"],
  own?: ServerOptions,
) {
  for (const type of types.filter((type) => !ONLY || type === ONLY)) {
    if (type === "sqlite") {
      describe(type, () => suite(sqlite));
      continue;
    }
    describe(type, { skip: skipWithout({ [PACKAGES[type]]: PROGRAMS[type].every(findServer) }) }, () => {
      const server = own ? new Server(type, own) : sharedServers[type];
      if (own) after(() => server.stop());
      suite({ type, create: (t, schema) => server.create(t, schema) });
    });
  }
}

/** Neither server runs as root. */
export function serverUser(): { uid: number; gid: number } | undefined {
  const id = (flag: string) => Number(execFileSync("id", [flag, "nobody"]));
  return process.getuid() === 0 ? { uid: id("-u"), gid: id("-g") } : undefined;
}

// Debian keeps PostgreSQL's programs, and for ordinary users MariaDB's server, off the PATH.
export function findServer(name: string): string | undefined {
  if (MYSQLD && PROGRAMS.mysql.includes(name)) return MYSQLD;
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian) ? readdirSync(debian).sort().reverse() : [];
  return findProgram(name, ["/usr/sbin", ...versions.map((version) => join(debian, version, "bin"))]);
}
