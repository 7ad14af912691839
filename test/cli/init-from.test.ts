import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { mcpClient } from "../support/client.ts";
import { eachDatabase, READER_PASSWORD } from "../support/databases.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer } from "../support/server.ts";
import { until } from "../support/wait.ts";

const SERIAL = { sqlite: "INTEGER", postgres: "SERIAL", mysql: "INTEGER AUTO_INCREMENT" };

const SCHEMA = `
  CREATE TABLE users (id SERIAL PRIMARY KEY, name TEXT, password_hash TEXT, "apiKey" TEXT, passwd TEXT, prefs JSON);
  CREATE TABLE "order" (id SERIAL PRIMARY KEY, subject TEXT, status TEXT, url TEXT, "Due: \${WHEN}" TEXT, user_id INTEGER);
  CREATE TABLE notes (slug VARCHAR(20) PRIMARY KEY, title TEXT, created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
  CREATE TABLE tags (note VARCHAR(20), tag VARCHAR(20), PRIMARY KEY (note, tag));
  CREATE TABLE access_tokens (id SERIAL PRIMARY KEY, value TEXT);
  CREATE TABLE scratch (line TEXT);
  CREATE VIEW names AS SELECT id, name FROM users;
  INSERT INTO users (name, password_hash) VALUES ('Ada', 'x')`;

eachDatabase(({ type, create }) => {
  const spell = (sql) => sql.replaceAll("SERIAL", SERIAL[type]).replaceAll('"', type === "mysql" ? "`" : '"');

  test("a draft runs as written, leaves out secrets and gives no person anything", async (t) => {
    const db = await create(t, spell(SCHEMA));
    const cwd = tempFolder();
    const { code, stdout, stderr } = await runCli(["init", "--from", db.address.url ?? db.address.path], {
      cwd,
    });
    assert.equal(code, 0, stderr);
    const draft = readFileSync(join(cwd, "config.json"), "utf8");
    assert.ok(!(draft + stdout + stderr).includes(READER_PASSWORD));
    const { source } = parse(draft);
    assert.deepEqual(Object.keys(source.events), ["notes.created", "order.created", "users.created"]);
    assert.doesNotMatch(JSON.stringify(source), /passw|apiKey|prefs|token|scratch/);

    // As its reader would: the diffs are switched on, and everyone is let in, but no scope is filled in.
    const edited = draft
      .replace(/^ {6}\/\/ (?=[ "}])(?!.*is left out)/gm, "")
      .replace("SELECT 1 WHERE 1 = 0", "SELECT 1")
      .replace('"source": {', '"sweepSeconds": 1, $&');
    writeFileSync(join(cwd, "config.json"), edited);
    const server = await startServer(t, cwd, { env: { DATABASE_URL: db.address.url } });
    const [workspace, person] = await Promise.all(
      [["--workspace"], ["--subject", "1"]].map(async (flags) =>
        mcpClient(server.endpoint, await server.key(...flags)),
      ),
    );
    assert.ok((await workspace.eventNames()).includes("order.updated"));
    const names = ["order.created", "notes.created", "tags.created"];
    const watches = await Promise.all(names.map((name) => follow(workspace, name)));
    const ofPerson = await follow(person, "order.created");
    await db.exec(
      spell(`INSERT INTO "order" (subject, status) VALUES ('Paper', 'new');
        INSERT INTO notes (slug, title) VALUES ('a', 'Hello'); INSERT INTO tags VALUES ('a', 'b')`),
    );
    const first = (at) => until(async () => (await watches[at]())[0], names[at]);
    assert.deepEqual(await first(0), { id: "1", subject_2: "Paper", status: "new", tool: "get_order" });
    assert.equal((await first(1)).title, "Hello");
    assert.equal((await first(2)).tag, "b");
    assert.deepEqual(await ofPerson(), []);
    assert.deepEqual(await person.rows("get_users", { id: "1" }), []);
    assert.deepEqual(await workspace.rows("get_users", { id: "1" }), [{ id: "1", name: "Ada" }]);
    assert.equal((await workspace.rows("get_order", { id: "1" }))[0].status, "new");
  });
});

test("what is no database is refused by its cause, with no password shown and nothing written", async () => {
  const cwd = tempFolder();
  writeFileSync(
    join(cwd, "notes.txt"),
    "These are notes, and long enough to be taken for a header.".repeat(3),
  );
  for (const [from, expected] of [
    ["missing.db", /missing\.db/],
    ["notes.txt", /not a database/],
    ["mongodb://app:hunter2@db/app", /postgres:\/\/ or mysql:\/\//],
    ["host=db password=hunter2", /postgres:\/\/ or mysql:\/\//],
  ]) {
    const { code, stderr } = await runCli(["init", "--from", from], { cwd });
    assert.equal(code, 1);
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /hunter2|\n +at /);
  }
  assert.deepEqual(readdirSync(cwd), ["notes.txt"]);
});
