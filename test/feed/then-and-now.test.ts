import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { DAY, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";
import { createDeskDatabase, deskSource, openSqlDesk, titlesOf } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";

const SECRET = "INSERT INTO tickets VALUES (1, 1, 1, 'SECRET', 0)";
const OPEN_UP = "UPDATE tickets SET title = 'Public', isOpen = 1";
const LATER = "INSERT INTO tickets VALUES (9, 2, 1, 'Later', 1)";

/** The titles that a cursor brings in each mode, up to an event that everyone gets. */
async function replayInEveryMode(desk, client, name, cursor) {
  await desk.run(LATER);
  const waited = await client.call("tools/call", {
    name: "wait_for_events",
    arguments: { event: name, cursor },
  });
  let streamed = "";
  for await (const chunk of (await client.send("events/stream", { name, cursor })).body) {
    streamed += Buffer.from(chunk);
    if (streamed.includes("Later")) break;
  }
  await client.subscribe(name, desk.receiver.delivery(), { cursor });
  await until(() =>
    desk.clock.advance(100).then(() => titlesOf({ events: desk.receiver.events() }).includes("Later")),
  );
  const modes = [
    titlesOf(await client.poll(name, cursor)),
    titlesOf(waited.structuredContent),
    Array.from(streamed.matchAll(/"data":(\{.*?\})/g), ([, data]) => JSON.parse(data).title),
    titlesOf({ events: desk.receiver.events() }),
  ];
  for (const titles of modes) assert.deepEqual(titles.toSorted(), modes[0].toSorted());
  return modes[0];
}

for (const [what, name, change] of [
  ["is retitled and opened to him", "byRow", OPEN_UP],
  [
    "is deleted, and its id used again",
    "byRow",
    "DELETE FROM tickets; INSERT INTO tickets VALUES (1, 2, 2, 'His', 0)",
  ],
  [
    "is deleted with its team, whose id is used again",
    "byTeam",
    "DELETE FROM tickets; UPDATE memberships SET user = 2",
  ],
]) {
  test(`no mode gives Bob a private ticket that ${what}`, async (t) => {
    const desk = await openSqlDesk(t);
    const bob = desk.as("2");
    const { cursor } = await bob.poll(name);
    await desk.run(SECRET);
    await desk.restart(() => desk.db.exec(change));
    assert.deepEqual(await replayInEveryMode(desk, bob, name, cursor), ["Later"]);
  });
}

test("someone who could see a row all along gets the values that were recorded, however late they read", async (t) => {
  const desk = await openSqlDesk(t);
  const ada = desk.as("1");
  const { cursor } = await ada.poll("byRow");
  await desk.run(SECRET);
  await desk.run(OPEN_UP);
  await desk.clock.advance(DAY);
  assert.deepEqual(await replayInEveryMode(desk, ada, "byRow", cursor), ["SECRET", "Later"]);
});

test("a late answer leaves out a value that the row no longer has, and a filter on it lets the event through", async (t) => {
  const desk = await openSqlDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("byRow");
  desk.isDown = () => true;
  await desk.run(SECRET);
  await desk.clock.advance(MINUTE);
  await assert.rejects(bob.poll("byRow", cursor), { code: -32603 });
  desk.db.exec(OPEN_UP);
  desk.isDown = () => false;

  const filtered = async (title) => titlesOf(await bob.poll("byRow", cursor, { arguments: { title } }));
  assert.deepEqual([await filtered("SECRET"), await filtered("Other")], [[undefined], [undefined]]);
  await desk.clock.advance(SECOND);
  await until(() => desk.stored("SELECT 1 FROM verdicts WHERE isOpen").length === 0);
  assert.deepEqual(await replayInEveryMode(desk, bob, "byRow", cursor), [undefined, "Later"]);
});

test("an unanswered question is asked again, also after a restart, and holds up no other reader", async (t) => {
  const desk = await openSqlDesk(t);
  const [ada, bob] = [desk.as("1"), desk.as("2")];
  const [{ cursor }] = [await ada.poll("byTeam"), await bob.poll("byTeam")];
  desk.isDown = (subject) => subject === "2";
  await desk.run(`${SECRET}; INSERT INTO tickets VALUES (2, 2, 2, 'His', 0)`);
  assert.deepEqual(titlesOf(await ada.poll("byTeam", cursor)), ["SECRET"]);
  await assert.rejects(bob.poll("byTeam", cursor), { code: -32603 });

  await desk.restart();
  desk.isDown = () => false;
  await until(() =>
    desk.clock.advance(SECOND).then(() => desk.stored("SELECT 1 FROM verdicts WHERE isOpen").length === 0),
  );
  desk.db.exec("INSERT INTO memberships VALUES (2, 1)");
  assert.deepEqual(titlesOf(await bob.poll("byTeam", cursor)), ["His"]);
});

test("after a spell in which the host was slow, a new event is asked about within a second", async (t) => {
  const desk = await openDesk(t);
  const { host, clock } = desk;
  const ben = desk.as("ben");
  const { cursor } = await ben.poll(OPENED);
  for (let n = 0; n < 24; n++) {
    host.members.add(`user${n}`);
    await desk.as(`user${n}`).poll(OPENED);
  }
  const { holds } = host.source;
  let [delayMs, answers] = [750, 0];
  host.source.holds = async (...question) => {
    await sleep(delayMs);
    clock.jump(delayMs);
    answers++;
    return holds(...question);
  };
  for (const round of [1, 2]) {
    await desk.emit();
    await until(() => answers === 25 * round);
  }
  delayMs = 0;
  await desk.emit();
  await clock.advance(SECOND);
  await until(() => answers === 75);
  host.holdings.add("ben/team/red");
  assert.deepEqual((await ben.poll(OPENED, cursor)).events, []);
});

test("a removed row that is scoped by its own id leaves only with that id", async (t) => {
  const rows = new Map([["7", { id: "7", title: "SECRET" }]]);
  const closed = {
    description: "Closed",
    tool: "get_ticket",
    scope: { ticket: "id" },
    payload: z.object({ id: z.string(), title: z.string().optional() }),
    detect: { mode: "diff", key: "id", changes: { closed: "removed" }, read: () => [...rows.values()] },
  };
  const desk = await openDesk(t, { events: { closed } });
  const ben = desk.as("ben");
  const { cursor } = await ben.poll("closed");
  rows.clear();
  desk.host.holdings.add("ben/ticket/7");
  await desk.wakeline.sweep();
  const [{ data }] = (await ben.poll("closed", cursor)).events;
  assert.deepEqual(data, { id: "7", change: "closed", tool: "get_ticket" });
});

test("a cursor from someone who was not reading at the time is truncated, never silent", async (t) => {
  const desk = await openDesk(t);
  const { cursor } = await desk.as("ada").poll(OPENED);
  await desk.emit("blue");
  const ben = desk.as("ben");
  const first = await ben.poll(OPENED, cursor);
  assert.deepEqual([first.events, first.truncated], [[], true]);
  assert.equal((await desk.subscribe(ben, { cursor })).truncated, true);
  await desk.emit("blue");
  const next = await ben.poll(OPENED, first.cursor);
  assert.deepEqual([idsOf(next.events), next.truncated], [["2"], false]);
});

test("a reader who was away for longer than the retention gets a gap, and the events that are still kept", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await desk.clock.advance(9 * DAY);
  await desk.emit("red");
  await desk.wakeline.sweep();
  await desk.clock.advance(DAY);
  const page = await ada.poll(OPENED, cursor);
  assert.deepEqual([idsOf(page.events), page.truncated], [["1"], true]);
});

test("a reader is remembered for three weeks longer than a cursor of theirs, and leaves no verdict to the next", async (t) => {
  const desk = await openDesk(t);
  const [ada, ben] = [desk.as("ada"), desk.as("ben")];
  const { cursor } = await ada.poll(OPENED);
  await desk.clock.advance(27.9 * DAY);
  await desk.emit("red");
  await desk.wakeline.sweep();
  const reading = () => keptIn(desk.options.dataDir, /(^| )ada /, OPENED);
  assert.notDeepEqual(reading(), []);
  await desk.clock.advance(1.2 * DAY);
  assert.deepEqual(reading(), []);

  desk.host.holdings.add("ben/team/red");
  assert.deepEqual((await ben.poll(OPENED, cursor)).events, []);
  assert.equal(keptIn(desk.options.dataDir, /(^| )ben /, OPENED, /^(?!.*poll)/).length, 1);
});

test("a late answer for a pushed event about an item that is scoped by its own id lets only that id out", async (t) => {
  const payload = z.object({ id: z.string(), title: z.string().optional() });
  const noted = {
    description: "Noted",
    tool: "get_ticket",
    scope: { ticket: "id" },
    payload,
    filters: ["title"],
  };
  const desk = await openDesk(t, { events: { noted } });
  const ben = desk.as("ben");
  const { cursor } = await ben.poll("noted");
  desk.host.isDown = true;
  await desk.wakeline.emit("noted", { id: "7", title: "SECRET" });
  await desk.clock.advance(MINUTE);
  desk.host.isDown = false;
  desk.host.holdings.add("ben/ticket/7");
  for (const title of ["SECRET", "Another"]) {
    const { events } = await ben.poll("noted", cursor, { arguments: { title } });
    assert.deepEqual(
      events.map(({ data }) => data),
      [{ id: "7", tool: "get_ticket" }],
    );
  }
});

test("a webhook whose reader was forgotten hears of a gap, and gets what follows", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"));
  desk.query("DELETE FROM readers");
  await desk.emit();
  await until(() => desk.receiver.controls("gap").length);
  await desk.emit();
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(1)), ["2"]);
});

test("a diff's row that left, came back in another team and left again stays that team's", async (t) => {
  const db = createDeskDatabase();
  const config = deskSource(db.name);
  const query = "SELECT id, team, title FROM tickets WHERE isOpen";
  config.events.byTeam.detect = { mode: "diff", query, key: "id", changes: { opened: "added" } };
  const desk = await openSqlDesk(t, { db, config });
  const bob = desk.as("2");
  const { cursor } = await bob.poll("byTeam");
  await desk.run("INSERT INTO tickets VALUES (1, 2, 2, 'Moved', 1), (2, 2, 2, 'Stayed', 1)");
  for (const change of ["isOpen = 0", "isOpen = 1, team = 1 WHERE id = 1", "isOpen = 0"])
    await desk.run(`UPDATE tickets SET ${change}`);
  assert.deepEqual(titlesOf(await bob.poll("byTeam", cursor)), ["Stayed"]);
});
