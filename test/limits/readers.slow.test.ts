import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY } from "../../src/runtime/clock.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";
import { until } from "../support/wait.ts";

test("an event keeps a byte for each of 1,000 readers, each with their own verdict, and none for those who left", async (t) => {
  const desk = await openDesk(t);
  const subjects = Array.from({ length: 1000 }, (_, i) => `user${i}`);
  for (const subject of subjects) desk.host.members.add(subject);
  const clients = subjects.map((subject) => desk.as(subject));
  const [{ cursor }] = await Promise.all(clients.map((client) => client.poll(OPENED)));
  for (const subject of subjects.filter((_, i) => i % 3 === 0)) desk.host.holdings.add(`${subject}/team/red`);
  await desk.emit("red");
  await until(() => desk.query("SELECT 1 FROM verdicts WHERE NOT isOpen").length);

  // The store grows by whole pages, so it takes many events to show what one costs.
  for (const subject of subjects.filter((_, i) => i % 3 === 0))
    desk.host.holdings.add(`${subject}/team/green`);
  const before = await desk.admin.metric("store_bytes");
  for (let i = 0; i < 30; i++) await desk.emit("green");
  await until(() => desk.query("SELECT 1 FROM verdicts WHERE NOT isOpen").length === 31);
  const bytesEach = ((await desk.admin.metric("store_bytes")) - before) / 30 / subjects.length;
  assert.ok(bytesEach > 0.5 && bytesEach < 2, `${bytesEach} bytes for each event and reader`);
  for (const subject of subjects) desk.host.holdings.delete(`${subject}/team/green`);

  for (const subject of subjects) desk.host.holdings.add(`${subject}/team/red`);
  const pages = await Promise.all(clients.map((client) => client.poll(OPENED, cursor)));
  assert.deepEqual(
    pages.map(({ events }) => events.length),
    subjects.map((_, i) => Number(i % 3 === 0)),
  );

  await desk.clock.advance(30 * DAY);
  await desk.wakeline.sweep();
  for (const subject of ["ada", "ben"]) await desk.as(subject).poll(OPENED);
  await desk.emit("red", { title: "After they left" });
  await until(() => desk.query("SELECT 1 FROM verdicts WHERE NOT isOpen").length);
  assert.deepEqual(keptIn(desk.options.dataDir, /\w{1000}/), []);
});
