import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { createTestClock } from "../support/clock.ts";
import { sqlite } from "../support/databases.ts";

test("a probe is true while its URL answers 200, and keeps its answer while there is none", async (t) => {
  let status;
  let requests = 0;
  const app = createServer((request, response) => {
    requests++;
    if (status === "hang up") return request.socket.destroy();
    response.writeHead(request.url === "/login" ? 200 : status, { location: "/login" }).end();
  }).listen(0, "127.0.0.1");
  await once(app, "listening");
  const clock = createTestClock();
  const source = createSqlSource(
    {
      ...(await sqlite.create(t, "CREATE TABLE users (id)")).address,
      parameters: { open: { type: "probe", url: `http://127.0.0.1:${app.address().port}/` } },
      member: "SELECT 1 WHERE :open",
    },
    { clock },
  );
  t.after(() => Promise.all([source.close(), app.close()]));

  const steps = [
    ["hang up", false],
    [200, true],
    ["hang up", true],
    [502, true],
    [302, false],
    [200, true],
    [403, false],
    [503, false],
  ];
  for (const [answer, expected] of steps) {
    status = answer;
    clock.jump(30_000);
    const answers = await Promise.all(["1", "2"].map(source.isMember));
    assert.deepEqual(answers, [expected, expected], `after ${answer}`);
  }
  assert.equal(requests, steps.length);
});
