import assert from "node:assert/strict";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { H3 } from "h3";
import { toNodeHandler } from "h3/node";
import { z } from "zod";
import { systemClock } from "../../src/runtime/clock.ts";
import { Upstream } from "../../src/source/api/upstream.ts";
import { callTool, inFrontOf, reply, TOKENS, textOf } from "../support/app-api.ts";
import { officialClient } from "../support/client.ts";
import { listen } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { serveSite, startApiSite } from "../support/site.ts";

/** A server of the 2026 revision, which has no sessions. */
async function startModern(t) {
  const upstream = { url: "", seen: [], isReadOnly: true, calls: 0, onCall: (_response) => false };
  const handler = createMcpHandler(() => {
    const server = new McpServer({ name: "tracker", version: "1" });
    const config = { inputSchema: z.object({}), annotations: { readOnlyHint: upstream.isReadOnly } };
    server.registerTool("who", config, () => ({
      content: [{ type: "image", data: "AAAA", mimeType: "image/png" }],
    }));
    return server;
  });
  const serve = toNodeHandler(new H3().all("/**", ({ req }) => handler.fetch(req)));
  const server = createServer((request, response) => {
    upstream.seen.push(request.headers);
    const isCall = request.headers["mcp-method"] === "tools/call";
    if (isCall) upstream.calls++;
    if (!isCall || !upstream.onCall(response)) serve(request, response);
  });
  upstream.url = `${await listen(t, server)}/mcp`;
  return upstream;
}

test("a 2026 server gets the linked token and never the client's, and content passes through", async (t) => {
  const upstream = await startModern(t);
  const desk = await inFrontOf(t, upstream.url);
  assert.deepEqual((await callTool(desk.as("2"), "who")).content, [
    { type: "image", data: "AAAA", mimeType: "image/png" },
  ]);
  assert.deepEqual(
    [...new Set(upstream.seen.map(({ authorization }) => authorization))],
    [`Bearer ${TOKENS[2]}`],
  );
  assert.equal(upstream.seen.at(-1)["mcp-protocol-version"], "2026-07-28");
  assert.deepEqual(await desk.keyFor({ role: "workspace", subject: null }).toolNames(), ["wait_for_events"]);
});

test("a dead token does not read as a visitor through a server that lets it in", async (t) => {
  const desk = await inFrontOf(t, (await startModern(t)).url);
  desk.app.tokens.delete(TOKENS[2]);
  const { isError, content } = await callTool(desk.as("2"), "who");
  assert.deepEqual([isError, /link their account/.test(content[0].text)], [true, true]);
});

test("a tool that stops being read-only is closed to watchers at once, and its call is never repeated or redirected", async (t) => {
  const upstream = await startModern(t);
  const desk = await inFrontOf(t, upstream.url);
  const watcher = desk.as("1");
  await callTool(watcher, "who");
  upstream.isReadOnly = false;
  await assert.rejects(callTool(watcher, "who"), { code: -32602 });

  for (const onCall of [
    (response) => response.destroy(),
    (response) => response.writeHead(307, { location: "/other" }).end(),
  ]) {
    Object.assign(upstream, { onCall, calls: 0 });
    const { isError, content } = await callTool(desk.actingAs("1"), "who");
    assert.deepEqual([isError, /outcome is unknown/.test(content[0].text), upstream.calls], [true, true, 1]);
  }
});

test("where an event's tool does not say that it is read-only, a person can watch without letting it be called", async (t) => {
  const upstream = Object.assign(await startModern(t), { isReadOnly: false });
  const site = await startApiSite(t, {
    edit(source) {
      source.upstream = { url: upstream.url, headers: { Authorization: "Bearer {token}" } };
      Object.assign(source.events.created, { tool: "who", scope: { team: "team" } });
    },
  });
  const [client, visitor] = [await registerClient(site), site.visitor()];
  await (await visitor.open(`${site.url}/connections`)).submit("/sign-in/token", { token: TOKENS[1] });
  const agent = site.mcp((await client.connect(visitor)).access_token);
  assert.deepEqual((await agent.poll("created")).events, []);
  await assert.rejects(callTool(agent, "who"), /not allowed to act/);

  await client.connect(visitor, { choice: { act: "who" } });
  assert.deepEqual((await agent.poll("created")).events, []);
  assert.equal((await callTool(agent, "who")).isError, undefined);
});

/** A 2025 server that is written by hand, since no SDK would say these things. `result` is JSON text, or a function that answers. */
async function startRaw(t, pages) {
  const upstream = { url: "", calls: [], result: undefined, listing: undefined };
  const server = createServer(async (request, response) => {
    const { id, method, params } = request.method === "POST" ? await json(request) : {};
    const answer = (result) => reply(response, { jsonrpc: "2.0", id, result });
    if (method === "initialize")
      return answer({
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo: { name: "raw", version: "1" },
      });
    if (method === "tools/list") {
      const page = Number(params?.cursor ?? 0);
      return (
        upstream.listing?.(response) ??
        answer({ tools: pages[page], nextCursor: pages[page + 1] && String(page + 1) })
      );
    }
    if (method !== "tools/call") return reply(response, "", id === undefined ? 202 : 400);
    upstream.calls.push(params.arguments);
    upstream.result(response, id);
  });
  upstream.url = `${await listen(t, server)}/mcp`;
  return upstream;
}

const WHO = {
  name: "who",
  annotations: { readOnlyHint: true },
  inputSchema: {
    type: "object",
    properties: { id: { type: "integer", maximum: 2 ** 63 }, note: { type: ["string", "null"] } },
  },
  outputSchema: { type: "object", properties: { id: { type: "integer" } } },
};

test("one flaw in a listing costs no other tool", async (t) => {
  const byId = {
    type: "object",
    properties: { id: { type: "integer" }, team: { type: "string" } },
    required: ["id", "team"],
  };
  const byName = {
    properties: { name: { type: "string" }, team: { type: "string" } },
    required: ["name", "team"],
  };
  const { url } = await startRaw(t, [
    [
      { name: "either", inputSchema: { anyOf: [{ $ref: "#/$defs/byId" }, byName], $defs: { byId } } },
      { name: "bare", description: null },
      null,
    ],
    [
      { name: "odd", inputSchema: { type: "object", required: "id" }, annotations: { readOnlyHint: "true" } },
      { inputSchema: {} },
      WHO,
      WHO,
    ],
  ]);
  const desk = await inFrontOf(t, url);
  const { tools } = await desk.actingAs("1").call("tools/list");
  assert.deepEqual(
    tools.slice(4).map(({ name }) => name),
    ["either", "bare", "odd", "who", "wait_for_events"],
  );
  const { $defs: _, ...either } = tools[4].inputSchema;
  assert.deepEqual(either, {
    type: "object",
    properties: { ...byId.properties, ...byName.properties },
    required: ["team"],
  });
  assert.ok(!(await desk.as("1").toolNames()).includes("odd"));
  assert.match(
    desk.logged.join(),
    /either\\" has an inputSchema.*without a usable name.*faulty annotations.*listed twice/,
  );
});

test("an upstream's large integers stay exact both ways, as JSON and in a stream", async (t) => {
  const upstream = await startRaw(t, [[WHO]]);
  const site = await serveSite(
    t,
    async () => ({ edit: (source) => Object.assign(source, { upstream: { url: upstream.url } }) }),
    startApiSite,
  );
  const { client } = await officialClient(t, `${site.url}/mcp`, site.wakeline().createKey("1"));
  assert.equal(
    (await client.listTools()).tools.find(({ name }) => name === "who").inputSchema.properties.id.maximum,
    2 ** 63,
  );
  const message = (id) =>
    `{"jsonrpc":"2.0","id":${id},"result":{"content":[],"structuredContent":{"id":9007199254740993}}}`;
  for (const [type, frame] of [
    ["application/json", message],
    ["text/event-stream", (id) => `: "\ndata: ${message(id)}\n\n`],
  ]) {
    upstream.result = (response, id) => reply(response, frame(id), 200, { "content-type": type });
    const { structuredContent } = await client.callTool({
      name: "who",
      arguments: { id: "9007199254740993" },
    });
    assert.deepEqual(structuredContent, { id: "9007199254740993" });
  }
  assert.match(
    textOf(await client.callTool({ name: "who", arguments: { id: 2 ** 53 } })),
    /^Error: .*send its digits as a string/,
  );
  await client.callTool({ name: "who", arguments: { id: null, note: null } });
  assert.deepEqual(upstream.calls, [{ id: "9007199254740993" }, { id: "9007199254740993" }, { note: null }]);
});

test("an upstream's lasting answer is told in its words, and only an outage says to try again", async (t) => {
  const upstream = await startRaw(t, [[WHO, { name: "write", inputSchema: { type: "object" } }]]);
  const ada = (await inFrontOf(t, upstream.url)).actingAs("1");
  const call = async (name, result) => {
    upstream.result = result;
    return textOf(await callTool(ada, name));
  };
  const ownError = (response, id) =>
    reply(response, { jsonrpc: "2.0", id, error: { code: -32000, message: "No such board" } });
  assert.match(await call("who", ownError), /^Error: This cannot be read.*No such board/);
  assert.match(await call("write", ownError), /^Error: The outcome is unknown.*No such board/);
  assert.match(
    await call("who", (response) => reply(response, "Bad colour", 422)),
    /^Error: The app refused: .*Bad colour/,
  );
  assert.match(
    await call("who", (response) => reply(response, ["x".repeat(5_000_000)])),
    /^Error: .*larger than 4 MiB/,
  );
  assert.match(
    await call("write", (response) => reply(response, "", 429)),
    /^Error: Nothing was done.*try again/,
  );
  for (const status of [429, 503])
    await assert.rejects(
      call("who", (response) => reply(response, "", status)),
      /Try again/,
    );
  upstream.listing = (response) => reply(response, "Your plan has no MCP", 402);
  assert.match(await call("who"), /^Error: The app refused: .*no MCP/);
});

test("a 2026 server's client is replaced before it has kept much, and no call notices", async (t) => {
  const upstream = await startModern(t);
  const connection = new Upstream({ url: upstream.url, headers: {} }, systemClock);
  t.after(() => connection.close());
  for (let round = 0; round < 60; round++)
    await Promise.all([1, 2, 3, 4].map(() => connection.tools({ subject: "1" }, { afresh: true })));
  const count = (method) => upstream.seen.filter((headers) => headers["mcp-method"] === method).length;
  assert.deepEqual([count("server/discover"), count("tools/list")], [2, 240]);
});
