// Host apps of any size on each kind of database, for the benchmarks of detection.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { type Dialect, Server, sqlite } from "../../test/support/databases.ts";
import { nowMs } from "./child.ts";
import { subscribeAll } from "./client.ts";
import { timed } from "./measure.ts";
import { cpuMs, type Stage, type Wakeline } from "./stage.ts";

/** `WAKELINE_BENCH_SCALE=0.1` tries the benchmarks on a tenth of the rows. Its figures are not for the record. */
const SCALE = Number(process.env.WAKELINE_BENCH_SCALE ?? 1);

export const NAMES = { sqlite: "SQLite", postgres: "PostgreSQL", mysql: "MariaDB" };
export const scaled = (rows: number): number => Math.ceil(rows * SCALE);
export const rowsIn = (rows: number): string => `${scaled(rows).toLocaleString("en")} rows`;

const QUERY = "SELECT id, team, title, status, created FROM tickets";
export const APPEND = { mode: "append", query: QUERY, key: "id", cursor: "id" };
export const DIFF = {
  mode: "diff",
  query: QUERY,
  key: "id",
  changes: { closed: { field: "status", to: "closed" } },
};

export type Host = Awaited<ReturnType<typeof openHost>>;

/** Runs `work` beside a host with a table of so many tickets, and takes the host down afterwards. */
export async function withHost<Result>(
  type: Dialect,
  rows: number,
  work: (host: Host) => Promise<Result>,
): Promise<Result> {
  const server = type === "sqlite" ? undefined : new Server(type);
  const cleanups: (() => unknown)[] = [];
  try {
    return await work(await openHost(type, rows, server, cleanups));
  } finally {
    for (const cleanup of cleanups) await cleanup();
    await server?.stop();
  }
}

async function openHost(
  type: Dialect,
  rows: number,
  server: Server | undefined,
  cleanups: (() => unknown)[],
) {
  const series = {
    sqlite: `(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < ${rows}) SELECT n FROM r) AS s`,
    postgres: `generate_series(1, ${rows}) AS s(n)`,
    mysql: `(SELECT seq AS n FROM seq_1_to_${rows}) AS s`,
  }[type];
  const db = await (server ?? sqlite).create(
    { after: (cleanup: () => unknown) => cleanups.push(cleanup) },
    `CREATE TABLE tickets (id INTEGER PRIMARY KEY, team INTEGER, title VARCHAR(80), status VARCHAR(10),
       created ${type === "mysql" ? "DATETIME" : "TIMESTAMP"});
     INSERT INTO tickets SELECT n, 1, concat('An old ticket, number ', n), 'open', '2024-05-01 10:00:00' FROM ${series}`,
  );
  // Wakeline's short statements get one core, and so does the scan that they are held against.
  const settle = {
    sqlite: ["PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"],
    postgres: ["VACUUM ANALYZE", "SET max_parallel_workers_per_gather = 0"],
    mysql: ["ANALYZE TABLE tickets"],
  };
  for (const statement of settle[type]) await db.exec(statement);
  let lastId = rows;
  let touch = (): string => "";

  return {
    exec: db.exec,
    /** Gives the tickets an indexed column, `touched`, which grows with each update. */
    async addUpdateTime() {
      await db.exec(
        `ALTER TABLE tickets ADD touched INTEGER DEFAULT 0; CREATE INDEX byTouch ON tickets (touched, id)`,
      );
      for (const statement of settle[type]) await db.exec(statement);
      let touches = 0;
      touch = () => `, touched = ${++touches}`;
    },
    insert: () =>
      db.exec(`INSERT INTO tickets VALUES (${++lastId}, 1, 'New', 'open', '2024-05-02 10:00:00')`),
    retitle: () =>
      db.exec(
        `UPDATE tickets SET title = '${nowMs()}'${touch()} WHERE id = ${1 + Math.floor(Math.random() * rows)}`,
      ),
    close: (id: number) => db.exec(`UPDATE tickets SET status = 'closed'${touch()} WHERE id = ${id}`),
    /** The database's own time to pass over every value of the query. */
    scan: () =>
      timed(() =>
        db.exec(`SELECT max(id), max(team), max(title), max(status), max(created) FROM (${QUERY}) AS q`),
      ),
    cpuMs: () => (server?.pid ? familyCpuMs(server.pid) : 0),

    /** Starts Wakeline with one event type per detection, and subscribes to the first. */
    async watch(stage: Stage, ...detections: object[]): Promise<Wakeline> {
      const common = { description: "A ticket", scope: { team: "team" } };
      const payload = { id: "integer", title: "string", status: "string", created: "datetime" };
      const events = detections.map((detect, n) => [`type${n}`, { ...common, tool: "get", payload, detect }]);
      const source = {
        path: undefined,
        ...db.address,
        member: "SELECT 1 AS since",
        scopes: { team: "SELECT 1 AS id" },
        tools: { get: { ...common, query: QUERY } },
        events: Object.fromEntries(events),
      };
      const wakeline = await stage.wakeline({ source });
      await subscribeAll(wakeline, 1, () => ({ user: 1, url: stage.origin, name: "type0" }));
      // Not ended, since the stage still asks for its peak memory.
      cleanups.unshift(() => wakeline.process.kill("SIGSTOP"));
      return wakeline;
    },
  };
}

export function isInBaseline({ dataDir }: Wakeline): boolean {
  const store = new Database(join(dataDir, "wakeline.db"), { readonly: true });
  const isUnderWay =
    store.prepare("SELECT 1 FROM checkpoints WHERE state ->> 'baseline' NOTNULL").get() !== undefined;
  store.close();
  return isUnderWay;
}

export async function afterBaseline(wakeline: Wakeline): Promise<void> {
  while (isInBaseline(wakeline)) await sleep(250);
}

/** The parts of one core that Wakeline and the database server take over a time. */
export async function coresOver(
  ms: number,
  wakeline: Wakeline,
  host: Host,
): Promise<{ ours: number; theirs: number }> {
  const [ours, theirs] = [cpuMs(wakeline.process), host.cpuMs()];
  const took = await timed(() => sleep(ms));
  return { ours: (cpuMs(wakeline.process) - ours) / took, theirs: (host.cpuMs() - theirs) / took };
}

/** Runs `work` while `write` is repeated. */
export async function whileWriting<Result>(
  write: () => Promise<unknown>,
  everyMs: number,
  work: () => Promise<Result>,
): Promise<Result> {
  let isDone = false;
  const writing = (async () => {
    for (; !isDone; await sleep(everyMs)) await write();
  })();
  try {
    return await work();
  } finally {
    isDone = true;
    await writing;
  }
}

// PostgreSQL is a process per connection. Those that have ended are counted with their parent.
function familyCpuMs(pid: number): number {
  let ticks = 0;
  for (const entry of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      const fields = readFileSync(`/proc/${entry}/stat`, "utf8").split(") ")[1]?.split(" ").map(Number) ?? [];
      if (Number(entry) === pid || fields[1] === pid)
        ticks += fields.slice(11, 15).reduce((sum, time) => sum + time);
    } catch {
      // It ended meanwhile.
    }
  }
  return 10 * ticks;
}
