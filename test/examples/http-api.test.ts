import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { follow, serveExample } from "../support/example.ts";
import { runCli } from "../support/server.ts";
import { until } from "../support/wait.ts";

test("the HTTP API example", async (t) => {
  const app = spawn(process.execPath, ["examples/http-api/app.js"], { env: { TASKS_PORT: "0" } });
  t.after(() => app.kill());
  const env = { TASKS_TOKEN: "token-of-admin", TASKS_URL: String(await once(app.stdout, "data")).trim() };
  const send = async (method, path, body) => {
    const headers = { authorization: `Bearer ${env.TASKS_TOKEN}` };
    assert.ok((await fetch(env.TASKS_URL + path, { method, headers, body: JSON.stringify(body) })).ok);
  };
  // More than one page is there before the first sweep.
  for (let n = 2; n <= 120; n++) await send("POST", "/tasks", { project: "site", title: "Old" });

  const { server, folder, receiver, connect } = await serveExample(t, "http-api", {
    env,
    settings: { sweepSeconds: 1 },
  });
  async function connectWith(input) {
    const { stdout } = await runCli(["accounts", "link"], { cwd: folder, env, input });
    return connect("--subject", stdout.trim());
  }
  const [site, shop] = await Promise.all(["token-of-ada", "token-of-bob"].map(connectWith));
  const [ofSite, ofShop] = await Promise.all([site, shop].map((client) => follow(client, "task.created")));

  await t.test("a new task reaches those whom the app lets see it", async () => {
    await site.subscribe("task.created", receiver.delivery());
    await send("POST", "/tasks", { project: "site", title: "Fix the footer", notes: "It overlaps." });
    const [{ data }] = await receiver.waitForEvents(1);
    assert.deepEqual(data, { id: 121, project: "site", title: "Fix the footer", tool: "get_task" });
    assert.deepEqual([await ofSite(), await ofShop()], [[data], []]);
    const read = (client) => client.call("tools/call", { name: "get_task", arguments: { id: 121 } });
    assert.equal((await read(site)).structuredContent.notes, "It overlaps.");
    assert.ok((await read(shop)).isError);
  });

  await t.test("a task that has moved away is no longer replayed", async () => {
    await send("PATCH", "/tasks/121", { project: "shop" });
    await until(async () => (await ofSite()).length === 0);
  });

  await t.test("no key or code is made for an id under which nobody has linked a token", async () => {
    for (const command of [["keys", "create"], ["invite"]]) {
      const { code, stdout, stderr } = await server.cli(...command, "--subject", "7");
      assert.deepEqual([code, stdout], [1, ""]);
      assert.match(stderr, /only a linked token shows who "7" is/);
    }
  });

  await t.test("check says if the list cannot be read, and nothing shows the reader's token", async () => {
    assert.match((await server.cli("check")).stdout, /list: Read/);
    const wrong = { ...env, TASKS_TOKEN: "token-of-nobody" };
    const { code, stdout } = await runCli(["check"], { cwd: folder, env: wrong });
    assert.equal(code, 1);
    assert.match(stdout, /does not accept api\.readerToken/);
    assert.doesNotMatch(stdout + server.log(), /token-of-/);
  });
});
