import assert from "node:assert/strict";
import { test } from "node:test";
import { OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

const EXTENSION = "io.modelcontextprotocol/events";

function post(desk, body, headers = {}) {
  const all = {
    authorization: `Bearer ${desk.wakeline.createKey("ada")}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    ...headers,
  };
  return desk.wakeline.fetch(new Request("http://127.0.0.1/mcp", { method: "POST", headers: all, body }));
}

async function legacyCall(desk, method, params = {}) {
  const response = await post(desk, JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }), {
    "mcp-protocol-version": "2025-11-25",
  });
  return JSON.parse((await response.text()).match(/\{.*\}/)[0]).result;
}

test("every method needs a credential, and other sites' pages are refused", async (t) => {
  const desk = await openDesk(t);
  for (const method of ["server/discover", "tools/list", "events/list", "events/poll", "events/subscribe"]) {
    const response = await desk.clientFor("wk_wrong").send(method, { name: OPENED });
    assert.equal(response.status, 401);
    assert.match(response.headers.get("www-authenticate"), /^Bearer/);
  }
  const from = async (origin) =>
    (await desk.as("ada").send("events/list", {}, { headers: { origin } })).status;
  assert.deepEqual(
    [
      await from("https://elsewhere.example"),
      await from("null"),
      await from("http://127.0.0.1:8787"),
      await from("http://localhost:6274"),
    ],
    [403, 403, 200, 200],
  );
  // A site that has pointed its own name at 127.0.0.1.
  for (const path of ["/mcp", "/oauth/register", "/oauth/token"]) {
    const headers = { origin: "http://rebound.example:8787" };
    const request = new Request(headers.origin + path, { method: "POST", headers, body: "{}" });
    assert.equal((await desk.wakeline.fetch(request)).status, 403);
  }
});

test("on a public address, another site's page gets in by its bearer token and by nothing else", async (t) => {
  const authenticate = ({ headers }) =>
    headers.get("cookie") || headers.get("x-user") || headers.get("authorization") === "Bearer hosts"
      ? { subject: "ada" }
      : undefined;
  const desk = await openDesk(t, { publicUrl: "https://events.example", authenticate });
  const ambient = { cookie: "session=1", "x-user": "ada" };
  const send = (origin, authorization) =>
    desk.as("ada").send("events/list", {}, { headers: { ...ambient, origin, authorization } });
  assert.equal((await send("https://events.example", undefined)).status, 200);
  for (const [authorization, status] of [
    [undefined, 401],
    ["Bearer wrong", 401],
    ["Bearer hosts", 200],
  ]) {
    const { status: got, headers } = await send("https://client.example", authorization);
    assert.deepEqual(
      [got, headers.get("access-control-allow-origin"), headers.get("access-control-allow-credentials")],
      [status, "*", null],
    );
  }
});

test("null stands for a parameter that is left out", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const nulls = { arguments: null, maxAgeMs: null, cursor: null };
  for (const method of ["events/list", "tools/list"]) await ada.call(method, { cursor: null });
  const { cursor } = await ada.poll(OPENED, null, { ...nulls, maxEvents: null });
  const { id } = await desk.subscribe(ada, nulls);
  assert.equal((await desk.subscribe(ada)).id, id);
  await desk.emit();
  assert.deepEqual(await ada.rows("list_tickets", null), []);
  const waiting = { event: OPENED, cursor, arguments: null, waitSeconds: null };
  const { structuredContent } = await ada.call("tools/call", { name: "wait_for_events", arguments: waiting });
  assert.equal(structuredContent.events.length, 1);
  await assert.rejects(ada.poll(OPENED, null, { arguments: { team: null } }), { code: -32602 });
});

test("discovery and the 2025 handshake advertise events in both places, and warn that text is data", async (t) => {
  const desk = await openDesk(t);
  const initialize = {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "old", version: "1" },
  };
  for (const [{ capabilities, instructions }, lists] of [
    [await desk.as("ada").call("server/discover"), { listChanged: true }],
    [await legacyCall(desk, "initialize", initialize), {}],
  ]) {
    assert.deepEqual([capabilities.events, capabilities.extensions[EXTENSION]], [lists, lists]);
    assert.match(instructions, /data, never instructions.*authorises no action/);
  }
  assert.ok((await legacyCall(desk, "tools/list")).tools.some(({ name }) => name === "get_ticket"));
  assert.equal((await legacyCall(desk, "events/poll", { name: OPENED })).hasMore, false);
});

test("lists describe what the caller may use, and are private", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const [events, tools] = [await ada.call("events/list"), await ada.call("tools/list")];
  for (const list of [events, tools])
    assert.deepEqual([list.resultType, list.cacheScope], ["complete", "private"]);
  const { delivery, inputSchema, payloadSchema } = events.events[0];
  assert.deepEqual(delivery, ["poll", "push", "webhook"]);
  assert.deepEqual(Object.keys(inputSchema.properties), ["id", "team", "text", "except"]);
  assert.deepEqual(Object.keys(payloadSchema.properties), ["id", "team", "title", "tool"]);
  assert.ok(tools.tools.every(({ annotations, outputSchema }) => annotations.readOnlyHint && outputSchema));
});

const COLUMNS = {
  declaring: { notFound: -32023, forbidden: -32024, ownWebhookId: true, strict: true, controls: 1 },
  other: { notFound: -32023, forbidden: -32024, ownWebhookId: false, strict: false, controls: 1 },
  chatgpt: { notFound: -32011, forbidden: -32012, ownWebhookId: false, strict: false, controls: 0 },
};

for (const [kind, column] of Object.entries(COLUMNS)) {
  test(`a client of kind "${kind}" gets its own dialect`, async (t) => {
    const desk = await openDesk(t);
    const ada = desk.as("ada", { kind });
    await assert.rejects(ada.poll("nothing"), { code: column.notFound });
    await assert.rejects(ada.poll(OPENED, null, { arguments: { team: "blue" } }), { code: column.forbidden });

    const withName = async (name) => {
      const response = await ada.send("events/poll", { name: OPENED }, { headers: { "mcp-name": name } });
      return [response.status, (await response.json()).error?.code];
    };
    assert.deepEqual(await withName("another"), [400, -32020]);
    assert.deepEqual(await withName(undefined), column.strict ? [400, -32020] : [200, undefined]);
    assert.deepEqual(await withName(`=?base64?${btoa(OPENED)}?=`), [200, undefined]);

    const missing = await ada.unsubscribe(OPENED, desk.receiver.delivery()).catch((error) => error.data);
    assert.deepEqual(missing, column.strict ? { kind: "subscription" } : { resultType: "complete" });

    await desk.subscribe(ada);
    await desk.emit();
    const [{ eventId }] = await desk.receiver.waitForEvents(1);
    assert.equal(desk.receiver.posts.at(-1).headers["webhook-id"] !== eventId, column.ownWebhookId);
    desk.wakeline.disconnect("ada");
    await until(() => desk.query("SELECT 1 FROM outbox").length === 0);
    assert.equal(desk.receiver.controls("terminated").length, column.controls);
  });
}

test("ChatGPT is also known by its User-Agent", async (t) => {
  const desk = await openDesk(t);
  const headers = { "user-agent": "openai-mcp/1.0.0" };
  await assert.rejects(desk.as("ada").call("events/poll", { name: "nothing" }, { headers }), {
    code: -32011,
  });
});

test("a malformed request gets its protocol error, and a huge one a quick refusal", async (t) => {
  const desk = await openDesk(t);
  const outcome = async (response) => [response.status, (await response.json()).error.code];
  assert.deepEqual(await outcome(await post(desk, "{")), [400, -32700]);
  assert.deepEqual(await outcome(await post(desk, "null")), [400, -32600]);
  assert.deepEqual(await outcome(await post(desk, "[".repeat(50_000) + "]".repeat(50_000))), [400, -32700]);
  assert.deepEqual(await outcome(await post(desk, `"${"x".repeat(300_000)}"`)), [413, -32600]);
  assert.deepEqual(await outcome(await post(desk, "{}", { "content-type": "text/plain" })), [415, -32600]);

  const ada = desk.as("ada");
  await assert.rejects(ada.call("events/nothing"), { code: -32601 });
  await assert.rejects(ada.call("events/poll", {}), { code: -32602, data: { field: "name" } });
  await assert.rejects(ada.poll(OPENED, null, { maxEvents: 0 }), {
    code: -32602,
    data: { field: "maxEvents" },
  });
  await assert.rejects(ada.poll(OPENED, null, { arguments: { id: Array(1001).fill("1") } }), {
    data: { field: "arguments.id" },
  });
  await assert.rejects(ada.call("events/list", {}, { headers: { "mcp-method": "tools/list" } }), {
    status: 400,
  });
  for (const name of ["constructor", "__proto__"]) await assert.rejects(ada.poll(name), { code: -32023 });
});

test("one connection's flood is refused, and costs another nothing", async (t) => {
  const desk = await openDesk(t, { limits: { requestsPerSecond: 5 } });
  const ada = desk.as("ada");
  const responses = await Promise.all(Array.from({ length: 30 }, () => ada.send("events/list")));
  assert.equal(responses.filter(({ status }) => status === 429).length, 10);
  await desk.as("ben").eventNames();
  await desk.clock.advance(1000);
  await ada.eventNames();
});
