import assert from "node:assert/strict";
import { test } from "node:test";
import { askApp } from "../../src/feed/access/ask-app.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { ApiClient } from "../../src/source/api/client.ts";
import { createCatalog } from "../../src/source/catalog.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { apiSource, callTool, openApiDesk, reply, startApp, TOKENS, textOf } from "../support/app-api.ts";
import { passUntil } from "../support/follow.ts";
import { serveDocuments } from "../support/identity.ts";
import { keptIn } from "../support/kept.ts";
import { createDeskDatabase } from "../support/sql-desk.ts";

/** Ada's agent, and an app that answers all but `whoami` as it is told. */
async function reading(t, edit) {
  const desk = await openApiDesk(t, edit);
  const ada = desk.actingAs("1");
  return {
    desk,
    async call(answer, name = "get_ticket", input = { id: 1 }) {
      desk.app.intercept = (request, response) =>
        request.url.endsWith("/me")
          ? reply(response, { user: { id: request.user } })
          : answer(response, request);
      return textOf(await callTool(ada, name, input));
    },
  };
}

test("only what may pass by itself says to try again", async (t) => {
  const { desk, call } = await reading(t);
  for (const [answer, told] of [
    [(r) => reply(r, { errors: ["Unknown field: colour"] }, 422), /HTTP 422: .*Unknown field: colour/],
    [(r) => reply(r, "Use a newer API", 400), /HTTP 400: Use a newer API/],
    [(r) => reply(r, "", 405), /HTTP 405/],
    [(r) => reply(r, "", 501), /HTTP 501/],
    [(r) => reply(r, ["x".repeat(5_000_000)]), /larger than 4 MiB/],
  ]) {
    const text = await call(answer);
    assert.match(text, /^Error: This cannot be read.*would fail again/);
    assert.match(text, told);
  }
  assert.match(
    await call((r) => reply(r, "All is well"), "get_note", { id: 1, noteId: 1 }),
    /not JSON: All is well/,
  );
  for (const answer of [() => 500, () => 502, () => 408, (r) => r.destroy(), () => 429])
    await assert.rejects(call(answer), /Try again shortly/);
  assert.doesNotMatch(JSON.stringify([desk.logged, keptIn(desk.dataDir)]), /colour/);
});

test("stray output around JSON is read past, but a page that holds JSON is a page", async (t) => {
  const { call } = await reading(t);
  const read = (text, type) => call((r) => reply(r, text, 200, { "content-type": type }));
  for (const [text, type] of [
    ['\ufeff\ufeff{"id":1}', "application/json"],
    [
      '<br />\n<b>Warning</b>: Undefined array key "a" in <b>x.php</b> on line <b>3</b><br />\n{"id":1}',
      "text/html",
    ],
    ['[debug] loaded{"id":1}', "text/html"],
    ['{"id":1}\n<!-- served in 0.1 s -->', "application/json"],
  ])
    assert.equal(await read(text, type), '{"id":1}');
  for (const [text, type] of [
    ['<html><script>{"id":1}', "text/html"],
    ['<p>Sign in<script>go({"id":1})</script>', "text/html"],
    ['{"error":NaN,"asked":{"id":1}', "application/json"],
    ['{"id":2}\n{"id":1}', "application/json"],
  ])
    assert.equal(await read(text, type), text);
});

test("a read follows a redirect only under api.url, and a write none", async (t) => {
  const elsewhere = await serveDocuments(t);
  const { desk, call } = await reading(t, ({ api }) => Object.assign(api, { url: `${api.url}/api` }));
  const via = (location, ...rest) =>
    call(
      (response, { url, user }) =>
        url === "/api/new" ? reply(response, { user }) : reply(response, "", 301, { location }),
      ...rest,
    );
  assert.equal(await via("/api/new"), '{"user":1}');
  assert.equal(await via(`${desk.app.url}/api/new`), '{"user":1}');
  assert.match(await via("/api/loop"), /^Error: .*a redirect to \/api\/loop/);
  desk.app.requests.length = 0;
  for (const location of [
    `${elsewhere.origin}/api/new?key=secret`,
    "/api-old/new",
    "/api/../new",
    "/api/%2e%2e/new",
    "/api/..%2Fnew",
    "/api/..;/new",
    "http://[",
  ]) {
    const text = await via(location);
    assert.match(text, /^Error: .*redirect.*not followed/);
    assert.doesNotMatch(text, /secret/);
  }
  assert.match(await via("/api/new", "add_note", { id: 1, text: "Hi" }), /outcome is unknown/);
  assert.deepEqual(
    [elsewhere.requests, desk.app.requests.filter(({ url }) => url.includes("new"))],
    [[], []],
  );
});

test("an expression that takes too long gets a clear error, and other calls are answered meanwhile", async (t) => {
  const { call } = await reading(t, ({ tools }) => {
    const picking = (pick) => ({ ...tools.get_ticket, pick });
    Object.assign(tools, {
      users: picking("$distinct(journals.user)"),
      backtrack: picking("$contains(text, /^(a+)+$/)"),
      pairs: picking("journals[user.id in $$.journals[user.id < 0].user.id]"),
      first: picking("$distinct(journals[[0..2]].user.id)"),
    });
  });
  const journals = Array.from({ length: 60_000 }, (_, id) => ({ user: { id, name: `user${id}` } }));
  const answer = (response, { url }) =>
    reply(response, url === "/tickets/1" ? { journals, text: `${"a".repeat(64)}!` } : { id: 2 });
  // On the server's own thread, these would run for minutes, or for ever.
  for (const name of ["users", "backtrack", "pairs"]) {
    const slow = call(answer, name);
    assert.equal(await call(answer, "get_ticket", { id: 2 }), '{"id":2}');
    assert.match(await slow, /^Error: This cannot be read .*takes more than 2 seconds/);
  }
  assert.equal(
    await call((response) => reply(response, { journals: journals.slice(0, 9) }), "first"),
    "[0,1,2]",
  );
});

/** What the app's answer says of the event of ticket 1, whose tool is this. */
async function verdict(t, tool, answer, api = {}) {
  const db = createDeskDatabase();
  const app = await startApp(t, db);
  const config = apiSource(db.name, app.url);
  config.tools.get_ticket = { description: "Read", input: { id: "integer" }, ...tool };
  Object.assign(config.api, api);
  const source = createSqlSource(config);
  t.after(() => source.close().then(() => db.close()));
  app.intercept = (request, response) => answer(response, request);
  const row = { id: 1, team: 3, title: "Hers", code: 77 };
  const access = {
    newCheck: () => ({ presentRow: async () => ({ row }), keepHeld: async (_, all) => all }),
  };
  const asker = { api: new ApiClient(source.api, systemClock), access, clock: systemClock };
  const event = { data: row, scope: {}, recordedAt: Date.now() };
  return (
    await askApp(asker, createCatalog(source).events.get("created"), event, {
      login: { subject: "1", token: TOKENS[1] },
    })
  ).type;
}

const get = "/tickets/{id}";
const rpc = {
  post: "/rpc",
  reads: true,
  body: { jsonrpc: "2.0", id: 1, method: "ticket", params: ["{id}"] },
};
const first = { before: { code: { get: "/code", pick: "code" } }, get: "/tickets/{id}?code={code}" };
const json = (body, status) => (response) => reply(response, body, status);
const moved =
  (body, status) =>
  (response, { url }) =>
    url === "/new" ? reply(response, body, status) : reply(response, "", 301, { location: "/new" });
const afterCode =
  (body, status) =>
  (response, { url }) =>
    url === "/code" ? reply(response, { code: 77 }, status) : reply(response, body);

for (const [what, expected, tool, answer, api] of [
  ["text that names the item", "none", { get }, json("ticket 1")],
  ["422", "none", { get }, json({ id: 1 }, 422)],
  ["an empty list", "refused", { get }, json([])],
  ["a pick of an empty list", "refused", { get, pick: "hits" }, json({ id: 1, hits: [] })],
  [
    "an expression that never ends",
    "none",
    { get, found: "($f := function() { $f() }; $f())" },
    json({ id: 1 }),
  ],
  ["a form that reads", "yes", { post: "/find", reads: true, form: { ticket: "{id}" } }, json({ id: 1 })],
  [
    "a form that is answered with another item",
    "none",
    { post: "/find", reads: true, form: { ticket: "{id}" } },
    json({ id: 2 }),
  ],
  ["JSON-RPC's result", "yes", rpc, json({ jsonrpc: "2.0", id: 1, result: { id: 1 } })],
  ["JSON-RPC's echo of the call's id", "none", rpc, json({ jsonrpc: "2.0", id: 1, result: null })],
  [
    "JSON-RPC's error",
    "refused",
    rpc,
    json({ jsonrpc: "2.0", id: 1, error: { message: "No" } }),
    { error: "error.message" },
  ],
  [
    "a GraphQL error on line 1",
    "none",
    { get },
    json({ data: null, errors: [{ locations: [{ line: 1 }] }] }),
  ],
  ["the item, after a before", "yes", first, afterCode({ id: 1 })],
  ["only what before fetched", "none", first, afterCode({ code: 77 })],
  ["a refused before", "none", first, afterCode({ id: 1 }, 403)],
  ["a redirect without found", "none", { get }, moved({ id: 2, parent: 1 })],
  ["a refusal behind such a redirect", "none", { get }, moved({}, 403)],
  [
    "a redirect where found compares a part of the address",
    "none",
    { input: { team: "integer", id: "integer" }, get: "/{team}/{id}", found: "id = $id" },
    moved({ id: 1 }),
  ],
  ["a redirect to the item", "yes", { get, found: "id = $id" }, moved({ id: 1 })],
  ["a redirect to another item", "refused", { get, found: "id = $id" }, moved({ id: 2, parent: 1 })],
]) {
  test(`of an event, ${what} says: ${expected}`, async (t) =>
    assert.equal(await verdict(t, tool, answer, api), expected));
}

test("a write that is answered with a crash or a notice is not called done", async (t) => {
  const { call } = await reading(t);
  const write = (text, status, type) =>
    call((r) => reply(r, text, status, { "content-type": type }), "add_note", { id: 1, text: "Hi" });
  for (const answer of [
    ["Fatal error: out of memory", 200, "text/html"],
    ["<h1>Down for maintenance</h1>", 202, "text/html"],
    ['{"note":{"id"', 200, "application/json"],
  ])
    assert.match(await write(...answer), /^Error: The outcome is unknown/);
  for (const answer of [
    ["OK", 200, "text/html"],
    ["Created", 201, "application/json"],
  ])
    assert.match(await write(...answer), /"done":true/);
});

test("a file that holds JSON reaches the agent as it is written", async (t) => {
  const { call } = await reading(t, ({ api, tools }) => {
    api.error = "error";
    tools.get_file = { ...tools.get_ticket, headers: { Accept: "text/plain" } };
  });
  const file = (text, tool) => call((r) => reply(r, text, 200, { "content-type": "text/plain" }), tool);
  assert.equal(await file('{ "version": 1.10 }'), '{ "version": 1.10 }');
  assert.equal(await file('{ "error": "Not found" }', "get_file"), '{ "error": "Not found" }');
});

test("an operator's key in a request's query is in no result and no record", async (t) => {
  const { desk, call } = await reading(t, ({ tools }) => {
    tools.add_note.post += "?api_key=the-operators-key";
  });
  const result = await call((r, { url }) => reply(r, { url }), "add_note", { id: 1, text: "Hi" });
  const kept = JSON.stringify([result, await desk.admin.calls()]);
  assert.deepEqual(kept.match(/api_key=[^"\\]+/g), ["api_key=[hidden]", "api_key=[hidden]"]);
});

test("an argument inside the quotes of some JSON, or in a cookie, stays one value", async (t) => {
  const { call } = await reading(t, ({ tools }) => {
    const get = '/tickets?filter={"title":"{text}"}';
    tools.find = { description: "Find", input: { text: "string" }, get, headers: { Cookie: "lang={text}" } };
  });
  const echo = (r, { url }) => reply(r, JSON.parse(new URL(url, "http://app").searchParams.get("filter")));
  const text = 'a","owner":"b\\';
  assert.deepEqual(JSON.parse(await call(echo, "find", { text })), { title: text });
  assert.match(await call(echo, "find", { text: "en; admin=1" }), /^Error: .*goes in a cookie/);
});

test("what a write's step fetched is hidden in its read-back", async (t) => {
  const { call } = await reading(t, ({ tools }) =>
    Object.assign(tools.add_note, {
      before: { csrf: { get: "/csrf", pick: "token" } },
      readBack: { get: "/last", pick: "token" },
    }),
  );
  const answer = (r) => reply(r, { token: "a-csrf-token" });
  assert.equal(await call(answer, "add_note", { id: 1, text: "Hi" }), '"[hidden]"');
});

test("a step that looks up a hidden item refuses its event, and holds up no other", async (t) => {
  const desk = await openApiDesk(t, ({ tools }) => {
    tools.get_ticket.before = { title: { get: "/tickets/{id}", pick: "ticket.id" } };
  });
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0), (2, 2, 2, 'His', 0)");
  const page = await passUntil(desk, () => bob.poll("created", cursor).then((one) => one.events[0] && one));
  assert.deepEqual([page.events.map(({ data }) => data.id), page.truncated], [[2], false]);
});
