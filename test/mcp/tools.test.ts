import assert from "node:assert/strict";
import { test } from "node:test";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

const callTool = async (client, name, input = {}) =>
  (await client.call("tools/call", { name, arguments: input })).structuredContent;

test("the row limit counts only rows that the caller holds", async (t) => {
  const desk = await openDesk(t);
  const add = (count, team) => {
    for (let i = 0; i < count; i++) desk.host.tickets.set(`${team}${i}`, { id: 2n ** 53n + 1n, team });
  };
  add(1500, "blue");
  add(100, "red");
  const ada = desk.as("ada");
  const { rows, ...rest } = await callTool(ada, "list_tickets");
  assert.deepEqual(rows, Array(100).fill({ id: "9007199254740993", team: "red" }));
  assert.deepEqual(rest, { rowLimit: 100, truncated: false });
  add(101, "red");
  assert.equal((await callTool(ada, "list_tickets")).truncated, true);
});

test("every call is recorded with its outcome", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada", { tools: ["get_ticket"] });
  await ada.rows("get_ticket", { id: "1" });
  await assert.rejects(ada.rows("get_ticket", { id: true }), /arguments\.id/);
  await assert.rejects(ada.rows("list_tickets"));
  desk.host.isDown = true;
  await assert.rejects(ada.rows("get_ticket", { id: "1" }));
  const [{ id: connection }] = await desk.admin.connections();
  assert.deepEqual(
    (await desk.admin.calls()).map(({ writes, detail, ...call }) => call),
    [
      ["get_ticket", "ok"],
      ["get_ticket", "invalid"],
      ["list_tickets", "refused"],
      ["get_ticket", "failed"],
    ].map(([tool, outcome]) => ({
      connection,
      subject: "ada",
      tool,
      at: desk.clock.now(),
      outcome,
    })),
  );
});

test("wait_for_events returns when something that the caller may see happens, or when the wait is over", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const wait = (more) => callTool(ada, "wait_for_events", { event: OPENED, ...more });
  const { cursor, events } = await wait({ waitSeconds: 0 });
  assert.deepEqual(events, []);

  const woken = wait({ cursor });
  await desk.emit("blue");
  await desk.emit("red");
  assert.deepEqual(idsOf((await woken).events), ["2"]);

  const timers = desk.clock.pendingTimers;
  const quiet = wait({ cursor: (await woken).cursor, waitSeconds: 3600 });
  await until(() => desk.clock.pendingTimers > timers);
  await desk.clock.advance(50_000);
  assert.deepEqual((await quiet).events, []);

  await assert.rejects(wait({ arguments: { team: "blue" } }), { code: -32024 });
  await assert.rejects(
    callTool(desk.as("ada", { tools: ["list_tickets"] }), "wait_for_events", { event: OPENED }),
    { code: -32023 },
  );
});

test("wait_for_events gives nothing to a connection that ended while it waited for the host", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await desk.emit();
  await desk.wakeline.sweep();
  desk.host.source.holds = (_subject, _scope, ids) => {
    desk.wakeline.disconnect("ada");
    return ids;
  };
  await assert.rejects(callTool(ada, "wait_for_events", { event: OPENED, cursor }), { code: -32024 });
});
