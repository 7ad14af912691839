import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { mcpClient } from "../support/client.ts";
import { eachDatabase, READER_PASSWORD, sqlite } from "../support/databases.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer } from "../support/server.ts";
import { until } from "../support/wait.ts";

const SERIAL = { sqlite: "INTEGER", postgres: "SERIAL", mysql: "INTEGER AUTO_INCREMENT" };

const SCHEMA = `
  CREATE TABLE users (id SERIAL PRIMARY KEY, name TEXT, password_hash TEXT, "apiKey" TEXT, prefs JSON, active INTEGER,
    created_at VARCHAR(20));
  CREATE TABLE teams (id SERIAL PRIMARY KEY, name TEXT);
  CREATE TABLE team_stars (team_id INTEGER, user_id INTEGER, PRIMARY KEY (team_id, user_id));
  CREATE TABLE teams_users (crew INTEGER, who INTEGER, PRIMARY KEY (crew, who),
    FOREIGN KEY (crew) REFERENCES teams (id), FOREIGN KEY (who) REFERENCES users (id));
  CREATE TABLE "order" (id SERIAL PRIMARY KEY, subject TEXT, status TEXT, url TEXT, "Due: \${WHEN}" TEXT, user_id INTEGER,
    team_id INTEGER, body TEXT, is_private INTEGER);
  CREATE TABLE replies (id SERIAL PRIMARY KEY, order_id INTEGER, author_id INTEGER, body TEXT);
  CREATE TABLE usermeta (id SERIAL PRIMARY KEY, user_id INTEGER, meta_key TEXT, meta_value TEXT);
  CREATE TABLE notes (slug VARCHAR(20) PRIMARY KEY, title TEXT, created_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP);
  CREATE TABLE access_tokens (id SERIAL PRIMARY KEY, value TEXT);
  CREATE TABLE scratch (line TEXT);
  CREATE VIEW names AS SELECT id, name FROM users;
  INSERT INTO users (name, password_hash, created_at) VALUES ('Ada', 'x', 'Monday'), ('Bob', 'y', 'Tuesday');
  INSERT INTO teams (name) VALUES ('Red');
  INSERT INTO teams_users VALUES (1, 1);
  INSERT INTO team_stars VALUES (1, 2)`;

eachDatabase(({ type, create }) => {
  const spell = (sql) => sql.replaceAll("SERIAL", SERIAL[type]).replaceAll('"', type === "mysql" ? "`" : '"');

  test("a draft has the picked tables, runs as written, and guesses who sees what", async (t) => {
    const db = await create(t, spell(SCHEMA));
    const cwd = tempFolder();
    const env = { DATABASE_URL: db.address.url };
    const init = (...flags) =>
      runCli(["init", "--from", db.address.url ?? db.address.path, ...flags], { cwd });

    const { stderr: listing } = await init();
    assert.match(listing, /^ {2}order \(titled by subject\)$.*scratch cannot be drafted.*--tables/ms);
    assert.match((await init("--tables", "access_tokens")).stderr, /"access_tokens" is not one of those/);
    assert.deepEqual(readdirSync(cwd), []);

    const { code, stdout, stderr } = await init("--tables", "order, Replies,usermeta,notes");
    assert.equal(code, 0, stderr);
    const draft = readFileSync(join(cwd, "config.json"), "utf8");
    assert.ok(!(draft + stdout + stderr).includes(READER_PASSWORD));
    const { source } = parse(draft);
    const names = ["order.created", "replies.created", "usermeta.created", "notes.created"];
    assert.deepEqual(Object.keys(source.events), names);
    assert.doesNotMatch(JSON.stringify(source), /passw|apiKey|prefs|token|meta_key|meta_value|team_stars/);
    assert.ok(Object.values(source.events).every(({ holdOver }) => holdOver > 0));
    assert.match(draft, /FILL IN: .*locked out.*"active".*FILL IN: .*no account of "order.is_private"/s);
    const checked = (await runCli(["check", "--subject", "1"], { cwd, env })).stdout;
    assert.match(checked, /"1" is not a member/);
    assert.deepEqual(checked.match(/\S+(?=: +It never uses :subject)/g), ["scopes.note"]);

    // As its reader would: the diffs are switched on, and people are let in.
    const edited = draft
      .replace(/^ {6}\/\/ (?=[ "}])/gm, "")
      .replace(" AND 1 = 0", "")
      .replace('"source": {', '"sweepSeconds": 1, $&');
    writeFileSync(join(cwd, "config.json"), edited);
    assert.match((await runCli(["check", "--subject", "1"], { cwd, env })).stdout, /bound to Monday/);
    const server = await startServer(t, cwd, { env });
    const [workspace, ada, bob] = await Promise.all(
      [["--workspace"], ["--subject", "1"], ["--subject", "2"]].map(async (flags) =>
        mcpClient(server.endpoint, await server.key(...flags)),
      ),
    );
    assert.ok((await workspace.eventNames()).includes("order.updated"));
    const [all, ofAda, ofBob] = await Promise.all(
      [workspace, ada, bob].map(async (client) => {
        const watches = await Promise.all(names.map((name) => follow(client, name)));
        return async () => (await Promise.all(watches.map((seen) => seen()))).flat();
      }),
    );
    await db.exec(
      spell(`INSERT INTO "order" (subject, status, team_id, user_id, body) VALUES ('Paper', 'new', 1, 2, 'A4');
        INSERT INTO replies (order_id, author_id, body) VALUES (1, 2, 'Soon');
        INSERT INTO usermeta (user_id, meta_key, meta_value) VALUES (2, 'auth_key', 'hunter2');
        INSERT INTO notes (slug, title) VALUES ('a', 'Hello')`),
    );
    await until(async () => (await all()).length === 4);
    const [order, reply, meta, note] = await all();
    assert.deepEqual(order, { id: "1", user_id: "2", team_id: "1", title: "Paper", tool: "get_order" });
    assert.deepEqual(note, { slug: "a", title: "Hello", tool: "get_notes" });
    assert.deepEqual(await ofAda(), [order, reply]);
    assert.deepEqual(await ofBob(), [meta]);
    assert.equal((await ada.rows("get_replies", { id: "1" }))[0].body, "Soon");
    assert.deepEqual(await bob.rows("get_replies", { id: "1" }), []);
    assert.deepEqual(await workspace.rows("get_usermeta", { id: "1" }), [{ id: "1", user_id: "2" }]);
  });
});

test("where each person is in one company, a draft gives rows out by company", async (t) => {
  const db = await sqlite.create(
    t,
    `CREATE TABLE "Company" (id INTEGER PRIMARY KEY);
     CREATE TABLE "Person" (id INTEGER PRIMARY KEY, email TEXT, companyId INTEGER);
     CREATE TABLE "Invoice" (id INTEGER PRIMARY KEY, billed REFERENCES company, ownerId INTEGER)`,
  );
  const cwd = tempFolder();
  await runCli(["init", "--from", db.address.path, "--tables", "invoice"], { cwd });
  const { scopes, events } = parse(readFileSync(join(cwd, "config.json"), "utf8")).source;
  assert.deepEqual(scopes, { company: "SELECT `companyId` AS id FROM `Person` WHERE `id` = :subject" });
  assert.deepEqual(events["invoice.created"].scope, { company: "billed" });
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
