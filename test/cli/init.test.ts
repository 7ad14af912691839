import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { mcpClient } from "../support/client.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer } from "../support/server.ts";
import { until } from "../support/wait.ts";

const read = (...path) => readFileSync(join(...path), "utf8");

test("the sample makes a first event with no other program", async (t) => {
  const cwd = tempFolder();
  assert.match((await runCli(["init"], { cwd })).stdout, /wakeline init --ticket/);
  assert.deepEqual(JSON.parse(read(cwd, "config.json")), JSON.parse(read("config.example.json")));
  const server = await startServer(t, cwd);
  const seen = await follow(mcpClient(server.endpoint, await server.key("--subject", "1")), "ticket.created");
  const title = "Robert'); DROP TABLE tickets;--";
  await server.cli("init", "--ticket", title);
  assert.equal((await until(async () => (await seen())[0])).title, title);
});

for (const [taken, ...flags] of [["config.json"], ["app.db"], ["member.sql", "--preset", "gitea"]]) {
  test(`init writes nothing beside an existing ${taken}`, async () => {
    const cwd = tempFolder();
    writeFileSync(join(cwd, taken), "mine");
    const { code, stderr } = await runCli(["init", ...flags], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, /already exists, and init never overwrites/);
    assert.deepEqual([readdirSync(cwd), read(cwd, taken)], [[taken], "mine"]);
  });
}

test("--ticket does not write to a real app's database", async () => {
  const cwd = tempFolder();
  const db = new Database(join(cwd, "app.db")).exec("CREATE TABLE tickets (team_id, title)");
  assert.match((await runCli(["init", "--ticket", "Hello"], { cwd })).stderr, /is not the sample/);
  assert.deepEqual(db.prepare("SELECT * FROM tickets").all(), []);
  db.close();
});

test("--preset gitea writes the example's files beside the config", async () => {
  const cwd = tempFolder();
  await runCli(["init", "--preset", "gitea", "--config", "new/config.json"], { cwd });
  const names = readdirSync("examples/gitea").filter((name) => /\.(json|sql)$/.test(name));
  assert.deepEqual(readdirSync(join(cwd, "new")), names);
  for (const name of names) assert.equal(read(cwd, "new", name), read("examples/gitea", name));
});

test("a module with top-level await loads from the built file", async () => {
  const cwd = tempFolder();
  writeFileSync(join(cwd, "config.json"), '{ "source": { "type": "module", "path": "source.mjs" } }');
  writeFileSync(join(cwd, "source.mjs"), "export default await Promise.resolve({ events: {} })");
  const { code, stderr } = await runCli(["keys", "create", "--workspace"], { cwd });
  assert.equal(code, 0, stderr);
});
