import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { createTestClock } from "../support/clock.ts";
import { sqlite } from "../support/databases.ts";
import { until } from "../support/wait.ts";

async function probed(t, config) {
  const app = { status: undefined, requests: 0 };
  const server = createServer((request, response) => {
    app.requests++;
    if (app.status === "hang up") return request.socket.destroy();
    response.writeHead(request.url === "/login" ? 200 : app.status, { location: "/login" }).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const clock = createTestClock();
  const db = await sqlite.create(
    t,
    "CREATE TABLE docs (id, owner); INSERT INTO docs VALUES (1, 'ann'), (2, 'bob')",
  );
  const parameters = { open: { type: "probe", url: `http://127.0.0.1:${server.address().port}/` } };
  const source = createSqlSource({ ...db.address, parameters, member: "SELECT 1", ...config }, { clock });
  t.after(() => Promise.all([source.close(), server.close()]));
  return { app, clock, source };
}

test("a probe is true while its URL answers 200, and without an answer it is not what it was before", async (t) => {
  const { app, clock, source } = await probed(t, { scopes: { doc: "SELECT id FROM docs WHERE :open" } });
  const ask = () =>
    source.holds("ann", "doc", ["1"]).then(
      (held) => held.length > 0,
      () => "held",
    );
  const steps = [
    ["hang up", "held"],
    [200, true],
    ["hang up", "held"],
    [502, "held"],
    [302, false],
    [200, true],
    [403, false],
    [429, "held"],
  ];
  for (const [index, [status, expected]] of steps.entries()) {
    app.status = status;
    clock.jump(30_001);
    await until(async () => (await Promise.all([ask(), ask()])).every((answer) => answer === expected));
    assert.equal(app.requests, index + 1, `after ${status}`);
  }
});

test("a probe without an answer holds only what depends on it, and is asked again within seconds", async (t) => {
  const { app, clock, source } = await probed(t, {
    scopes: { doc: "SELECT id FROM docs WHERE owner = :subject OR NOT :open" },
  });
  app.status = 503;
  assert.deepEqual(await source.holds("ann", "doc", ["1", "3"]), ["1"]);
  await assert.rejects(source.holds("ann", "doc", ["2"]), /probe :open has no answer/);

  app.status = 200;
  clock.jump(2001);
  assert.deepEqual(await until(() => source.holds("ann", "doc", ["2"]).catch(() => undefined)), []);
});
