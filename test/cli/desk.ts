// Set-up for tests of one command. All else that they need is done in this process, which is many times cheaper.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openServer } from "../../src/cli/serve/server.ts";
import { loadConfig } from "../../src/config/load.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { mcpClient } from "../support/client.ts";
import { sample } from "../support/sample.ts";
import { runCli } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { linesOf, startWatch } from "../support/watch.ts";
import { inviteIn, keyIn } from "./store.ts";

export const CREATED = "ticket.created";

/** Begins a command: it keeps its events in `batch`, and adds them to `runs`. */
export const RECORD = "cat > batch; { cat batch; echo --; } >> runs";

/** Serves a folder's config.json until test `t` ends. */
export async function serveHere(t, folder, port = 0) {
  const config = loadConfig(join(folder, "config.json"));
  config.settings.listen.port = port;
  const server = await openServer(config, silentLogger);
  let stopping;
  const stop = () => (stopping ??= server.stop());
  t.after(stop);
  await server.start();
  return { url: server.url, endpoint: `${server.url}/mcp`, port: Number(new URL(server.url).port), stop };
}

/** The sample help desk, served, with a key for user 1. */
export async function desk(t) {
  const world = await sample(t);
  const server = await serveHere(t, world.folder);
  const key = keyIn(world.folder, { subject: "1" });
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
    invite: () => inviteIn(world.folder, "1"),
    /** Pushes a `paged` event for team 1. */
    page: (note) =>
      fetch(`${server.url}/ingest`, {
        method: "POST",
        headers: { authorization: `Bearer ${keyIn(world.folder, { role: "ingest" })}` },
        body: JSON.stringify({ name: "paged", id: note, data: { level: 1, note, teamId: 1 } }),
      }),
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
