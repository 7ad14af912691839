import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { createCatalog } from "../../src/source/catalog.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { openStore } from "../../src/store/open.ts";
import { apiSource, callTool, openApiDesk, reply, TOKENS, textOf } from "../support/app-api.ts";
import { openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";

const NOTE = { id: 1, text: "On it" };

async function withTicket(t) {
  const desk = await openApiDesk(t);
  desk.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0), (2, 1, 1, 'Open', 1)");
  return {
    desk,
    ada: desk.actingAs("1"),
    writes: () => desk.app.requests.filter(({ method }) => method !== "GET"),
    records: async () => (await desk.admin.calls()).map(({ at, connection, ...call }) => call),
  };
}

test("a write is made as the person, with its arguments as data, and is recorded", async (t) => {
  const { ada, writes, records } = await withTicket(t);
  const text = '"}, {id} </b>';
  assert.equal(textOf(await callTool(ada, "add_note", { id: "1", text })), '{"done":true,"status":204}');
  assert.deepEqual(
    writes().map(({ url, user, body }) => [url, user, body]),
    [["/tickets/1/notes", 1, { note: { text } }]],
  );
  assert.deepEqual(await records(), [
    { subject: "1", tool: "add_note", writes: true, outcome: "ok", detail: "POST /tickets/1/notes" },
  ]);
});

test("a read gives the app's answer or the part that is picked, and nothing picked is not found", async (t) => {
  const { desk, ada } = await withTicket(t);
  assert.equal((await callTool(ada, "get_ticket", { id: 1 })).structuredContent.ticket.title, "Hers");
  assert.deepEqual((await callTool(ada, "get_note", { id: 1, noteId: 1 })).structuredContent, {
    id: 1,
    text: "First",
  });
  assert.match(textOf(await callTool(ada, "get_note", { id: 1, noteId: 2 })), /^Error: .*Not found/);
  assert.match(textOf(await callTool(desk.as("2"), "get_ticket", { id: 1 })), /^Error: .*403/);
});

test("watching is no authority to act, and annotations tell the truth", async (t) => {
  const { desk, ada, writes } = await withTicket(t);
  const named = desk.keyFor({ role: "subject", subject: "1", tools: ["get_ticket", "add_note"] });
  for (const client of [
    desk.as("1"),
    named,
    desk.keyFor({ role: "workspace", subject: null, acts: "all" }),
  ]) {
    assert.ok(!(await client.toolNames()).includes("add_note"));
    await assert.rejects(callTool(client, "add_note", NOTE), { code: -32602 });
  }
  assert.deepEqual(writes(), []);
  const { tools } = await ada.call("tools/list");
  const hints = (name) => tools.find((tool) => tool.name === name).annotations;
  assert.deepEqual(
    [hints("get_ticket").readOnlyHint, hints("add_note").readOnlyHint, hints("add_note").idempotentHint],
    [true, false, false],
  );
});

test("a refusal is a tool error with the app's reason", async (t) => {
  const { desk, ada, records } = await withTicket(t);
  assert.match(
    textOf(await callTool(ada, "add_note", { id: 1, text: "" })),
    /^Error: The app refused: HTTP 422 .*Text cannot be blank/,
  );
  assert.match(
    textOf(await callTool(desk.actingAs("2"), "add_note", NOTE)),
    /^Error: The app refused: HTTP 403/,
  );
  assert.deepEqual(
    (await records()).map(({ outcome }) => outcome),
    ["refused", "refused"],
  );
});

test("a write without an answer is sent once, is on record before it leaves, and is reported as unknown", async (t) => {
  const { desk, ada, writes, records } = await withTicket(t);
  const answers = [
    (response) => response.destroy(),
    () => 502,
    (response) => response.writeHead(307, { location: "/tickets/2/notes" }).end(),
  ];
  for (const [i, answer] of answers.entries()) {
    let recorded: number | undefined;
    desk.app.intercept = ({ method }, response) => {
      // Read at once: a page could be made after the answer has come.
      recorded = keptIn(desk.dataDir, "add_note", "unknown").length;
      return method === "POST" && answer(response);
    };
    assert.match(textOf(await callTool(ada, "add_note", NOTE)), /^Error: The outcome is unknown/);
    assert.deepEqual(
      [writes().length, recorded, (await records()).at(-1).outcome],
      [i + 1, i + 1, "unknown"],
    );
  }
});

test("a dead token does not write as a visitor", async (t) => {
  const { desk, ada, writes } = await withTicket(t);
  desk.app.tokens.delete(TOKENS[1]);
  assert.match(
    textOf(await callTool(ada, "add_note", { id: 2, text: "Hi" })),
    /^Error: .*link their account/,
  );
  assert.deepEqual(writes(), []);
});

test("a dead token does not read as a visitor", async (t) => {
  const { desk, ada } = await withTicket(t);
  desk.app.tokens.delete(TOKENS[1]);
  assert.match(textOf(await callTool(ada, "get_ticket", { id: 2 })), /^Error: .*link their account/);
});

test("a tool in code that writes has its scope checked before it runs, and may refuse", async (t) => {
  const desk = await openDesk(t);
  const { tickets, source } = desk.host;
  tickets.set("1", { id: "1", team: "red" }).set("2", { id: "2", team: "blue" });
  await desk.restart(() => {
    source.tools.rename = {
      description: "Rename a ticket",
      writes: true,
      scope: { team: "team" },
      input: z.object({ id: z.string(), title: z.string() }),
      target: ({ id }) => tickets.get(id),
      run({ id, title }, { refuse }) {
        if (title === "") refuse("A ticket needs a title");
        if (title === "crash") throw new Error("SELECT secret");
        return [Object.assign(tickets.get(id), { title })];
      },
    };
  });
  const store = openStore(desk.options.dataDir);
  const ada = desk.clientFor(
    createKey(new Connections(store, desk.clock), { role: "subject", subject: "ada", acts: ["rename"] }).key,
  );
  store.close();
  const rename = async (id, title) => textOf(await callTool(ada, "rename", { id, title }));

  assert.equal(await rename("1", "Mine"), '{"rows":[{"id":"1","team":"red","title":"Mine"}]}');
  assert.deepEqual(
    [await rename("2", "Theirs"), tickets.get("2").title],
    [await rename("3", "Nobody's"), undefined],
  );
  assert.equal(await rename("1", ""), "Error: A ticket needs a title");
  assert.match(await rename("1", "crash"), /^Error: The outcome is unknown \(the tool failed\)/);
  assert.ok(!(await desk.as("ada").toolNames()).includes("rename"));

  delete source.tools.rename.target;
  assert.throws(() => createCatalog(source), /rename\.scope: "team" is checked before the tool runs/);
});

for (const [edit, message] of [
  [(s) => delete s.api, /get_ticket\.get: a request needs source\.api/],
  [
    (s) => Object.assign(s.api, { headers: { "X-Api-Key": "the operator's" } }),
    /api\.headers: must say who is asking/,
  ],
  [(s) => Object.assign(s.api, { url: "https://me:pw@app.example" }), /api\.url: must have no query/],
  [
    (s) => Object.assign(s.tools.get_ticket, { get: "https://elsewhere.example/{id}" }),
    /get: must be a path under api\.url/,
  ],
  [(s) => Object.assign(s.tools.get_ticket, { get: "/t/{token}" }), /\{token\} is not an argument/],
  [(s) => Object.assign(s.tools.get_ticket, { query: "SELECT 1" }), /one query or one request/],
  [(s) => Object.assign(s.tools.get_note, { pick: "notes[" }), /pick: is not a JSONata expression/],
  [(s) => Object.assign(s.events.created, { tool: "add_note" }), /"add_note" writes/],
  [
    (s) =>
      Object.assign(s.events.created.detect, { mode: "diff", changes: { gone: "removed" } }) &&
      delete s.events.created.detect.cursor,
    /gone: a deleted item can be confirmed for nobody.*parent/,
  ],
  [
    (s) =>
      Object.assign(s.tools, {
        close: { description: "x", scope: "everyone", query: "UPDATE tickets SET isOpen = 0" },
      }),
    /close\.query: Wakeline never writes.*source\.api/,
  ],
  [
    (s) => Object.assign(s.tools.add_note, { form: { text: "{text}" } }),
    /form: a request has a "body" or a "form"/,
  ],
  [(s) => Object.assign(s.tools.get_ticket, { reads: true }), /reads: only a post takes it/],
  [
    (s) => Object.assign(s.tools.get_ticket, { before: { x: { post: "/x", pick: "x" } } }),
    /before\.x\.post: this request must change nothing/,
  ],
  [
    (s) => Object.assign(s.tools.get_ticket, { before: { id: { get: "/x", pick: "x" } } }),
    /before\.id: \{id\} is a placeholder already/,
  ],
  [(s) => Object.assign(s.tools.get_ticket, { before: { x: { get: "/x" } } }), /before\.x\.pick: is missing/],
  [
    (s) => Object.assign(s.tools.get_ticket, { headers: { "X-Key": "{password}" } }),
    /headers: \{password\} is not an argument/,
  ],
  [(s) => Object.assign(s.tools.get_ticket.input, { id: "integer[]" }), /get: \{id\} is a list/],
  [
    (s) => Object.assign(s.tools.get_ticket.input, { id: { type: "integer", optional: true } }),
    /get: the path cannot do without \{id\}/,
  ],
  [
    (s) => Object.assign(s.api, { whoami: { post: "/me", subject: "id" } }),
    /whoami\.post: this request must change nothing/,
  ],
  [(s) => Object.assign(s.api, { whoami: { subject: "id" } }), /whoami\.get: is missing/],
  [
    (s) => Object.assign(s.api, { headers: {}, login: { a: { get: "/x" } } }),
    /login: must say who is signing in/,
  ],
  [
    (s) => Object.assign(s.api, { login: { a: { get: "/x?b={b}" }, b: { get: "/y", pick: "b" } } }),
    /login\.a\.get: \{b\} is picked by a later step/,
  ],
  [
    (s) => Object.assign(s.api.headers, { "X-Session": "{session}" }),
    /X-Session: can hold only the placeholders/,
  ],
  [
    (s) => Object.assign(s.tools.add_note, { body: { query: 'mutation { add(text: "{text}") }' } }),
    /query: \{text\} could change the query/,
  ],
  [
    (s) =>
      (s.tools.find = {
        description: "Finds",
        input: { key: "string" },
        get: "/g?query=query+%7Ba(key:{key})%7D",
      }),
    /find\.get: \{key\} could change the query/,
  ],
  [
    (s) => Object.assign(s.tools.add_note, { body: { query: "mutation { add {id} }" } }),
    /write \{ id \} with spaces/,
  ],
  [
    (s) => Object.assign(s.tools.add_note, { reads: true, body: { query: "mutation { add }" } }),
    /reads: a mutation changes something/,
  ],
  [
    (s) =>
      Object.assign(s.tools, {
        some: { description: "x", scope: "everyone", input: { ids: "integer[]" }, query: "SELECT 1" },
      }),
    /input\.ids: only a request/,
  ],
  [
    (s) => Object.assign(s.tools, { get_ticket: { description: "x", scope: "everyone", query: "SELECT 1" } }),
    /created\.scope: is missing/,
  ],
  [
    (s) =>
      Object.assign(s, { upstream: { url: "http://127.0.0.1:1/mcp" } }) &&
      Object.assign(s.events.created, { tool: "theirs" }),
    /created\.scope: is missing/,
  ],
]) {
  test(`a config is refused with ${message.source}`, () => {
    const source = apiSource("app.db", "https://app.example");
    edit(source);
    assert.throws(() => createCatalog(createSqlSource(source)), message);
  });
}

test("a write that the app accepts and ignores is a tool error, once it is read back", async (t) => {
  const desk = await openApiDesk(t, ({ tools }) => {
    tools.add_note.readBack = { get: "/tickets/{id}", pick: "notes[text = $text]" };
  });
  desk.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
  const write = async (text) => textOf(await callTool(desk.actingAs("1"), "add_note", { id: 1, text }));
  assert.equal(await write("First"), '{"id":1,"text":"First"}');
  assert.match(await write("Ignored"), /^Error: The app took the request, but the change is not there/);
  desk.app.intercept = ({ method, url }) => method === "GET" && url !== "/me" && 403;
  assert.equal(await write("Out of sight"), '{"done":true,"status":204}');
});

test("a write that is still waiting for the app is not sent once its right has been taken away", async (t) => {
  const { desk, writes, records } = await withTicket(t);
  for (const takeAway of [
    (connections, id) => connections.setRights(id, { tools: null, acts: [], asks: [] }),
    (connections, id) => connections.setRights(id, { tools: null, acts: "all", asks: "all" }),
    (connections, id) => connections.revoke(id),
  ]) {
    const agent = desk.actingAs("1");
    desk.app.intercept = () =>
      desk.beside(({ connections }) => {
        for (const { id } of connections.ofSubject("1")) takeAway(connections, id);
      });
    await assert.rejects(callTool(agent, "add_note", NOTE), /no longer allowed/);
  }
  assert.deepEqual(writes(), []);
  assert.deepEqual(
    (await records()).map(({ outcome }) => outcome),
    ["refused", "refused", "refused"],
  );
});

test("a right that is taken away during a before stops the write", async (t) => {
  const desk = await openApiDesk(t, ({ tools }) =>
    Object.assign(tools.add_note, { before: { first: { get: "/tickets/{id}", pick: "notes.id" } } }),
  );
  desk.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0)");
  const agent = desk.actingAs("1");
  desk.app.intercept = ({ url }) =>
    void (
      url === "/tickets/1" &&
      desk.beside(({ connections }) => connections.revoke(connections.ofSubject("1")[0].id))
    );
  await assert.rejects(callTool(agent, "add_note", NOTE), /no longer allowed/);
  assert.ok(desk.app.requests.every(({ method }) => method === "GET"));
});

test("arguments are understood however a client spells them, and text stays text", async (t) => {
  const desk = await openApiDesk(t, ({ tools }) => {
    const types = {
      n: "number",
      flag: "boolean",
      text: "string",
      at: "datetime",
      ids: "integer[]",
      tags: "string[]",
    };
    tools.add_note.input = Object.fromEntries(
      Object.entries(types).map(([name, type]) => [name, { type, optional: true }]),
    );
    Object.assign(tools.add_note, {
      post: "/notes",
      body: Object.fromEntries(Object.keys(types).map((name) => [name, `{${name}}`])),
    });
  });
  desk.app.intercept = ({ method, body }, response) => method === "POST" && reply(response, { body });
  const ada = desk.actingAs("1");
  for (const [spelt, meant] of [
    [{ n: null, flag: null, text: null, ids: null }, {}],
    [{ n: "", flag: "", at: "", ids: "", text: "" }, { text: "" }],
    [
      { n: "1.5", flag: "false", text: "null" },
      { n: 1.5, flag: false, text: "null" },
    ],
    [
      { ids: '[1,"2"]', tags: '["a"]', text: '["a"]' },
      { text: '["a"]', ids: [1, 2], tags: ["a"] },
    ],
    [
      { ids: "7", tags: "a,b", text: 7 },
      { text: "7", ids: [7], tags: ["a,b"] },
    ],
    ['{"n":1}', { n: 1 }],
  ])
    assert.deepEqual((await callTool(ada, "add_note", spelt)).structuredContent, { body: meant });
  for (const spelt of [{ flag: "yes" }, { ids: ["9007199254740993"] }, { colour: "red" }])
    assert.match(textOf(await callTool(ada, "add_note", spelt)), /^Error: Invalid arguments/);
  assert.match(textOf(await callTool(ada, "get_ticket", { id: null })), /^Error: Invalid arguments\.id/);
  const waited = await callTool(ada, "wait_for_events", {
    event: "created",
    waitSeconds: "0",
    arguments: null,
    cursor: null,
  });
  assert.deepEqual(waited.structuredContent.events, []);
});
