// Runs the example with which each page begins. The apps' recipes run in test/presets, beside the real apps.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import { parse } from "jsonc-parser";
import { z } from "zod";
import { createWakeline, defineTool } from "../../src/index.ts";
import { callTool } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { forumSource, startForum } from "../support/forum.ts";
import { sample } from "../support/sample.ts";
import { BIN, runCli, startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { startWatch } from "../support/watch.ts";

const blocksOf = (file) =>
  Array.from(readFileSync(file, "utf8").matchAll(/^```\w+\n(.*?)^```/gms), ([, block]) => block);
const exampleOf = (page) => blocksOf(`docs/${page}.md`)[0];

/** Runs shell lines in `cwd`, and returns what they print. It rejects if one of them fails. */
async function shell(cwd, lines, env = {}) {
  const script = `wakeline() { "${process.execPath}" "${BIN}" "$@"; }\n${lines}`;
  const { stdout } = await promisify(execFile)("sh", ["-ec", script], {
    cwd,
    env: { ...process.env, ...env },
  });
  return stdout;
}

/** The sample help desk, served under its own config or under `config`. Ada is in team 1, and Ben in team 2. */
async function serveDesk(t, config = undefined, sql = "") {
  const desk = await sample(t);
  desk.app.exec(sql);
  if (config) writeConfig(desk.folder, config);
  const server = await startServer(t, desk.folder);
  const connect = async (subject) => mcpClient(server.endpoint, await server.key("--subject", subject));
  return { ...desk, server, connect };
}

/** Serves a page's config beside an app that answers each path of `answers`, to Ada's token alone. She is user 1. */
async function serveBesideApp(t, config, answers, env = {}) {
  const token = "token-of-ada-0123456789";
  const app = createServer(({ url, headers }, response) => {
    const isAda = Object.values(headers).some((value) => value.includes(token));
    response.writeHead(isAda ? (answers[url] ? 200 : 404) : 401, { "content-type": "application/json" });
    response.end(JSON.stringify((isAda && answers[url]) || {}));
  }).listen(0, "127.0.0.1");
  await once(app, "listening");
  t.after(() => app.close().closeAllConnections());
  config.source.api.url = `http://127.0.0.1:${app.address().port}`;
  const [cwd, variables] = [tempFolder(), { ...env, READER: token }];
  writeConfig(cwd, { ...config, sweepSeconds: 1 });
  await runCli(["accounts", "link"], { cwd, env: variables, input: token });
  const server = await startServer(t, cwd, { env: variables });
  return { server, ada: mcpClient(server.endpoint, await server.key("--subject", "1")) };
}

const arrivalsOf = (events) => until(async () => ((await events()).length > 0 ? events() : undefined));

test("the README's recipe is the Gitea page's, after the presets page's first steps", () => {
  const tested = [exampleOf("presets"), blocksOf("docs/presets.md")[1], blocksOf("docs/gitea.md")[1]].join();
  for (const line of blocksOf("README.md")[0].split("\n"))
    assert.ok(tested.includes(line.replace(/ +[&#].*/, "")), line);
});

test("configuration: the whole config sends a new ticket to its team", async (t) => {
  const { connect, open } = await serveDesk(t, parse(exampleOf("configuration")));
  const events = await follow(await connect("1"), "ticket.created");
  open(2, "Ben's");
  open(1, "Ada's");
  assert.deepEqual(await arrivalsOf(events), [{ ticketId: "5", title: "Ada's", tool: "get_ticket" }]);
});

test("access: a ticket is shown to its team alone", async (t) => {
  const { connect } = await serveDesk(t, parse(exampleOf("access")));
  const read = async (subject) => (await connect(subject)).rows("get_ticket", { ticketId: "1" });
  assert.equal((await read("1")).length, 1);
  assert.deepEqual(await read("2"), []);
});

test("detection: an old draft is announced when it is published", async (t) => {
  const { connect, app } = await serveDesk(
    t,
    parse(exampleOf("detection")),
    `CREATE TABLE posts (id INTEGER PRIMARY KEY, title, body, published, created_at DEFAULT CURRENT_TIMESTAMP);
     INSERT INTO posts (title, published) VALUES ('Draft', 0), ('Known', 1)`,
  );
  const events = await follow(await connect("1"), "post.published");
  app.exec("UPDATE posts SET published = 1");
  assert.deepEqual(await arrivalsOf(events), [{ id: "1", title: "Draft", tool: "list_posts" }]);
});

test("api: the app confirms a new issue, with SQLite in PostgreSQL's place", async (t) => {
  const db = new Database(join(tempFolder(), "app.db"));
  t.after(() => db.close());
  db.exec(`CREATE TABLE users (id INTEGER, created_on, status); INSERT INTO users VALUES (1, '2025-01-06', 1);
           CREATE TABLE issues (id INTEGER PRIMARY KEY, subject)`);
  const { source } = parse(exampleOf("api"));
  const { ada } = await serveBesideApp(
    t,
    { source: { ...source, type: "sqlite", path: db.name, url: undefined } },
    {
      "/users/current.json": { user: { id: 1, login: "ada" } },
      "/issues/1.json": { issue: { id: 1, subject: "Hers" } },
    },
  );
  const events = await follow(ada, "issue.created");
  db.exec("INSERT INTO issues (subject) VALUES ('Hers')");
  assert.deepEqual(await arrivalsOf(events), [{ issueId: 1, title: "Hers", tool: "get_issue" }]);
});

test("no-database: one event comes from the list, and one from the hook", async (t) => {
  const [task, list, secret] = [{ id: 7, title: "Fix the footer" }, [], "the secret of the hook"];
  const { server, ada } = await serveBesideApp(
    t,
    parse(exampleOf("no-database")),
    { "/me": { id: 1, created_at: "2025-01-06" }, "/tasks?sort=newest": list, "/tasks/7": task },
    { HOOK_SECRET: secret },
  );
  const watches = [await follow(ada, "task.created"), await follow(ada, "task.closed")];
  list.push(task);
  const body = JSON.stringify({ action: "closed", task });
  const headers = {
    "x-hub-signature-256": `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`,
  };
  await fetch(`${server.url}/hooks/tasks`, { method: "POST", headers, body });
  for (const events of watches) assert.deepEqual(await arrivalsOf(events), [{ ...task, tool: "get_task" }]);
});

test("sign-in: a code and a key are made, and offboarding ends the key", async (t) => {
  const { folder, server } = await serveDesk(t);
  const [invite, create, offboard] = exampleOf("sign-in").split("\n");
  assert.match(await shell(folder, invite), /(\w{5}-){3}\w{5}/);
  const client = mcpClient(server.endpoint, (await shell(folder, create)).trim());
  assert.deepEqual(await client.eventNames(), ["ticket.created", "ticket.updated", "paged"]);
  await shell(folder, offboard);
  assert.equal((await client.send("events/list")).status, 401);
});

test("agents: one write is approved, and the other declined", async (t) => {
  const [forum, folder] = [await startForum(t), tempFolder()];
  writeConfig(folder, { source: forumSource(forum) });
  const server = await startServer(t, folder);
  const [create, list, approve, decline] = exampleOf("agents").split("\n");
  const agent = mcpClient(server.endpoint, (await shell(folder, create)).trim());
  for (const text of ["Yes", "No"]) await callTool(agent, "reply", { topicId: 1, text });
  const [id] = (await shell(folder, list)).split(" ");
  await shell(folder, `${approve.replace("ID", id)}\n${decline}`);
  assert.deepEqual(
    forum.comments().map(({ text }) => text),
    ["Yes"],
  );
  assert.equal(await shell(folder, list), "");
});

test("local-agents: the command gets the event", async (t) => {
  const { folder, server, open } = await serveDesk(t);
  const [, words] = /^wakeline watch (.*)/m.exec(exampleOf("local-agents"));
  const args = words.match(/'[^']*'|\S+/g).map((word) => word.replaceAll("'", ""));
  const env = { WAKELINE_URL: server.endpoint, WAKELINE_KEY: await server.key("--subject", "1") };
  await startWatch(t, folder, args, env).says("Watching");
  open(1, "On a laptop");
  const file = join(folder, "events.jsonl");
  await until(() => existsSync(file) && readFileSync(file, "utf8").includes("On a laptop"));
});

test("protocol: the second poll brings what has happened since the first", async (t) => {
  const { folder, server, open } = await serveDesk(t);
  const env = { WAKELINE_KEY: await server.key("--subject", "1") };
  const curl = exampleOf("protocol").replace("8787", server.port);
  const poll = async (cursor) =>
    JSON.parse(await shell(folder, curl.replace("null", JSON.stringify(cursor)), env)).result;
  const { cursor } = await poll(null);
  open(1, "By hand");
  const [{ data }] = await arrivalsOf(async () => (await poll(cursor)).events);
  assert.equal(data.title, "By hand");
});

test("deployment and troubleshooting: their commands work beside a running server", async (t) => {
  const { folder, config, server, connect, open } = await serveDesk(t);
  const events = await follow(await connect("1"), "ticket.created");
  open(1, "Followed");
  await arrivalsOf(events);
  writeConfig(folder, { ...config, name: "Renamed" });
  await shell(folder, exampleOf("deployment"));
  assert.match(await (await fetch(server.url)).text(), /Renamed/);
  assert.ok(existsSync(join(folder, "wakeline.bak")));
  assert.match(await shell(folder, exampleOf("troubleshooting")), /Item 4\n +ok +seen/);
});

test("chatgpt: the public address is what an OAuth client is told", async (t) => {
  const { publicUrl } = parse(exampleOf("chatgpt"));
  const { server } = await serveDesk(t, { ...parse(exampleOf("configuration")), publicUrl });
  const answer = await fetch(`http://127.0.0.1:${server.port}/.well-known/oauth-protected-resource/mcp`);
  assert.equal((await answer.json()).resource, `${publicUrl}/mcp`);
});

test("embedding: the program serves its event", async (t) => {
  const program = exampleOf("embedding")
    .replace(/^import .*/gm, "")
    .replace("data/wakeline", tempFolder());
  const host = {
    createWakeline: (options) => {
      const wakeline = createWakeline(options);
      t.after(() => wakeline.stop());
      return wakeline;
    },
    defineTool,
    z,
    app: { use() {}, get() {} },
    users: { findActive: () => ({ createdAt: "2025-01-06" }) },
    lists: { readableBy: (_subject, ids) => ids },
    todos: { findAll: ({ id }) => [{ id, listId: "home" }] },
  };
  const file = join(tempFolder(), "program.mjs");
  writeFileSync(file, `export default async ({ ${Object.keys(host)} }) => { ${program}; return wakeline; }`);
  const wakeline = await (await import(file)).default(host);
  const client = mcpClient("https://todo.example/agents/mcp", await wakeline.createKey("ada"), {
    fetch: wakeline.fetch,
  });
  const events = await follow(client, "todo.added");
  await wakeline.emit("todo.added", { id: 8, listId: "home" });
  assert.deepEqual(await arrivalsOf(events), [{ id: 8, tool: "get_todo" }]);
  assert.deepEqual(await client.rows("get_todo", { id: 8 }), [{ id: 8, listId: "home" }]);
});
