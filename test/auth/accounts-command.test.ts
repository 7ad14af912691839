import assert from "node:assert/strict";
import { dirname } from "node:path";
import { test } from "node:test";
import { apiSource, callTool, startApp, TOKENS } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { createDeskDatabase } from "../support/sql-desk.ts";

async function configure(t) {
  const db = createDeskDatabase();
  t.after(() => db.close());
  const [app, cwd] = [await startApp(t, db), dirname(db.name)];
  writeConfig(cwd, { source: apiSource(db.name, app.url) });
  const link = (input) => runCli(["accounts", "link"], { cwd, input });
  return { db, app, cwd, link };
}

test("the operator links, lists and unlinks a token beside a running server, and makes a key that acts", async (t) => {
  const { db, cwd, link } = await configure(t);
  db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Help', 0)");
  const server = await startServer(t, cwd);
  const made = await server.cli("keys", "create", "--subject", "1", "--act");
  assert.match(made.stderr, /no live token.*accounts link/);
  const agent = mcpClient(server.endpoint, made.stdout.trim());
  const addNote = async (client) => (await callTool(client, "add_note", { id: 1, text: "Hello" })).isError;

  assert.equal((await link(`${TOKENS[1]}\n`)).stdout, "1\n");
  assert.ok(!(await addNote(agent)));
  assert.ok(
    !(await addNote(mcpClient(server.endpoint, await server.key("--subject", "1", "--tools", "add_note")))),
  );
  await assert.rejects(
    addNote(mcpClient(server.endpoint, await server.key("--subject", "1"))),
    /not allowed to act/,
  );
  const { stdout } = await server.cli("accounts", "list");
  assert.match(stdout, /1 +user1 +linked/);
  assert.ok(!stdout.includes(TOKENS[1]));

  assert.equal((await server.cli("accounts", "unlink", "--subject", "1")).code, 0);
  assert.ok(await addNote(agent));
  assert.deepEqual(JSON.parse((await server.cli("accounts", "list", "--json")).stdout), []);
});

test("the commands name what is wrong with their input, and never repeat a token", async (t) => {
  const { app, cwd, link } = await configure(t);
  app.tokens.set("secret-of-a-stranger", 9);
  app.intercept = ({ user }) => user === 2 && 502;
  for (const [run, message] of [
    [() => link(""), /is empty/],
    [() => link("secret-but-wrong"), /does not accept/],
    [() => link("secret-of-a-stranger"), /"9", for whom "member" returns no row/],
    [() => link(TOKENS[2]), /cannot say whose.*502/],
    [() => runCli(["accounts", "unlink", "--subject", "1"], { cwd }), /has no token/],
    [() => runCli(["keys", "create", "--workspace", "--act"], { cwd }), /Only a key with --subject/],
    [
      () => runCli(["keys", "create", "--workspace", "--tools", "add_note"], { cwd }),
      /Only a key with --subject/,
    ],
  ]) {
    const { code, stdout, stderr } = await run();
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, message);
    assert.doesNotMatch(stderr, /secret-|token-of/);
  }
});
