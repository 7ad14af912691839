import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { idsOf, openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";

const activity = {
  description: "Activity in a room",
  tool: "get_ticket",
  scope: { team: "team" },
  payload: z.object({ id: z.string(), room: z.string(), kind: z.string().optional() }),
  filters: ["kind"],
  actor: "by",
  coalesce: { by: ["room"], seconds: 60 },
};

async function openRooms(t) {
  const desk = await openDesk(t, { events: { activity } });
  const ada = desk.as("ada");
  const { cursor } = await ada.poll("activity");
  return Object.assign(desk, {
    act: (id, more = {}) => desk.wakeline.emit("activity", { id, room: "1", team: "red", ...more }),
    seen: async () => idsOf((await ada.poll("activity", cursor)).events),
  });
}

test("the first change goes out at once, and the rest as one at the window's end, also after a restart", async (t) => {
  const desk = await openRooms(t);
  for (const id of ["a", "b", "c"]) await desk.act(id);
  await desk.restart();
  await desk.clock.advance(59_000);
  assert.deepEqual(await desk.seen(), ["a"]);
  await desk.clock.advance(1000);
  assert.deepEqual(await desk.seen(), ["a", "c"]);

  const kept = () => keptIn(desk.options.dataDir, "activity").length;
  const withWindow = kept();
  await desk.clock.advance(60_000);
  assert.equal(kept(), withWindow - 1, "a window in which nothing happened is forgotten");
  await desk.act("d");
  assert.deepEqual(await desk.seen(), ["a", "c", "d"]);
});

test("rows fold only where room, scope, filters and actor agree", async (t) => {
  const desk = await openRooms(t);
  await desk.act("hidden", { team: "blue" });
  await desk.act("a");
  await desk.act("b", { room: "2" });
  await desk.act("c", { kind: "vote" });
  await desk.act("d", { by: "ben" });
  await desk.act("folded");
  assert.deepEqual(await desk.seen(), ["a", "b", "c", "d"]);
});

test("a clock set back does not hold a fold past its window", async (t) => {
  const desk = await openRooms(t);
  for (const id of ["a", "b"]) await desk.act(id);
  desk.clock.jump(-3_600_000);
  await desk.clock.advance(60_000);
  assert.deepEqual(await desk.seen(), ["a", "b"]);
});

test("when the last row moves out of reach, the window's event is the latest change that is still in it", async (t) => {
  const desk = await openDesk(t);
  await desk.restart(() =>
    Object.assign(desk.host.source.events["ticket.found"], { coalesce: { by: [], seconds: 60 } }),
  );
  const ada = desk.as("ada");
  const { cursor } = await ada.poll("ticket.found");
  const seen = async () => idsOf((await ada.poll("ticket.found", cursor)).events);
  const rows = Array.from({ length: 250 }, (_, i) => ({ id: String(i), team: "red" }));
  for (const row of rows) desk.host.tickets.set(row.id, row);
  desk.host.unswept.push(...structuredClone(rows));
  await desk.wakeline.sweep();
  await desk.restart();
  await desk.clock.advance(60_000);
  assert.deepEqual(await seen(), ["0", "249"]);

  for (const row of rows.slice(3)) row.team = "blue";
  assert.deepEqual(await seen(), ["0", "2"]);
  for (const row of rows.slice(1)) row.team = "blue";
  assert.deepEqual(await seen(), ["0"]);
});
