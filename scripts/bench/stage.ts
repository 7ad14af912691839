import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import Database from "better-sqlite3";
import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { openStore } from "../../src/store/open.ts";
import { type Child, nowMs, startChild } from "./child.ts";
import type { Target } from "./client.ts";

export const BUILT_FILE = resolve(process.env.WAKELINE_BIN ?? "dist/wakeline.cjs");

const USERS = 1000;

// Every user is in team 1.
const HOST_SCHEMA = `
  PRAGMA journal_mode = WAL;
  CREATE TABLE users (id INTEGER PRIMARY KEY);
  CREATE TABLE memberships (user_id INTEGER, team_id INTEGER, PRIMARY KEY (user_id, team_id));
  CREATE TABLE tickets (id INTEGER PRIMARY KEY AUTOINCREMENT, team_id INTEGER, title TEXT, status TEXT DEFAULT 'open');
  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ${USERS - 1}) INSERT INTO users SELECT i FROM n;
  INSERT INTO memberships SELECT id, 1 FROM users;`;

const TICKETS = "SELECT id AS ticketId, team_id AS teamId, title, status FROM tickets";
const COMMON = {
  description: "A ticket",
  tool: "get_ticket",
  payload: { ticketId: "string", title: "string" },
  filters: ["ticketId"],
  scope: { team: "teamId" },
};
const DETECTIONS = {
  append: { mode: "append", query: TICKETS, key: "ticketId", cursor: "ticketId" },
  diff: {
    mode: "diff",
    query: TICKETS,
    key: "ticketId",
    changes: { closed: { field: "status", to: "closed" } },
  },
};

export interface Wakeline extends Target {
  host: Database.Database;
  process: ChildProcess;
  dataDir: string;
}

export interface WakelineOptions {
  /** Adds an event named "detected", beside "pushed". */
  detect?: keyof typeof DETECTIONS;
  /** How many tickets the host has before the start. */
  tickets?: number;
  settings?: object;
  /** Keys that replace the source's. */
  source?: object;
  nodeFlags?: string[];
  /** Every key may write, so that each event that it is given counts toward its turns. */
  mayWrite?: boolean;
}

/** The processes and files of one benchmark, all on loopback and all gone after `close`. */
export class Stage {
  readonly #folder = mkdtempSync(join(tmpdir(), "wakeline-bench-"));
  readonly #env = { ...process.env, NODE_EXTRA_CA_CERTS: join(this.#folder, "cert.pem") };
  readonly #processes: ChildProcess[] = [];
  readonly #servers: Wakeline[] = [];
  receiver!: Child;
  /** The receiver's. */
  origin = "";

  async open(): Promise<void> {
    const [key, cert] = [join(this.#folder, "key.pem"), this.#env.NODE_EXTRA_CA_CERTS];
    const request =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1";
    execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
    this.receiver = await this.child("receiver", key, cert);
    this.origin = await this.receiver.call("origin");
  }

  async child(name: string, ...args: string[]): Promise<Child> {
    const child = await startChild(name, args, this.#env);
    this.#processes.push(child.process);
    return child;
  }

  /** Runs Node until `close`, and returns once it has logged a line that contains `ready`. */
  async node(args: string[], ready: string): Promise<{ process: ChildProcess; lines: string[] }> {
    const child = spawn(process.execPath, args, { env: this.#env, stdio: ["ignore", "ignore", "pipe"] });
    this.#processes.push(child);
    const lines: string[] = [];
    await new Promise((done, fail) => {
      createInterface(child.stderr).on(
        "line",
        (line) => lines.push(line) && line.includes(ready) && done(line),
      );
      child.on("close", () => fail(new Error(lines.join("\n"))));
    });
    return { process: child, lines };
  }

  async peer(): Promise<Target> {
    const origin = await (await this.child("peer", this.origin)).call<string>("origin");
    return { origin, ingestKey: "", keyOf: String };
  }

  /** The built file on a SQLite host. Apart from `settings`, only the receiver's origin differs from the defaults. */
  async wakeline({
    detect,
    tickets = 0,
    settings,
    source: changes,
    nodeFlags = [],
    mayWrite = false,
  }: WakelineOptions = {}): Promise<Wakeline> {
    const folder = mkdtempSync(join(this.#folder, "server-"));
    const host = new Database(join(folder, "app.db")).exec(HOST_SCHEMA);
    const addTicket = host.prepare("INSERT INTO tickets (team_id, title) VALUES (1, ?)");
    host.transaction(() => {
      for (let n = 0; n < tickets; n++) addTicket.run(`An old ticket, number ${n}`);
    })();
    const source = {
      type: "sqlite",
      path: "app.db",
      member: "SELECT 1 FROM users WHERE id = :subject",
      scopes: { team: "SELECT team_id AS id FROM memberships WHERE user_id = :subject" },
      tools: { get_ticket: { description: "Tickets", query: TICKETS, scope: COMMON.scope } },
      events: { pushed: COMMON, ...(detect && { detected: { ...COMMON, detect: DETECTIONS[detect] } }) },
    };
    const config = join(folder, "config.json");
    writeFileSync(
      config,
      JSON.stringify({
        webhooks: { trustedOrigins: [this.origin] },
        ...settings,
        source: { ...source, ...changes },
      }),
    );

    const dataDir = join(folder, "data");
    const keys = createKeys(dataDir, mayWrite);
    const serve = [...nodeFlags, BUILT_FILE, "serve", "--config", config, "--port", "0"];
    const { process: child, lines } = await this.node(serve, '"msg":"ready"');
    const origin = JSON.parse(lines.find((line) => line.includes('"msg":"listening"')) ?? "").url;
    const server = { ...keys, origin, host, dataDir, process: child };
    this.#servers.push(server);
    return server;
  }

  /** Milliseconds from the start of `cause` until the receiver has acknowledged `count` more deliveries. */
  async timeDeliveries(count: number, cause: () => unknown): Promise<number> {
    const total = (await this.receiver.call<number>("count")) + count;
    const reached = this.receiver.call<number>("reached", total);
    const start = nowMs();
    await cause();
    return (await reached) - start;
  }

  /** The most memory that any Wakeline process here has had. */
  peakMiB(): number {
    return Math.max(0, ...this.#servers.map((server) => memoryMiB(server.process, "VmHWM")));
  }

  async close(): Promise<void> {
    const running = this.#processes.filter(
      ({ exitCode, signalCode }) => exitCode === null && signalCode === null,
    );
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    for (const { host } of this.#servers) host.close();
    rmSync(this.#folder, { recursive: true });
  }
}

/** Resident memory now or at its peak, as Linux reports it. */
export function memoryMiB({ pid }: ChildProcess, field: "VmRSS" | "VmHWM"): number {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(`${field}:\\s+(\\d+)`)?.[1]) / 1024;
}

/** The processor time that a process has used, which Linux counts in hundredths of a second. */
export function cpuMs({ pid }: ChildProcess): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ") ?? [];
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

function createKeys(dataDir: string, mayWrite: boolean): Omit<Target, "origin"> {
  const store = openStore(dataDir);
  const connections = new Connections(store, systemClock);
  const keys = store.transaction(() =>
    Array.from(
      { length: USERS },
      (_, n) =>
        createKey(connections, { role: "subject", subject: String(n), acts: mayWrite ? "all" : [] }).key,
    ),
  );
  const ingestKey = createKey(connections, { role: "ingest", subject: null }).key;
  store.close();
  return { ingestKey, keyOf: (n) => keys[n] as string };
}

/** Each token is its person's id. */
export function linkAll(dataDir: string, people: number): void {
  const store = openStore(dataDir);
  const cipher = new TokenCipher(dataDir);
  const accounts = new Accounts({
    store,
    cipher,
    api: undefined,
    clock: systemClock,
    logger: silentLogger,
    linkUrl: "",
  });
  for (let n = 0; n < people; n++) accounts.link({ subject: String(n) }, { since: "" }, { token: String(n) });
  store.close();
}
