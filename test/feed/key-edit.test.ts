import assert from "node:assert/strict";
import { test } from "node:test";
import { HOUR, MINUTE, SECOND } from "../../src/runtime/clock.ts";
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
  test(`after the key becomes ${key}, an older event still follows its row out of reach`, async (t) => {
    const { desk, rekey, poll } = await watching(t, "byTeam");
    await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1), (2, 1, 1, 'Stays', 1)");
    await rekey(key, "INSERT INTO tickets VALUES (3, 1, 1, 'Moves too', 1)");
    await desk.run("UPDATE tickets SET team = 2 WHERE id <> 2");
    assert.deepEqual(titlesOf(await poll()), ["Stays"]);
  });
}

test("an older event that is answered for late does not take the values of the row that has its key now", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byRow");
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'First', 1)");
  desk.isDown = () => true;
  await desk.run("INSERT INTO tickets VALUES (2, 1, 1, 'Second', 1)");
  await desk.clock.advance(MINUTE);
  await rekey("n");
  desk.isDown = () => false;
  const { events } = await poll();
  assert.deepEqual(events.at(-1).data, { id: 2, tool: "get_ticket" });
});

test("an event that was held through the edit keeps to its own key", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam", { holdOver: 1 });
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1), (2, 1, 1, 'Stays', 1)");
  await rekey("n", "UPDATE tickets SET team = 2 WHERE id = 1");
  assert.equal(desk.stored("UPDATE heldBatches SET state = 'released' RETURNING id").length, 1);
  await desk.clock.advance(SECOND);
  assert.deepEqual(titlesOf(await poll()), ["Stays"]);
});

test("a clock that is set back past the edit does not loosen newer events from their rows", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam");
  await rekey("n");
  desk.clock.jump(-HOUR);
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1), (2, 1, 1, 'Stays', 1)");
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 1");
  assert.deepEqual(titlesOf(await poll()), ["Stays"]);
});

test("a move is remembered for the row that made it, though another row had its key before", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam");
  await desk.run("INSERT INTO tickets VALUES (2, 1, 1, 'Old', 1), (3, 1, 1, 'Deleted', 1)");
  await rekey("n");
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Moves', 1); DELETE FROM tickets WHERE id = 3");
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 1");
  assert.deepEqual(titlesOf(await poll()), ["Old", "Deleted"]);
  for (const id of [1, 2]) {
    await desk.run(`DELETE FROM tickets WHERE id = ${id}`);
    assert.deepEqual(titlesOf(await poll()), ["Old", "Deleted"]);
  }
});

test("a row that moves and is deleted after the edit keeps its older event out of reach", async (t) => {
  const { desk, rekey, poll } = await watching(t, "byTeam");
  await desk.run("INSERT INTO tickets VALUES (5, 1, 1, 'Moves', 1), (8, 1, 1, 'Stays', 1)");
  await rekey("n");
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 5");
  await desk.run("DELETE FROM tickets WHERE id = 5");
  assert.deepEqual(titlesOf(await poll()), ["Stays"]);
});

test("another row that has come to share an earlier key does not bring a moved row's event back", async (t) => {
  const payload = { id: "integer", author: "integer", title: "string" };
  const { desk, rekey, poll } = await watching(t, "byTeam", { payload });
  await rekey("author");
  await desk.run("INSERT INTO tickets VALUES (5, 1, 1, 'Moves', 1)");
  await rekey("id");
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 5");
  await desk.run("INSERT INTO tickets VALUES (2, 1, 1, 'By the same author', 1)");
  assert.deepEqual(titlesOf(await poll()), ["By the same author"]);
});
