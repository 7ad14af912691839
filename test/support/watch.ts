import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { mcpClient } from "./client.ts";
import { sample } from "./sample.ts";
import { BIN, runCli, startServer } from "./server.ts";
import { until } from "./wait.ts";

export const CREATED = "ticket.created";

/** Begins a command: it keeps its events in `batch`, and adds them to `runs`. */
export const RECORD = "cat > batch; { cat batch; echo --; } >> runs";

export function startWatch(t, cwd, args, env) {
  const child = spawn(process.execPath, [BIN, "watch", ...args], { cwd, env: { ...process.env, ...env } });
  t.after(() => child.kill("SIGCONT") && child.kill());
  const watch = {
    stdout: "",
    stderr: "",
    exited: once(child, "close").then(([code]) => code),
    says: (words) => until(() => watch.stderr.includes(words), `"${words}" on stderr`, 30_000),
    titles: () => linesOf(watch.stdout).map(({ data }) => data.title),
    kill: (signal) => child.kill(signal) && once(child, "exit"),
    signal: (signal) => child.kill(signal),
  };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      watch[name] += chunk;
    });
  }
  return watch;
}

export const linesOf = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

export async function desk(t) {
  const world = await sample(t);
  const server = await startServer(t, world.folder);
  const key = await server.key("--subject", "1");
  const env = { WAKELINE_KEY: key, WAKELINE_URL: server.url };
  const file = (name) => join(world.folder, name);
  const read = (name) => (existsSync(file(name)) ? readFileSync(file(name), "utf8") : "");
  const run = (...args) => runCli(["watch", ...args], { cwd: world.folder, env });
  return {
    ...world,
    server,
    key,
    file,
    read,
    run,
    /** The titles of each run of a command that began with RECORD. */
    runs: () =>
      read("runs")
        .split("--\n")
        .slice(0, -1)
        .map((lines) => linesOf(lines).map(({ data }) => data.title)),
    /** Opens tickets in one commit, and waits until the server has recorded them. */
    async openAll(...titles) {
      const client = mcpClient(server.endpoint, key);
      const { cursor } = await client.poll(CREATED);
      world.app.transaction(() => titles.map((title) => world.open(1, title)))();
      const found = async () => (await client.poll(CREATED, cursor, { maxEvents: 1000 })).events.length;
      await until(async () => (await found()) === titles.length || sleep(50));
    },
    watch: (...args) => startWatch(t, world.folder, args, env),
    refusal: async (...args) => (await run(...args)).stderr,
  };
}
