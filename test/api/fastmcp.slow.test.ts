import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { MINUTE } from "../../src/runtime/clock.ts";
import { callTool, inFrontOf } from "../support/app-api.ts";
import { freePort, skipWithout } from "../support/programs.ts";
import { titlesOf } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";

const PYTHON = process.env.FASTMCP_PYTHON;
const skip = skipWithout({ "fastmcp, and name its Python in FASTMCP_PYTHON": PYTHON });

async function startFastMcp(t, port) {
  const env = { ...process.env, FASTMCP_CHECK_FOR_UPDATES: "off" };
  const child = spawn(PYTHON, ["test/api/upstream-server.py", String(port)], { env, stdio: "ignore" });
  const exited = once(child, "exit");
  const stop = () => child.kill("SIGKILL") && exited;
  t.after(stop);
  await until(() => fetch(`http://127.0.0.1:${port}/`).catch(() => false));
  return stop;
}

test("a FastMCP server's tools pass through with a session per person, also across its restart", {
  skip,
}, async (t) => {
  const port = await freePort();
  const stop = await startFastMcp(t, port);
  const desk = await inFrontOf(t, `http://127.0.0.1:${port}/mcp`);
  const [ada, bob] = [desk.actingAs("1"), desk.as("2")];
  const { tools } = await ada.call("tools/list");
  const note = tools.find(({ name }) => name === "note");
  assert.deepEqual(
    [note.description, note.inputSchema.required, Boolean(note.outputSchema)],
    ["Adds a note.", ["text"], true],
  );
  assert.deepEqual(
    (await bob.toolNames()).filter((name) => name === "who" || name === "note"),
    ["who"],
  );
  await assert.rejects(callTool(bob, "note", { text: "No" }), { code: -32602 });

  const who = async (client) => (await callTool(client, "who")).structuredContent;
  const [first, again, his] = [await who(ada), await who(ada), await who(bob)];
  assert.deepEqual([first.user, his.user, first.echo], ["ada", "bob", "Bearer [hidden]"]);
  assert.deepEqual([again.session === first.session, his.session === first.session], [true, false]);
  assert.deepEqual((await callTool(ada, "note", { text: "One" })).structuredContent, { result: 1 });
  const refused = await callTool(ada, "note", { text: "" });
  assert.deepEqual([refused.isError, refused.content[0].text], [true, "A note needs text"]);

  assert.equal((await callTool(ada, "get_me")).structuredContent.user.id, 1);
  assert.ok(
    desk.logged.some((line) =>
      /source\.tools\.get_me and the tool \\"get_me\\" of source\.upstream/.test(line),
    ),
  );

  const { cursor } = await ada.subscribe("created", desk.receiver.delivery());
  await stop();
  await desk.clock.advance(2 * MINUTE);
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Meanwhile', 0)");
  await desk.receiver.waitForEvents(1);
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["Meanwhile"]);
  assert.deepEqual(
    await ada.toolNames(),
    tools.map(({ name }) => name),
  );
  assert.equal((await callTool(ada, "get_ticket", { id: 1 })).isError, undefined);
  await assert.rejects(callTool(ada, "note", { text: "Lost?" }), { code: -32603 });

  await startFastMcp(t, port);
  assert.deepEqual((await callTool(ada, "note", { text: "Two" })).structuredContent, { result: 1 });
});
