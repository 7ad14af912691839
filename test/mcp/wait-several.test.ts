import assert from "node:assert/strict";
import { test } from "node:test";
import { discard, pause, release } from "../../src/operator/floods.ts";
import { beside } from "../operator/rig.ts";
import { callTool, openApiDesk, textOf } from "../support/app-api.ts";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

const FOUND = "ticket.found";

const waiter =
  (client, event) =>
  async (cursor = undefined, more = {}) =>
    (await callTool(client, "wait_for_events", { event, cursor, waitSeconds: 0, ...more })).structuredContent;

test("one call tells what happened since, in order, and an ordinary cursor starts it", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const wait = waiter(ada, [OPENED, FOUND]);
  await wait();
  const { cursor } = await ada.poll(OPENED);
  for (const happen of [desk.emit, desk.detect, () => desk.detect("blue"), desk.emit]) await happen();
  const page = await wait(cursor);
  assert.deepEqual(
    page.events.map(({ name, data }) => `${name} ${data.id}`),
    [`${OPENED} 1`, `${FOUND} 2`, `${OPENED} 4`],
  );
  assert.deepEqual([page.hasMore, page.truncated], [false, false]);
  assert.deepEqual((await ada.poll(FOUND, page.cursor)).events, []);

  const timers = desk.clock.pendingTimers;
  const woken = wait(page.cursor, { waitSeconds: 50, event: JSON.stringify([OPENED, FOUND]) });
  await until(() => desk.clock.pendingTimers > timers);
  await desk.detect();
  assert.deepEqual(idsOf((await woken).events), ["5"]);
});

test("a long backlog comes in pages, each event once", async (t) => {
  const desk = await openDesk(t);
  const wait = waiter(desk.as("ada"), [OPENED, FOUND]);
  let page = await wait();
  await Promise.all(Array.from({ length: 120 }, () => desk.emit()));
  await desk.detect();
  const ids = [];
  do {
    page = await wait(page.cursor);
    assert.ok(page.events.length <= 100);
    ids.push(...idsOf(page.events));
  } while (page.hasMore);
  assert.deepEqual([ids.length, new Set(ids).size], [121, 121]);
});

test("a paused type holds up no other and loses nothing, and a discard is told once", async (t) => {
  const desk = await openDesk(t);
  const wait = waiter(desk.as("ada"), [FOUND, OPENED]);
  let page = await wait();
  const next = async () => {
    page = await wait(page.cursor);
    return [idsOf(page.events), page.truncated];
  };
  await beside(desk, (core) => pause(core, OPENED));
  await desk.emit();
  await desk.detect();
  assert.deepEqual(await next(), [["2"], false]);
  await desk.restart();
  await beside(desk, (core) => release(core, OPENED));
  assert.deepEqual(await next(), [["1"], false]);

  await desk.emit();
  await desk.detect();
  await beside(desk, (core) => discard(core, OPENED));
  assert.deepEqual(
    [await next(), await next()],
    [
      [["4"], true],
      [[], false],
    ],
  );
});

test("a type that the app fails on holds up no other, and comes when it answers", async (t) => {
  const desk = await openApiDesk(t, ({ events, tools }) => {
    tools.list = { description: "List", query: "SELECT id FROM tickets", scope: "everyone" };
    events.listed = { ...events.created, tool: "list", scope: "everyone" };
  });
  const wait = waiter(desk.as("2"), ["created", "listed"]);
  const { cursor } = await wait();
  desk.app.intercept = ({ url }) => url !== "/me" && 500;
  await desk.run("INSERT INTO tickets VALUES (1, 2, 2, 'His', 0)");
  const page = await wait(cursor);
  assert.deepEqual(
    page.events.map(({ name }) => name),
    ["listed"],
  );
  desk.app.intercept = () => {};
  let later;
  await until(async () => {
    await desk.clock.advance(500);
    later = await wait(page.cursor).catch(() => undefined);
    return later?.events.length > 0;
  });
  assert.deepEqual(
    later.events.map(({ name }) => name),
    ["created"],
  );
});

test("an argument narrows the types that take it, and a name that is not offered is not found", async (t) => {
  const desk = await openDesk(t);
  const wait = waiter(desk.as("ada"), [OPENED, FOUND]);
  const { cursor } = await wait();
  for (const happen of [desk.emit, desk.emit, desk.detect]) await happen();
  for (const args of [{ id: "2" }, { except: { id: "1" } }])
    assert.deepEqual(idsOf((await wait(cursor, { arguments: args })).events), ["2", "3"]);
  for (const args of [{ colour: "red" }, { except: { colour: "red" } }]) {
    const result = await callTool(desk.as("ada"), "wait_for_events", {
      event: [OPENED, FOUND],
      arguments: args,
    });
    assert.match(textOf(result), /^Error: Invalid arguments.*colour/);
  }
  const narrow = waiter(desk.as("ada", { tools: ["get_ticket"] }), [OPENED, FOUND]);
  await assert.rejects(narrow(cursor, { arguments: { colour: "red" } }), { code: -32023 });
});
