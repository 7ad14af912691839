import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { follow, serveExample } from "../support/example.ts";
import { until } from "../support/wait.ts";

test("the HTTP API example", async (t) => {
  const TASKS_TOKEN = "the-app's-token";
  const app = spawn(process.execPath, ["examples/http-api/app.js"], {
    env: { TASKS_TOKEN, TASKS_PORT: "0" },
  });
  t.after(() => app.kill());
  const TASKS_URL = String(await once(app.stdout, "data")).trim();
  const post = async (path, body) => {
    const headers = { authorization: `Bearer ${TASKS_TOKEN}` };
    assert.ok((await fetch(TASKS_URL + path, { method: "POST", headers, body: JSON.stringify(body) })).ok);
  };
  // More than one page is there before the first sweep.
  for (let n = 2; n <= 120; n++) await post("/tasks", { project: "site", title: "Old" });

  const env = { TASKS_TOKEN, TASKS_URL };
  const { receiver, connect } = await serveExample(t, "http-api", { env, settings: { sweepSeconds: 1 } });
  const [site, shop] = await Promise.all([connect("--subject", "1"), connect("--subject", "2")]);
  const [ofSite, ofShop] = await Promise.all([site, shop].map((client) => follow(client, "task.created")));

  await t.test("a new task reaches those whom the app lets see it", async () => {
    await site.subscribe("task.created", receiver.delivery());
    await post("/tasks", { project: "site", title: "Fix the footer", notes: "It overlaps." });
    const [{ data }] = await receiver.waitForEvents(1);
    assert.deepEqual(data, { id: 121, project: "site", title: "Fix the footer", tool: "get_task" });
    assert.deepEqual([await ofSite(), await ofShop()], [[data], []]);
    assert.equal((await site.rows("get_task", { id: 121 }))[0].notes, "It overlaps.");
    assert.deepEqual(await shop.rows("get_task", { id: 121 }), []);
  });

  await t.test("a task that has moved away is no longer replayed", async () => {
    await post("/tasks/move", { id: 121, project: "shop" });
    await until(async () => (await ofSite()).length === 0);
  });

  await t.test("while the app is down, a poll gets an error to retry", async () => {
    app.kill();
    const failure = await until(() =>
      ofSite().then(
        () => undefined,
        (error) => error,
      ),
    );
    assert.equal(failure.code, -32603);
  });
});
