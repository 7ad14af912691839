import assert from "node:assert/strict";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { buildSchema, GraphQLError, graphql } from "graphql";
import { callTool, reply, TOKENS, textOf } from "../support/app-api.ts";
import { mcpClient } from "../support/client.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { listen } from "../support/identity.ts";
import { freePort } from "../support/programs.ts";
import { recipe } from "../support/recipes.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { createDeskDatabase } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";

const schema = buildSchema(`
  type User { id: ID!, name: String }
  type Ticket { id: ID!, title: String, notes: [String!]! }
  type Query { viewer: User, ticket(id: ID!): Ticket }
  type Mutation { addNote(id: ID!, text: String!): Ticket }`);

/** The reference implementation of GraphQL, over sql-desk's database. Everything is answered with status 200. */
async function startGraphql(t, db) {
  const app = { url: "", notes: [], broken: undefined, faults: 0 };
  const refuse = (code, message) => Promise.reject(new GraphQLError(message, { extensions: { code } }));
  const server = createServer(async (request, response) => {
    const user = Object.keys(TOKENS).find((id) => request.headers.authorization === `Bearer ${TOKENS[id]}`);
    const ticket = ({ id }) => {
      if (id === app.broken && ++app.faults) throw new Error("The database is away");
      const row = db.prepare("SELECT * FROM tickets WHERE id = ?").get(id);
      if (row && !row.isOpen && String(row.author) !== user)
        return refuse("FORBIDDEN", "This ticket is private");
      const title = row?.title === "Hidden" ? () => refuse("FORBIDDEN", "Not this field") : row?.title;
      return row && { ...row, title, notes: () => app.notes };
    };
    const rootValue = {
      viewer: () => (user ? { id: user, name: `user${user}` } : refuse("UNAUTHENTICATED", "Who are you?")),
      ticket,
      async addNote({ id, text }) {
        const found = await ticket({ id });
        if (found) app.notes.push(`${user}: ${text}`);
        return found;
      },
    };
    const { query: source, variables: variableValues } = await json(request);
    reply(response, await graphql({ schema, source, variableValues, rootValue }));
  });
  app.url = await listen(t, server);
  return app;
}

test("the manual's config for GraphQL: people hear, read and write as themselves", async (t) => {
  const cwd = tempFolder();
  const db = createDeskDatabase(cwd);
  t.after(() => db.close());
  const app = await startGraphql(t, db);
  const config = recipe("GraphQL");
  config.source.api.url = app.url;
  const port = await freePort();
  writeConfig(cwd, { ...config, publicUrl: `http://127.0.0.1:${port}` });
  const link = (input) => runCli(["accounts", "link"], { cwd, input });
  assert.match((await link("nobody's-token")).stderr, /does not accept/);
  for (const [id, token] of Object.entries(TOKENS)) assert.equal((await link(token)).stdout, `${id}\n`);
  const server = await startServer(t, cwd, { port });
  const connect = async (...flags) => mcpClient(server.endpoint, await server.key(...flags));
  const [ada, bob, watcher] = [
    await connect("--act", "--subject", "1"),
    await connect("--act", "--subject", "2"),
    await connect("--subject", "2"),
  ];
  assert.deepEqual(await watcher.toolNames(), ["get_ticket", "wait_for_events"]);

  const watches = [await follow(ada, "ticket.created"), await follow(watcher, "ticket.created")];
  app.broken = "2";
  db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0), (2, 1, 1, 'Delayed', 1), (3, 1, 1, 'Open', 1)");
  // A fault of the app's is no refusal, even once the five seconds for a lagging API are over.
  await until(() => app.faults > 12);
  await assert.rejects(callTool(bob, "get_ticket", { id: 2 }), /Try again/);
  assert.match(
    textOf(await callTool(bob, "add_note", { id: 2, text: "Hm" })),
    /outcome is unknown.*database is away/,
  );
  app.broken = undefined;
  await until(
    async () =>
      String(
        await Promise.all(
          watches.map((seen) =>
            seen().then(
              ({ length }) => length,
              () => 0,
            ),
          ),
        ),
      ) === "3,2",
  );
  assert.deepEqual(
    (await watches[1]()).map(({ title }) => title),
    ["Delayed", "Open"],
  );

  db.exec("INSERT INTO tickets VALUES (4, 1, 1, 'Hidden', 1)");
  assert.deepEqual(await until(async () => (await watches[1]())[2]), { id: 4, tool: "get_ticket" });

  const text = '") { id } mutation { addNote(id: 1, text: "{id}';
  assert.deepEqual((await callTool(bob, "add_note", { id: 3, text })).structuredContent, {
    id: "3",
    notes: [`2: ${text}`],
  });
  assert.equal(
    textOf(await callTool(bob, "add_note", { id: 1, text })),
    "Error: The app refused: This ticket is private",
  );
  assert.match(
    textOf(await callTool(bob, "add_note", { id: 9, text })),
    /^Error: .*does not show that this was done.*"addNote":null/,
  );
  assert.equal(app.notes.length, 1);
  assert.equal((await callTool(ada, "get_ticket", { id: 1 })).structuredContent.title, "Hers");
  assert.match(
    (await server.cli("check", "--subject", "1")).stdout,
    /does not show title.*POST \/graphql, as "1", is answered/s,
  );
});
