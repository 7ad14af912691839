import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { test } from "node:test";
import { Accounts } from "../../src/auth/accounts/accounts.ts";
import { TokenCipher } from "../../src/auth/accounts/token-cipher.ts";
import { systemClock as clock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { apiSource, reply, startApp, TOKENS } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { listen, serveDocuments } from "../support/identity.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { createDeskDatabase } from "../support/sql-desk.ts";

async function withApp(t) {
  const cwd = tempFolder();
  const db = createDeskDatabase(cwd).exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
  t.after(() => db.close());
  const app = await startApp(t, db);
  const source = apiSource("app.db", app.url);
  const { origin: publicUrl } = await serveDocuments(t);
  /** Each finding as "status step: text remedy". */
  async function run(...words) {
    writeConfig(cwd, { source, publicUrl });
    const { sections } = JSON.parse((await runCli([...words, "--json"], { cwd })).stdout);
    return sections
      .filter(({ title }) => title !== "Public URL")
      .flatMap(({ findings }) => findings)
      .map(({ status, step, text, remedy = "" }) => `${status} ${step}: ${text} ${remedy}`)
      .join("\n");
  }
  function link() {
    const store = openStore(`${cwd}/data`);
    new Accounts({ store, clock, cipher: new TokenCipher(`${cwd}/data`) }).link(
      { subject: "1" },
      {},
      { token: TOKENS[1] },
    );
    store.close();
  }
  return { cwd, app, source, run, link };
}

test("check tries the API, whoami and each reading request, and never a writing one", async (t) => {
  const { app, run, link } = await withApp(t);
  assert.match(await run("check"), /ok api: .*\nhint whoami: There is nobody to ask as/);
  link();
  const findings = await run("check", "--subject", "1");
  assert.match(
    findings,
    /ok whoami.*ok sample: 1 would get.*ok request: GET \/tickets\/1.*ok request: GET \/me.*ok writes/s,
  );
  assert.doesNotMatch(findings, /problem|token-of/);
  assert.deepEqual([...new Set(app.requests.map(({ method }) => method))], ["GET"]);
});

test("check names a page in front of the API, a missing column, a dead token and an upstream that is down", async (t) => {
  const { app, source, run, link } = await withApp(t);
  link();
  source.upstream = { url: `${app.url}/mcp` };
  Object.assign(source.tools.get_ticket, { input: { number: "integer" }, get: "/tickets/{number}" });
  app.tokens.clear();
  assert.match(
    await run("check"),
    /problem whoami: .*no longer accepts.*problem tools: .*does not list.*problem request: number: the event's row does not give/s,
  );
  app.intercept = (_, response) => response.end("<html>");
  assert.match(await run("check"), /problem api: .*not JSON/);
});

test("why says that a token is missing or dead, and what to do", async (t) => {
  const { cwd, app, source, run, link } = await withApp(t);
  writeConfig(cwd, { source });
  const server = await startServer(t, cwd);
  await mcpClient(server.endpoint, await server.key("--subject", "1")).poll("created");
  assert.match(await run("why", "--subject", "1"), /problem account: No token/);
  link();
  assert.match(await run("why", "--subject", "1"), /ok account/);
  app.tokens.clear();
  assert.match((await server.cli("why", "--subject", "1")).stdout, /no longer accepts.*\n.*\/connections/);
});

test("check names an answer that proves nothing, and each field that the answer does not show", async (t) => {
  const { app, source, run, link } = await withApp(t);
  link();
  assert.match(await run("check"), /ok proof/);
  const answer = (body) =>
    Object.assign(app, { intercept: ({ url }, response) => url !== "/me" && response.end(body) });
  answer('{"error":"Denied"}');
  assert.match(await run("check"), /problem proof: .*does not hold the request's id.*"found".*"api\.error"/);
  answer('{"id":1}');
  assert.match(
    await run("check", "--subject", "1"),
    /would get \{"id":1\}.*hint proof: .*does not show title/s,
  );
  source.events.created.payload.title = { type: "string", withItem: true };
  assert.match(await run("check"), /ok proof/);
});

test("check fails without the key, and at another address until the tokens are moved there", async (t) => {
  const { cwd, app, source, run, link } = await withApp(t);
  link();
  writeConfig(cwd, { source });
  const server = await startServer(t, cwd);
  const moved = app.url.replace("127.0.0.1", "localhost");
  source.api.url = moved;
  app.requests.splice(0);
  assert.match(await run("check"), /problem accounts: .*linked at http:..127/);
  assert.match((await server.cli("reload")).stdout, /linked people wait.*accounts move.*\nReloaded/);
  assert.ok(app.requests.every(({ user, headers }) => user === undefined || !moved.includes(headers.host)));
  assert.match((await runCli(["accounts", "list"], { cwd })).stdout, /linked at another address/);
  assert.match(
    (await runCli(["accounts", "move"], { cwd })).stderr,
    /Moved 1 token from .* to http:..localhost/,
  );
  assert.doesNotMatch(await run("check"), /problem/);

  rmSync(`${cwd}/data/wakeline.key`);
  assert.match(await run("check"), /problem accounts: .*encrypted with another key/);
});

test("check tries a tool that no event names, says what a sample needs, and reports stray output", async (t) => {
  const { app, source, run, link } = await withApp(t);
  link();
  source.tools.get_team = {
    description: "Read",
    input: { team: "integer", id: "integer" },
    get: "/tickets/{id}?team={team}",
  };
  source.tools.in_sql = {
    description: "Read",
    input: { id: "integer" },
    query: "SELECT title FROM tickets WHERE id = :id",
    scope: "everyone",
  };
  assert.match(
    await run("check"),
    /With \{"id":1\} it returns 1 row.*hint request: .*no sample event supplies its input \(id, noteId\).*ok request: GET \/tickets\/1\?team=1/s,
  );
  app.intercept = ({ url }) => url === "/tickets/1" && 403;
  assert.match(
    await run("check", "--subject", "1"),
    /would not get .*, which needs the app to allow get_ticket/,
  );
  app.intercept = ({ url }, response) =>
    url === "/tickets/1" && reply(response, 'Notice: x\n{"id":1}', 200, { "content-type": "text/html" });
  assert.match(await run("check"), /hint request: GET \/tickets\/1, .*stray output/);
});

test("check gives each failure to reach the app its own remedy", async (t) => {
  const { cwd, app, source, run } = await withApp(t);
  const pem = `${cwd}/self-signed.pem`;
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1".split(" ");
  execFileSync("openssl", [...request, "-keyout", `${pem}.key`, "-out", pem], { stdio: "ignore" });
  const tls = await listen(t, createTlsServer({ key: readFileSync(`${pem}.key`), cert: readFileSync(pem) }));
  const stopped = createServer();
  const closed = await listen(t, stopped);
  stopped.close();
  for (const [url, intercept, remedy] of [
    [closed, undefined, /Nothing listens there/],
    [tls, undefined, /NODE_EXTRA_CA_CERTS/],
    [tls.replace("https", "http"), undefined, /begin source\.api\.url with https:/],
    [app.url.replace("http", "https"), undefined, /does not speak TLS/],
    [
      app.url,
      (_, response) => reply(response, "", 301, { location: `${tls}/me` }),
      /redirect to https:.*Set that to where the app is/,
    ],
    [app.url, () => 404, /no such path/],
    [app.url, () => 502, /Its own log says why/],
  ]) {
    source.api.url = url;
    app.intercept = intercept ?? app.intercept;
    assert.match(/problem api: .*/.exec(await run("check"))[0], remedy);
  }
});
