import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { sqlite } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";

const schema = "CREATE TABLE items (id INTEGER PRIMARY KEY); INSERT INTO items VALUES (7)";

async function configured(t) {
  const db = await sqlite.create(t, schema);
  const folder = tempFolder();
  const shared = { description: "x", scope: "everyone" };
  const query = "SELECT id FROM items";
  const detect = { mode: "append", query, key: "id", cursor: "id" };
  const events = { added: { ...shared, tool: "read", payload: { id: "integer" }, detect } };
  writeConfig(folder, { source: { ...db.address, tools: { read: { ...shared, query } }, events } });
  return folder;
}

/** Starts the one file, and returns what it logs of its first sweep, which needs the addon on a worker thread. */
async function firstSweep(t, env) {
  const server = await startServer(t, await configured(t), { env });
  await server.stop();
  const lines = server
    .log()
    .split("\n")
    .filter((line) => line.includes('"event":"added"'));
  return lines.map((line) => JSON.parse(line)).map(({ msg, rows }) => ({ msg, rows }));
}

test("the library reads on a worker from any folder, and lets the process end", async (t) => {
  const db = await sqlite.create(t, schema);
  const script = `import { createSqlSource } from "${pathToFileURL(resolve("dist/lib/index.js"))}";
    const source = createSqlSource(${JSON.stringify(db.address)});
    console.log(JSON.stringify(await source.query("SELECT id FROM items", {})));
    await source.close();`;
  const run = promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
    cwd: tempFolder(),
  });
  assert.deepEqual(JSON.parse((await run).stdout), [{ id: 7 }]);
});

test("the one file starts for a user with no home", async (t) => {
  const env = { HOME: "/dev/null/home", XDG_CACHE_HOME: "", TMPDIR: tempFolder() };
  assert.deepEqual(await firstSweep(t, env), [{ msg: "baseline recorded", rows: 1 }]);
  assert.deepEqual(readdirSync(env.TMPDIR), [`wakeline-${process.geteuid()}`]);
});

test("the one file does not use a cache folder that others can write to", async (t) => {
  const env = { XDG_CACHE_HOME: tempFolder(), TMPDIR: tempFolder() };
  const cache = join(env.XDG_CACHE_HOME, "wakeline");
  await firstSweep(t, env);
  assert.deepEqual([readdirSync(cache).length, readdirSync(env.TMPDIR).length], [1, 0]);
  chmodSync(cache, 0o777);
  assert.deepEqual(await firstSweep(t, env), [{ msg: "baseline recorded", rows: 1 }]);
  assert.equal(readdirSync(env.TMPDIR).length, 1);
});

test("the one file puts its addon back when the cache is cleaned under it", async (t) => {
  const env = { XDG_CACHE_HOME: tempFolder() };
  const server = await startServer(t, await configured(t), { env });
  const cache = join(env.XDG_CACHE_HOME, "wakeline");
  const addon = join(cache, readdirSync(cache)[0]);
  const bytes = readFileSync(addon);
  for (const reloads of [1, 2]) {
    // In one step, since the server may be putting the file back at any moment.
    renameSync(cache, `${cache}-cleaned-${reloads}`);
    process.kill(server.pid, "SIGHUP");
    await until(() => server.log().match(/"msg":"reloaded"/g)?.length === reloads);
    assert.ok(readFileSync(addon).equals(bytes));
  }
});
