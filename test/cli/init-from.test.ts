import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { createSqlSource } from "../../src/index.ts";
import { startApp, TOKENS } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { eachDatabase, READER_PASSWORD, sqlite } from "../support/databases.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer } from "../support/server.ts";
import { createDeskDatabase } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";
import { keyIn } from "./store.ts";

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
    const [workspace, ada, bob] = [{ role: "workspace" }, { subject: "1" }, { subject: "2" }].map((details) =>
      mcpClient(server.endpoint, keyIn(cwd, details)),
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

  test("a title that is kept as bytes is drafted as text", async (t) => {
    const bytes = { sqlite: "BLOB", postgres: "BYTEA", mysql: "VARBINARY(255)" }[type];
    const db = await create(
      t,
      spell(`CREATE TABLE page (page_id SERIAL PRIMARY KEY, page_title ${bytes}, page_image ${bytes});
        CREATE TABLE "user" (user_id SERIAL PRIMARY KEY, user_name ${bytes}, user_registration ${bytes});
        INSERT INTO page (page_title, page_image) VALUES ('Häme', 'x');
        INSERT INTO "user" (user_name, user_registration) VALUES ('Ada', '20260304120000')`),
    );
    const cwd = tempFolder();
    await runCli(["init", "--from", db.address.url ?? db.address.path, "--tables", "page"], { cwd });
    const { member, tools } = parse(readFileSync(join(cwd, "config.json"), "utf8")).source;
    const source = createSqlSource(db.address);
    t.after(() => source.close());
    assert.deepEqual(await source.query(tools.get_page.query, { page_id: "1" }), [
      { page_id: 1, title: "Häme" },
    ]);
    assert.deepEqual(await source.query(member.replace(" AND 1 = 0", ""), { subject: "1" }), [
      { since: "20260304120000", name: "Ada" },
    ]);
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

test("with --url, a draft asks the app, and works once its three guesses are mended", async (t) => {
  const cwd = tempFolder();
  const db = createDeskDatabase(cwd).exec("ALTER TABLE tickets ADD status TEXT");
  t.after(() => db.close());
  const app = await startApp(t, db);
  const init = (url) => runCli(["init", "--from", "app.db", "--tables", "tickets", "--url", url], { cwd });
  assert.match((await init("app.example")).stderr, /--url: /);
  assert.match((await init(app.url)).stdout, /accounts link/);
  const draft = readFileSync(join(cwd, "config.json"), "utf8");
  assert.doesNotMatch(draft, /"scopes?"|1 = 0/);
  assert.match(
    draft,
    /GUESS.*\n *"headers".*\n.*GUESS.*\n *"whoami"[\s\S]*GUESS.*\n *"get": "\/api\/tickets\/\{id\}"/,
  );

  const mended = draft
    .replace('"Authorization": "Bearer {token}"', '"X-Api-Key": "{token}"')
    .replace('"/api/me", "subject": "id"', '"/me", "subject": "user.id"')
    .replace("/api/tickets/", "/tickets/")
    .replace(/^ {6}\/\/ (?=[ "}])/gm, "");
  writeFileSync(join(cwd, "config.json"), mended);
  assert.equal((await runCli(["accounts", "link"], { cwd, input: TOKENS[2] })).stdout, "2\n");
  const server = await startServer(t, cwd);
  const bob = mcpClient(server.endpoint, keyIn(cwd, { subject: "2" }));
  assert.deepEqual(await bob.eventNames(), ["tickets.created", "tickets.updated"]);
  const seen = await follow(bob, "tickets.created");
  db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0, 'new'), (2, 1, 1, 'Open', 1, 'new')");
  const events = await until(() =>
    seen().then(
      (all) => all.length > 0 && all,
      () => false,
    ),
  );
  assert.deepEqual(events, [{ id: "2", title: "Open", tool: "get_tickets" }]);
});
