import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { check } from "../../src/operator/check/check.ts";
import { checkPublicUrl } from "../../src/operator/check/public-url.ts";
import { numbers } from "../detect/rig.ts";
import { configFile } from "../support/config-file.ts";
import { eachDatabase } from "../support/databases.ts";
import { openDesk } from "../support/desk.ts";
import { runCli } from "../support/server.ts";
import { problemsOf } from "./rig.ts";

async function run(path, subject?) {
  const sections = [];
  for await (const section of check(loadConfig(path), subject)) sections.push(section);
  const said = (title, step) =>
    sections
      .find((section) => section.title === title)
      .findings.filter((finding) => finding.step === step)
      .map(({ text, remedy }) => (remedy ? `${text} ${remedy}` : text));
  return { problems: problemsOf({ sections }), said };
}

const rows = Array.from({ length: 12_000 }, (_, i) => `(${i + 1}, ${1 + (i % 2)}, 'Ticket ${i + 1}', ${i})`);
const SCHEMA = `
  CREATE TABLE members (id INTEGER PRIMARY KEY, team INTEGER);
  INSERT INTO members VALUES (1, 1);
  CREATE TABLE tickets (id INTEGER PRIMARY KEY, team INTEGER, title VARCHAR(50), place INTEGER);
  INSERT INTO tickets VALUES ${rows.join()};`;

const scope = { team: "team" };
const event = (detect = {}, payload = {}) => ({
  description: "A ticket",
  tool: "get",
  scope,
  payload: { id: "string", ...payload },
  detect: { mode: "append", query: "SELECT * FROM tickets", key: "id", cursor: "id", ...detect },
});
const tool = (query) => ({ description: "Read", scope, input: { id: "string" }, query });

eachDatabase((engine) => {
  test("check passes what works, and names each thing that does not", async (t) => {
    const { address } = await engine.create(t, SCHEMA);
    const path = configFile({
      source: {
        ...address,
        views: { shown: "SELECT * FROM tickets WHERE team > 0" },
        member: "SELECT 1 FROM members WHERE id = :subject",
        scopes: { team: "SELECT team AS id FROM members WHERE id = :subject", bad: "SELECT id FROM gone" },
        tools: {
          get: tool("SELECT * FROM tickets WHERE id = :id"),
          blind: tool("SELECT title FROM tickets WHERE id = :id"),
        },
        events: {
          good: event(),
          viewed: event({ query: "SELECT * FROM shown" }),
          slow: event({ cursor: "place" }),
          missing: event({}, { body: "string" }),
          mistyped: event({}, { title: "integer" }),
          twins: event({ key: "team" }),
        },
      },
    });
    const { problems, said } = await run(path, "1");
    const expected = [
      /^Access: scopes.bad: .*gone/,
      /^Event missing: query: .*no column named body/,
      /^Event mistyped: types: 10,000 rows .*title.*"Ticket 12000"/,
      /^Event twins: key: Duplicate key/,
      /^Tool blind: query: .*no column named team/,
    ];
    assert.equal(problems.length, expected.length, problems.join("\n"));
    for (const [index, pattern] of expected.entries()) assert.match(problems[index], pattern);

    assert.match(said("Event good", "query")[0], /a sample of 10,000 rows in [\d,]+ ms/);
    assert.deepEqual(said("Event good", "index"), []);
    assert.deepEqual(said("Event viewed", "index"), []);
    assert.match(said("Event slow", "index")[0], /No index/);
    assert.deepEqual(said("Event good", "sample").slice(1), [
      '1 would get {"id":"11999"}',
      '1 would not get {"id":"12000"}, which needs team 2',
    ]);
    assert.deepEqual(readdirSync(dirname(path)), ["config.json"]);
  });

  test("check finds a NULL in the key beyond its sample", async (t) => {
    const { address } = await engine.create(
      t,
      `CREATE TABLE notes (id INTEGER PRIMARY KEY, team INTEGER, made INTEGER);
       INSERT INTO notes SELECT n, 1, NULLIF(n, 11000) FROM ${numbers(engine.type, 25_000)}`,
    );
    const query = "SELECT * FROM notes";
    const access = { member: "SELECT 1", scopes: { team: "SELECT 1 AS id" } };
    const events = { made: event({ query, key: ["id", "made"] }) };
    const path = configFile({ source: { ...address, ...access, tools: { get: tool(query) }, events } });
    assert.match((await run(path)).problems.join(), /The key \(id, made\) is NULL in 1 row/);
  });

  test("check names a cursor that misleads, and an id that may be used again", async (t) => {
    const { address } = await engine.create(
      t,
      `CREATE TABLE notes (id INTEGER PRIMARY KEY, team INTEGER, code VARCHAR(40), created_at VARCHAR(30));
       INSERT INTO notes VALUES (1, 1, '0b9c6f5e-8a51-4f3b-9d57-2f6f1f0c7a11', NULL), (2, 1, 'b', '2999-01-01')`,
    );
    const query = "SELECT * FROM notes";
    const events = {
      id: event({ query }),
      code: event({ query, cursor: "code" }),
      time: event({ query, cursor: "created_at" }),
    };
    const access = {
      member: "SELECT 1",
      scopes: { team: "SELECT team AS id FROM notes WHERE id = :subject" },
    };
    const path = configFile({ source: { ...address, ...access, tools: { get: tool(query) }, events } });
    const { problems, said } = await run(path);
    assert.deepEqual(problems, []);
    assert.match(said("Event code", "cursor").join(), /code holds random UUIDs/);
    assert.match(said("Event time", "cursor").join(), /created_at is NULL in some rows.*in the future: 2999/);
    assert.match(said("Event id", "key").join(), /after a restore.*Add "since": "created_at"/);
    assert.deepEqual([said("Event id", "cursor"), said("Event time", "key")], [[], []]);
  });
});

test("check reads a module's endless rows for a bounded time, and its exit code tells", async () => {
  const module = `export default ({ z, options }) => ({
    isMember: (subject) => subject === "ada",
    holds: (subject, scope, ids) => ids,
    events: { made: {
      description: "Made", tool: "get", scope: { team: options.column }, payload: z.object({ id: z.number() }),
      detect: { mode: "diff", key: "id", changes: { added: "added" },
        async *read() { for (let id = 0; ; id++) yield Array.from({ length: 500 }, (_, i) => ({ id: id * 500 + i, team: "red" })); } },
    } },
  });`;
  const checkWith = (column, ...flags) => {
    const path = configFile(
      { source: { type: "module", path: "source.mjs", options: { column } } },
      { "source.mjs": module },
    );
    return runCli(["check", "--config", path, ...flags]);
  };
  const [good, bad] = await Promise.all([checkWith("team"), checkWith("teamId", "--json")]);
  assert.equal(good.code, 0, good.stdout + good.stderr);
  assert.match(good.stdout, /hint +address: .* this machine only.*Found no problems/s);
  assert.ok(!good.stdout.includes("\x1b"));
  assert.equal(bad.code, 1);
  assert.deepEqual(problemsOf(JSON.parse(bad.stdout)), ["Event made: columns: No row has teamId."]);
});

test("check names the address that a proxy fails to serve, and a stripped Authorization", async (t) => {
  let forwards = (_request) => true;
  const proxy = createServer((request, response) =>
    forwards(request) ? desk.wakeline.nodeHandler(request, response) : response.writeHead(404).end(),
  );
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close().closeAllConnections());
  const origin = `http://127.0.0.1:${proxy.address().port}`;
  const desk = await openDesk(t, { publicUrl: `${origin}/events` });
  const { publicUrl, dataDir } = desk.options;
  const { settings } = loadConfig(
    configFile({ publicUrl, dataDir, source: { type: "module", path: "unused" } }),
  );
  const problems = async () =>
    (await checkPublicUrl(settings)).filter(({ status }) => status === "problem").map(({ text }) => text);

  assert.deepEqual(await problems(), []);
  forwards = ({ url }) => url.startsWith("/events/");
  assert.deepEqual(await problems(), [
    `${origin}/.well-known/oauth-protected-resource/events/mcp answers HTTP 404.`,
    `${origin}/.well-known/oauth-authorization-server/events answers HTTP 404.`,
  ]);
  forwards = (request) => {
    request.rawHeaders = request.rawHeaders.map((text) => text.replace(/^authorization$/i, "x-dropped"));
    return delete request.headers.authorization;
  };
  assert.deepEqual(await problems(), ["The Authorization header does not reach the server."]);
  forwards = () => false;
  assert.match((await problems()).join(), /events\/mcp answers HTTP 404/);
});
