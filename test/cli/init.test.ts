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
  assert.match((await runCli(["init"], { cwd })).stdout, /wakeline sample --ticket/);
  assert.deepEqual(JSON.parse(read(cwd, "config.json")), JSON.parse(read("config.example.json")));
  const server = await startServer(t, cwd);
  const seen = await follow(mcpClient(server.endpoint, await server.key("--subject", "1")), "ticket.created");
  const title = "Robert'); DROP TABLE tickets;--";
  await server.cli("sample", "--ticket", title);
  assert.equal((await until(async () => (await seen())[0])).title, title);
});

for (const [taken, ...flags] of [["config.json"], ["app.db"], ["config.json", "--preset", "gitea"]]) {
  test(`${["init", ...flags].join(" ")} writes nothing beside an existing ${taken}`, async () => {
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
  assert.match((await runCli(["sample", "--ticket", "Hello"], { cwd })).stderr, /is not the sample/);
  assert.deepEqual(db.prepare("SELECT * FROM tickets").all(), []);
  db.close();
});

test("--preset writes a few lines, and leaves what it was not told to variables", async () => {
  const cwd = tempFolder();
  const { stdout } = await runCli(["init", "--preset", "gitea", "--config", "new/config.json"], { cwd });
  assert.match(stdout, /Set GITEA_DB to.*Set GITEA_URL to/s);
  assert.deepEqual(readdirSync(join(cwd, "new")), ["config.json"]);
  assert.deepEqual(JSON.parse(read(cwd, "new/config.json")), {
    preset: "gitea",
    source: { type: "sqlite", path: "${GITEA_DB}", api: { url: "${GITEA_URL}" } },
  });

  await runCli(["init", "--preset", "wordpress", "--url", "https://blog.example", "--table-prefix", "b_"], {
    cwd,
  });
  assert.deepEqual(JSON.parse(read(cwd, "config.json")), {
    preset: "wordpress",
    presetOptions: { tablePrefix: "b_" },
    source: { type: "mysql", url: "${DATABASE_URL}", api: { url: "https://blog.example" } },
  });
});

test("--preset refuses what could not work, and writes nothing", async () => {
  const cwd = tempFolder();
  new Database(join(cwd, "other.db")).exec("CREATE TABLE issues (id)").close();
  for (const [flags, expected] of [
    [["redmine", "--from", "other.db"], /does not have Redmine's tables/],
    [["wordpress", "--from", "other.db"], /is for mysql, and this is sqlite/],
    [["redmine", "--url", "tracker.example"], /address must be an http/],
    [["redmine", "--url", "https://ada:hunter2@tracker.example"], /no query, fragment or user name/],
    [["wordpress", "--table-prefix", "wp`"], /only letters/],
    [["gitea", "--table-prefix", "x_"], /takes none/],
  ]) {
    const { code, stderr } = await runCli(["init", "--preset", ...flags], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /hunter2/);
  }
  assert.deepEqual(readdirSync(cwd), ["other.db"]);
});

test("a module with top-level await loads from the built file", async () => {
  const cwd = tempFolder();
  writeFileSync(join(cwd, "config.json"), '{ "source": { "type": "module", "path": "source.mjs" } }');
  writeFileSync(join(cwd, "source.mjs"), "export default await Promise.resolve({ events: {} })");
  const { code, stderr } = await runCli(["keys", "create", "--workspace"], { cwd });
  assert.equal(code, 0, stderr);
});
