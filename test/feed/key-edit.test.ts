import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource } from "../../src/index.ts";
import { release } from "../../src/operator/floods.ts";
import { HOUR, SECOND } from "../../src/runtime/clock.ts";
import { beside } from "../operator/rig.ts";
import { createDeskDatabase, deskSource, openSqlDesk, titlesOf } from "../support/sql-desk.ts";

const QUERY = "SELECT id, id + 1 AS n, team, author, title FROM tickets";

/** Ada's cursor on an event type whose key can be edited. She is in team 1. */
async function watching(t, name, more = {}) {
  const db = createDeskDatabase();
  const config = deskSource(db.name);
  const { detect } = Object.assign(config.events[name], more);
  detect.query = QUERY;
  const desk = await openSqlDesk(t, { db, config });
  const ada = desk.as("1");
  const { cursor } = await ada.poll(name);
  const rekey = (key, meanwhile = "") =>
    desk.restart(() => {
      detect.key = key;
      db.exec(meanwhile);
    });
  return { desk, rekey, poll: () => ada.poll(name, cursor) };
}

for (const key of ["n", ["id", "author"]]) {
  test(`after the key becomes ${key}, an older event is a gap, since its row cannot be followed`, async (t) => {
    const { desk, rekey, poll } = await watching(t, "byTeam");
    await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1), (2, 1, 1, 'Stays', 1)");
    await rekey(key);
    await desk.run(
      "UPDATE tickets SET team = 2 WHERE id = 1; INSERT INTO tickets VALUES (4, 1, 1, 'New', 1)",
    );
    const page = await poll();
    assert.deepEqual([titlesOf(page), page.truncated], [["New"], true]);
  });
}

test("an older event that was not theirs makes no gap, and one for everyone arrives", async (t) => {
  for (const [more, titles] of [
    [{}, []],
    [{ scope: "everyone" }, ["His"]],
  ]) {
    const { desk, rekey, poll } = await watching(t, "byTeam", more);
    await desk.run("INSERT INTO tickets VALUES (1, 2, 2, 'His', 1)");
    await rekey("n");
    const page = await poll();
    assert.deepEqual([titlesOf(page), page.truncated], [titles, false]);
  }
});

test("an event that was held through the edit is not judged by the row that has its key now", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam", { holdOver: 1 });
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Stays', 1), (2, 1, 1, 'Moves', 1)");
  await rekey("n", "UPDATE tickets SET team = 2 WHERE id = 2");
  const command = {
    options: desk,
    host: { source: createSqlSource(deskSource(desk.db.name)) },
    clock: desk.clock,
  };
  assert.match(await beside(command, (core) => release(core, "byTeam")), /Released 2 held events/);
  await desk.clock.advance(SECOND);
  const page = await poll();
  assert.deepEqual([titlesOf(page), page.truncated], [[], true]);
});

test("a clock that is set back past the edit does not loosen newer events from their rows", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam");
  await rekey("n");
  desk.clock.jump(-HOUR);
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1), (2, 1, 1, 'Stays', 1)");
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 1");
  assert.deepEqual(titlesOf(await poll()), ["Stays"]);
});
