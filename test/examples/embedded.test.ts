import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { mcpClient, officialClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

/** Runs an example, which imports the built library and prints its endpoint. */
async function runExample(t, file, env = {}) {
  const child = spawn(process.execPath, [file], {
    env: { ...process.env, PORT: "0", DATA_DIR: tempFolder(), ...env },
  });
  t.after(() => child.kill("SIGKILL"));
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  await until(() => output.includes("\n"));
  assert.match(output, /^http/);
  const endpoint = output.trim();
  return {
    endpoint,
    /** The process has to end by itself, having printed nothing more. */
    async stop() {
      child.kill("SIGTERM");
      assert.deepEqual([(await once(child, "close"))[0], output.trim()], [0, endpoint]);
    },
  };
}

test("inside Express: the app's own tokens get its events, under a prefix and behind its body parser", async (t) => {
  const { endpoint, stop } = await runExample(t, "examples/express/app.js");
  const send = (path, body, token = "") =>
    fetch(new URL(path, endpoint), {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
  const { client, events } = await officialClient(t, endpoint, "token-of-ada");
  const subscription = await events.subscribe({ name: "todo.added", delivery: "push" });
  await send("/todos", { list: "work", text: "Not hers" }, "token-of-ben");
  await send("/todos", { list: "home", text: "Buy milk" }, "token-of-ada");
  const { value: event } = await subscription[Symbol.asyncIterator]().next();
  const { structuredContent } = await client.callTool({
    name: event.data.tool,
    arguments: { id: event.data.id },
  });
  assert.deepEqual(structuredContent.rows, [{ id: 2, list: "home", text: "Buy milk" }]);

  await assert.rejects(mcpClient(endpoint, "token-of-nobody").eventNames(), { status: 401 });
  const metadata = await (
    await fetch(new URL("/.well-known/oauth-authorization-server/agents", endpoint))
  ).json();
  assert.equal(
    (await send(metadata.registration_endpoint, { redirect_uris: ["https://agent.example/back"] })).status,
    201,
  );
  await stop();
});

test("beside an MCP server: events follow the host's tools, and ChatGPT's dialect works", async (t) => {
  const receiver = await startReceiver(t);
  const { endpoint, stop } = await runExample(t, "examples/mcp-server/server.js", {
    TRUSTED_ORIGIN: receiver.origin,
  });
  const chatgpt = mcpClient(endpoint, "token-of-ada", { kind: "chatgpt" });
  const nameless = { headers: { "mcp-name": undefined } };
  const subscribe = { name: "note.added", delivery: receiver.delivery() };

  const { capabilities } = await chatgpt.call("server/discover");
  assert.deepEqual(
    [capabilities.events, capabilities.extensions],
    [{}, { "io.modelcontextprotocol/events": {} }],
  );
  assert.deepEqual(await chatgpt.eventNames(), ["note.added"]);
  assert.deepEqual(await mcpClient(endpoint, "write-only-token-of-ada").eventNames(), []);
  await assert.rejects(chatgpt.call("events/poll", { name: "nothing" }, nameless), { code: -32011 });
  await assert.rejects(
    mcpClient(endpoint, "token-of-ada", { kind: "declaring" }).call("events/subscribe", subscribe, nameless),
    { code: -32020 },
  );
  await chatgpt.call("events/unsubscribe", subscribe, nameless);
  assert.equal((await chatgpt.call("events/subscribe", subscribe, nameless)).resultType, "complete");

  const { client, events } = await officialClient(t, endpoint, "token-of-ada");
  const stream = await events.subscribe({ name: "note.added", delivery: "push" });
  await mcpClient(endpoint, "token-of-ben").call("tools/call", {
    name: "add_note",
    arguments: { text: "Not hers" },
  });
  await client.callTool({ name: "add_note", arguments: { text: "Hers" } });
  const [{ eventId, data }] = await receiver.waitForEvents(1);
  assert.deepEqual(
    [data, receiver.posts.at(-1).headers["webhook-id"]],
    [{ id: 1, tool: "read_note" }, eventId],
  );
  assert.equal((await stream[Symbol.asyncIterator]().next()).value.eventId, eventId);
  assert.equal(
    (await client.callTool({ name: data.tool, arguments: { id: data.id } })).content[0].text,
    "Hers",
  );
  await stop();
});
