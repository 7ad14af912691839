import assert from "node:assert/strict";
import { test } from "node:test";
import { MINUTE } from "../../src/runtime/clock.ts";
import { sqlite } from "../support/databases.ts";
import { keptIn } from "../support/kept.ts";
import { until } from "../support/wait.ts";
import { createRig, ids, numbers, oneEvent } from "./rig.ts";

const NAME = "item.changed";
const byId = { mode: "append", query: "SELECT id FROM items", key: "id", cursor: "id" };
const counts = (rig) => rig.holds.list().map(({ count, reason }) => `${count} ${reason}`);
/** How many events the data folder has, held or not. */
const eventsKept = (rig) => keptIn(rig.dataDir, /\{"id":\d/).length;

async function begin(t, detect, holdOver) {
  const db = await sqlite.create(t, "CREATE TABLE items (id INTEGER PRIMARY KEY)");
  const source = () => ({ ...oneEvent(db, detect, { holdOver }), onChange: undefined });
  const rig = createRig(t, source());
  await rig.sweeper.start();
  let last = 0;
  const add = async (count) => {
    await db.exec(`INSERT INTO items SELECT n + ${last} FROM ${numbers("sqlite", count)}`);
    last += count;
  };
  return { db, rig, add, source };
}

test("none of 3,000 rows escapes, ordinary events flow after the burst, and a release sends the rest", async (t) => {
  const { rig, add } = await begin(t, byId, 100);
  await add(3000);
  assert.deepEqual(await rig.sweep(), []);
  assert.deepEqual(counts(rig), ["3000 burst"]);
  assert.match(rig.logs.at(-1).message, /wakeline release item\.changed/);
  const foundAt = rig.clock.now();
  rig.clock.jump(MINUTE);
  await add(1);
  assert.deepEqual(ids(await rig.sweep()), [3001]);
  assert.equal(rig.holds.release(NAME), 3000);
  assert.deepEqual(counts(rig), []);
  await until(() => rig.log.head === 3001);
  assert.deepEqual(
    ids(rig.take()),
    Array.from({ length: 3000 }, (_, index) => index + 1),
  );
  assert.equal(rig.holds.release(NAME), 0);
  assert.equal(eventsKept(rig), 3001);
  assert.equal(rig.log.get(2).foundAt, foundAt);
});

for (const decision of ["release", "discard"]) {
  test(`after a ${decision}, an event within the same minute flows`, async (t) => {
    const { rig, add } = await begin(t, byId, 100);
    await add(150);
    assert.deepEqual([await rig.sweep(), rig.holds[decision](NAME)], [[], 150]);
    rig.take();
    await add(1);
    assert.deepEqual([ids(await rig.sweep()), counts(rig)], [[151], []]);
  });
}

test("pushed events are counted over a minute, and a discard made while stopped is carried out at the start", async (t) => {
  const { rig, source } = await begin(t, undefined, 2);
  for (const id of [1, 2, 3, 4]) await rig.pusher.push([{ name: NAME, data: { id } }]);
  assert.deepEqual([ids(rig.take()), counts(rig)], [[1, 2], ["2 burst"]]);
  await rig.restart(source());
  assert.equal(rig.holds.discard(NAME), 2);
  assert.equal(eventsKept(rig), 4);
  await rig.sweeper.start();
  assert.deepEqual([eventsKept(rig), rig.take(), counts(rig)], [2, [], []]);
});

test("the time that Wakeline was stopped is allowed for", async (t) => {
  const { rig, add, source } = await begin(t, byId, 10);
  for (const [count, sent] of [
    [500, 500],
    [700, 0],
  ]) {
    await rig.restart(source());
    rig.clock.jump(60 * MINUTE);
    await add(count);
    await rig.sweeper.start();
    assert.equal(rig.take().length, sent);
  }
  assert.deepEqual(counts(rig), ["700 burst"]);
});

test("a commit in the middle of a comparison is counted whole", async (t) => {
  const { db, rig, add } = await begin(t, undefined, 100);
  await add(9000);
  await db.exec("ALTER TABLE items ADD done INTEGER DEFAULT 0");
  const changes = { done: { field: "done" } };
  const source = oneEvent(
    db,
    { mode: "diff", query: "SELECT * FROM items", key: "id", changes },
    { holdOver: 100 },
  );
  await rig.restart(source);
  await rig.sweep();
  const { table } = source.events[NAME].detect;
  const moved = table.moved.bind(table);
  t.mock.method(
    table,
    "moved",
    async function* ([first, ...rest]) {
      yield* moved([first]);
      await db.exec("UPDATE items SET done = 1 WHERE id < 3000 OR id = 9000");
      yield* moved(rest);
    },
    { times: 1 },
  );
  assert.deepEqual(await rig.sweep(), []);
  assert.deepEqual(counts(rig), ["3000 burst"]);
});

test("a stop in the middle of a burst lets none of it out", async (t) => {
  const { rig, add, source } = await begin(t, byId, 2000);
  await add(3000);
  const commit = rig.store.commit.bind(rig.store);
  t.mock.method(rig.store, "commit", (work) => commit(work).finally(() => void rig.sweeper.stop()), {
    times: 1,
  });
  await rig.sweeper.sweepNow();
  assert.ok(eventsKept(rig) < 2000);
  await rig.restart(source());
  assert.deepEqual([await rig.sweep(), counts(rig), eventsKept(rig)], [[], ["3000 burst"], 3000]);
});
