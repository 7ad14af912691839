import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { EventLog } from "../../src/feed/log.ts";
import { SECOND } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { Backlog } from "../../src/webhooks/delivery/backlog.ts";
import { createTestClock } from "../support/clock.ts";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { keptIn } from "../support/kept.ts";
import { until } from "../support/wait.ts";

const emitMany = (desk, count, team = "red") =>
  Promise.all(Array.from({ length: count }, () => desk.emit(team)));

test("a backlog gives each event that was added once, however it is read, put back and reloaded", (t) => {
  const store = openStore(tempFolder());
  t.after(() => store.close());
  const log = new EventLog(store, createTestClock());
  const SIZE = 20_000;
  const row = { data: {}, scope: {}, rowKey: null, keyedBy: "[]", addressee: null, actor: null };
  store.transaction(() => {
    for (let seq = 1; seq <= SIZE; seq++) log.append({ ...row, name: seq % 7 ? "ours" : "other" });
  });

  const step = fc.oneof(
    fc.record({ add: fc.integer({ min: 1, max: 30 }), apart: fc.constantFrom(1, 3, 40) }),
    fc.record({ end: fc.constantFrom("oldest", "newest"), limit: fc.integer({ min: 1, max: 20 }) }),
    fc.constantFrom("put back", "reload"),
  );
  const property = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    let backlog = new Backlog([]);
    const [wanted, owed] = [new Set(), new Set()];
    let [head, lastTaken] = [0, []];
    const take = ({ end, limit }) => {
      const { events, ranges } = backlog.read(log, "ours", end, limit);
      for (const range of ranges) backlog.remove(range);
      lastTaken = events.map(({ seq }) => seq).filter((seq) => wanted.has(seq));
      for (const seq of lastTaken) assert.ok(owed.delete(seq), `${seq} came twice`);
    };
    for (const next of steps) {
      if (next === "reload") backlog = new Backlog(JSON.parse(JSON.stringify(backlog.ranges)));
      else if (next === "put back") {
        for (const seq of lastTaken) owed.add(seq);
        backlog.putBack(lastTaken.splice(0));
      } else if (next.end) take(next);
      for (let i = 0; i < (next.add ?? 0) && head + next.apart <= SIZE; i++) {
        head += next.apart;
        if (head % 7 === 0) continue;
        backlog.add(head);
        owed.add(head);
        wanted.add(head);
      }
      assert.ok(backlog.after < Math.min(...owed) || owed.size === 0);
    }
    while (!backlog.isEmpty) take({ end: "oldest", limit: 500 });
    assert.deepEqual([...owed], []);
  });
  fc.assert(property, { seed: 13, numRuns: 200 });
});

test("an import is one range, the next events overtake it, and no cursor passes what is unsent", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const red = await desk.subscribe(ada, { path: "/red" });
  const blue = await desk.subscribe(desk.as("ben"), { path: "/blue" });
  let delayMs = 20;
  desk.receiver.respond = () => sleep(delayMs, 200).finally(() => desk.clock.advance(delayMs * 4));
  await emitMany(desk, 3000);
  const [mine, theirs] = [await desk.emit("red"), await desk.emit("blue")];
  await until(() => [mine, theirs].every((one) => idsOf(desk.receiver.events()).includes(one)));
  await desk.fannedOut();

  const sent = idsOf(desk.receiver.events("/red"));
  assert.ok(sent.indexOf(mine) < 100, `it came after ${sent.indexOf(mine)} others`);
  // Apart from the attempts, nothing is kept but each subscription's own record, with a few ranges in it.
  const kept = keptIn(desk.options.dataDir, new RegExp(`${red.id}|${blue.id}`)).filter(
    (record) => !record.includes("delivered"),
  );
  assert.equal(kept.length, 2, String(kept));
  assert.ok(kept.join().match(/"through"/g).length <= 8);
  const { cursor } = desk.receiver.events("/red").find(({ data }) => data.id === mine);
  const [next] = idsOf((await ada.poll(OPENED, cursor)).events);
  for (let n = 1; n < Number(next); n++) assert.ok(sent.includes(String(n)));

  delayMs = 0;
  await desk.restart();
  await desk.outcomes(3002);
  assert.equal(new Set(idsOf(desk.receiver.events("/red"))).size, 3001);
  assert.equal(desk.receiver.events().length, 3002);
});

test("a receiver that is down is only sampled, so its backlog stays a range, and goes when it answers", async (t) => {
  const desk = await openDesk(t);
  const { id } = await desk.subscribe(desk.as("ada"));
  desk.receiver.respond = () => 500;
  await emitMany(desk, 500);
  await desk.outcomes(100);
  await desk.restart();
  // The subscription, and an attempt and a retry for each event that was tried.
  assert.ok(keptIn(desk.options.dataDir, id).length < 1 + 2 * 110);

  await desk.outcomes(200);
  desk.receiver.respond = () => 200;
  await desk.clock.advance(5 * SECOND);
  await until(() => desk.query("SELECT 1 FROM attempts WHERE outcome = 'delivered'").length === 500);
});

test("a first attempt that a stop cut off comes again under its random webhook-id", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada", { kind: "declaring" });
  for (const path of ["/a", "/b"]) await desk.subscribe(ada, { path });
  desk.receiver.respond = () => {};
  await emitMany(desk, 2);
  await desk.receiver.waitForEvents(4);
  await desk.restart();
  await desk.receiver.waitForEvents(8);
  const posts = desk.receiver.posts.filter(({ body }) => !body.type);
  const distinct = (read) => new Set(posts.map(read)).size;
  assert.equal(
    distinct(({ headers }) => headers["webhook-id"]),
    4,
  );
  assert.equal(
    distinct(({ path, body, headers }) => path + body.eventId + headers["webhook-id"]),
    4,
  );
});

test("subscriptions whose access checks hang do not hold up another", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  for (let i = 0; i < 100; i++) await desk.subscribe(ada, { path: `/${i}` });
  await desk.subscribe(desk.as("ben"), { path: "/ben" });
  const { holds } = desk.host.source;
  desk.host.source.holds = (subject, ...rest) =>
    subject === "ada" ? new Promise(() => {}) : holds(subject, ...rest);
  await desk.emit("blue");
  await desk.receiver.waitForEvents(1, "/ben");
  assert.ok(!desk.logged.some(({ error }) => /in time/.test(error)), "it waited for no deadline");
});
