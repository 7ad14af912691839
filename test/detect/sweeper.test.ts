import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import Database from "better-sqlite3";
import { z } from "zod";
import { DAY } from "../../src/runtime/clock.ts";
import { markUnreachable } from "../../src/source/unreachable.ts";
import { clean } from "../../src/store/retention.ts";
import { keptIn } from "../support/kept.ts";
import { until } from "../support/wait.ts";
import { createRig, ids } from "./rig.ts";

const changes = { created: "added", deleted: "removed", renamed: { field: "title" } };
const append = (read) => ({ mode: "append", key: "id", cursor: "id", read });
const diff = (read) => ({ mode: "diff", key: "id", changes, read });
const items = (count, from = 1) => Array.from({ length: count }, (_, index) => ({ id: from + index }));
const never = () => new Promise(() => {});

/** A source written in code, whose `wake` reports a change. */
function sourceOf(detections) {
  const payload = z.object({ id: z.number() });
  const source = {
    events: Object.fromEntries(
      Object.entries(detections).map(([name, detect]) => [
        name,
        { description: "x", tool: "read", scope: "everyone", payload, detect },
      ]),
    ),
    wake: undefined,
    onChange(wake) {
      source.wake = wake;
      return () => (source.wake = undefined);
    },
  };
  return source;
}

test("append works over a reader that lists newest first, with Dates", async (t) => {
  const rows = [{ id: 1, at: new Date("2024-01-01T10:00:00Z") }];
  const read = (from) => rows.filter(({ at }) => from === undefined || at >= new Date(from));
  const rig = createRig(t, sourceOf({ a: { ...append(read), cursor: "at" } }));
  assert.deepEqual(await rig.settle(), []);
  rows.unshift({ id: 3, at: new Date("2024-01-02T10:00:00Z") }, { id: 2, at: rows[0].at });
  assert.deepEqual(ids(await rig.settle()), [3, 2]);
});

test("append over a reader that compares text loses no row when +00:00 gives way to -08:00", async (t) => {
  const rows = [];
  const read = (from) => rows.filter(({ at }) => from === undefined || at >= from);
  const rig = createRig(t, sourceOf({ a: { ...append(read), cursor: "at" } }));
  const local = (hours) => new Date(rig.clock.now() + hours * 3_600_000).toISOString().slice(0, 19);
  rows.push({ id: 1, at: `${local(0)}+00:00` });
  assert.deepEqual(await rig.settle(), []);
  rows.push({ id: 2, at: `${local(-8)}-08:00` });
  assert.deepEqual(ids(await rig.settle()), [2]);
});

test("append works over a reader that ignores the cursor", async (t) => {
  const rows = items(300);
  const rig = createRig(t, sourceOf({ a: append(() => rows) }));
  assert.deepEqual(await rig.settle(), []);
  rows.push({ id: 301 });
  assert.deepEqual(ids(await rig.settle()), [301]);
});

/** A sweeper over rows with a time cursor. `add` dates them by the rig's clock. */
async function timedRig(t) {
  const rows = [];
  let lastId = 0;
  const read = (from) => rows.filter(({ at }) => from === undefined || at >= from);
  const source = sourceOf({ a: { ...append(read), cursor: "at" } });
  const rig = createRig(t, source);
  await rig.sweeper.start();
  const add = (agoMs = 0) => rows.push({ id: ++lastId, at: new Date(rig.clock.now() - agoMs).toISOString() });
  return { rig, rows, source, add };
}

test("a sweep that a commit starts repeats nothing that has left a large window", async (t) => {
  const { rig, source, add } = await timedRig(t);
  for (let count = 0; count < 600; count++) add();
  await rig.sweep();
  add(DAY);
  assert.deepEqual(ids(await rig.settle()), [601]);
  add();
  source.wake();
  await rig.clock.advance(1000);
  await until(() => rig.log.head > 601);
  assert.deepEqual(ids(rig.take()), [602]);
});

test("rows arrive again once a clock that ran ahead is set right", async (t) => {
  const { rig, add } = await timedRig(t);
  add();
  await rig.settle();
  rig.clock.jump(365 * DAY);
  add();
  assert.deepEqual(ids(await rig.settle()), [2]);
  rig.clock.jump(-365 * DAY);
  assert.deepEqual(await rig.sweep(), []);
  add();
  assert.deepEqual(ids(await rig.settle()), [3]);
});

test("rows that the host soon deletes, as from a queue, are not remembered for ever", async (t) => {
  const { rig, rows, add } = await timedRig(t);
  const before = keptIn(rig.dataDir).length;
  for (let round = 0; round < 40; round++) {
    add();
    assert.equal((await rig.sweep()).length, 1);
    rows.pop();
    rig.clock.jump(200_000);
    await rig.sweep();
  }
  await clean(rig.store, rig.sweeper.cleaners, rig.clock.now() + 31 * DAY, new AbortController().signal);
  assert.equal(keptIn(rig.dataDir).length - before, 40, "only their events are left");
});

test("two rows with one key make no events by changing places", async (t) => {
  const rows = ["one", "other"].map((title) => ({ id: 1, title }));
  const rig = createRig(t, sourceOf({ a: diff(() => rows.reverse()) }));
  assert.deepEqual(await rig.settle(), []);
  assert.equal(rig.invalidRows().length, 1);
});

for (const [mode, detection] of Object.entries({ append, diff })) {
  for (const fault of ["host", "store"]) {
    test(`${mode}: a brief fault of the ${fault} in the last sweep before an edit loses nothing`, async (t) => {
      const rows = [];
      const rig = createRig(t, sourceOf({ a: { ...detection(() => rows), version: "1" } }));
      await rig.sweep();
      rows.push(...items(200));
      let isDue = true;
      const earlier = () =>
        detection(() => {
          if (!isDue) return rows;
          isDue = false;
          if (fault === "host") throw new Error("connection reset");
          t.mock.method(rig.store, "commit", () => Promise.reject(new Error("locked")), { times: 1 });
          return rows;
        });
      await rig.restart(sourceOf({ a: { ...detection(() => rows), version: "2", earlier } }));
      await rig.sweeper.sweepNow();
      assert.equal((await rig.settle()).length, 200);
    });
  }
}

test("a diff that is cut short removes nothing, and repeats nothing", async (t) => {
  const rows = items(4);
  let fails = false;
  async function* read() {
    yield rows.slice(0, 2);
    if (fails) throw new Error("connection reset");
    yield rows.slice(2);
  }
  const rig = createRig(t, sourceOf({ a: diff(read) }));
  await rig.sweep();
  rows[0].title = "new";
  fails = true;
  assert.equal(await rig.failure(), "connection reset");
  fails = false;
  assert.deepEqual(await rig.settle(), [{ id: 1, change: "renamed" }]);
});

for (const [mode, detection] of Object.entries({ append, diff })) {
  test(`${mode}: a stop in the middle of a baseline is prompt, and the next run floods nobody`, async (t) => {
    let isStuck = false;
    async function* hanging() {
      yield items(1500);
      isStuck = true;
      await never();
    }
    const rig = createRig(t, sourceOf({ a: { ...detection(hanging), latest: () => 3000 } }));
    const started = rig.sweeper.start();
    await until(() => isStuck);
    const rows = items(3000);
    await rig.restart(sourceOf({ a: detection(() => rows) }));
    await started;
    assert.equal(rig.clock.pendingTimers, 0);
    assert.deepEqual(await rig.settle(), []);
    rows.push({ id: 3001 });
    assert.deepEqual(ids(await rig.sweep()), [3001]);
  });
}

test("a new version of a reader, or another mode, floods nobody", async (t) => {
  const rig = createRig(t, sourceOf({ a: append(() => items(3)) }));
  await rig.sweep();
  for (const [index, detection] of [append, diff, diff, append].entries()) {
    await rig.restart(
      sourceOf({ a: { ...detection(() => items(500, 1000 * (index + 1))), version: `${index}` } }),
    );
    assert.deepEqual(await rig.settle(), []);
  }
});

test("a custom detector's checkpoint commits with its events", async (t) => {
  const sweep = (count = 0) => ({ events: [{ row: { id: count } }], checkpoint: count + 1 });
  const rig = createRig(t, sourceOf({ a: { mode: "custom", sweep } }));
  assert.deepEqual(await rig.sweep(), []);
  await rig.restart(sourceOf({ a: { mode: "custom", sweep } }));
  assert.deepEqual(ids(await rig.settle()), [1, 2, 3]);
});

test("a broken type and a hanging one hold up no other, and the error is logged once", async (t) => {
  const rows = [];
  let isBroken = true;
  const broken = () => (isBroken ? Promise.reject(new Error("no such table")) : []);
  const source = sourceOf({ slow: diff(never), broken: diff(broken), quick: append(() => rows) });
  const rig = createRig(t, source);
  rig.sweeper.start();
  await until(() => rig.store.db.prepare("SELECT 1 FROM sweeps WHERE name = 'quick'").get());
  for (const id of [1, 2, 3]) {
    rows.push({ id });
    source.wake();
    await until(() => rig.log.head === id);
  }
  isBroken = false;
  source.wake();
  await until(() => rig.logs.some(({ message }) => message === "sweeps work again"));
  assert.deepEqual(rig.errors(), []);
  assert.equal(rig.logs.filter(({ level }) => level === "error").length, 1);
});

test("sweeps run on schedule, and sweepNow waits for one that began after it", async (t) => {
  const rows = [];
  let onRead = () => {};
  const read = () => {
    const answer = [...rows];
    onRead();
    return answer;
  };
  const rig = createRig(t, sourceOf({ a: diff(read) }));
  await rig.sweeper.start();
  rows.push({ id: 1 });
  await rig.clock.advance(30_000);
  assert.deepEqual(ids(rig.take()), [1]);
  const second = new Promise((resolve) => {
    onRead = () => {
      onRead = () => {};
      rows.push({ id: 2 });
      resolve(rig.sweeper.sweepNow());
    };
  });
  rig.sweeper.sweepNow();
  await second;
  assert.deepEqual(ids(rig.take()), [2]);
});

test("a host that never stops writing is swept a small share of the time, with no writes for idle sweeps", async (t) => {
  let [sweeps, steadyMs] = [0, 0];
  t.mock.method(performance, "now", () => steadyMs);
  const read = () => {
    sweeps++;
    rig.clock.jump(100);
    steadyMs += 100;
    return items(3);
  };
  const source = sourceOf({ a: diff(read) });
  const rig = createRig(t, source);
  await rig.sweeper.start();
  // Every write makes a young store's WAL longer.
  const sizes = () => readdirSync(rig.dataDir).map((name) => statSync(join(rig.dataDir, name)).size);
  const before = sizes();
  for (let elapsed = 0; elapsed < 10_000; elapsed += 20) {
    source.wake();
    await rig.clock.advance(20);
    await nextTurn();
  }
  assert.ok(
    sweeps >= 30 && sweeps <= 40,
    `${sweeps} sweeps of 100 ms, twenty of them on credit, with 10 s between them`,
  );
  assert.deepEqual(sizes(), before);
});

test("the time in which a sweep waits for a busy event loop is not taken from its share", async (t) => {
  let [steadyMs, isBusy] = [0, true];
  t.mock.method(performance, "now", () => steadyMs);
  const rows = [];
  const source = sourceOf({ a: diff(() => rows) });
  const rig = createRig(t, source);
  await rig.sweeper.start();
  t.after(() => {
    isBusy = false;
  });
  void (async () => {
    for (; isBusy; await nextTurn()) {
      steadyMs += 200;
      rig.clock.jump(200);
    }
  })();
  // No timer of the clock fires here, so a sweep that rested would never come.
  for (let id = 1; id <= 20; id++) {
    rows.push({ id });
    source.wake();
    for (let turns = 0; turns < 12; turns++) await nextTurn();
    assert.equal(rig.log.head, id);
  }
});

test("sweeps rest after a query that timed out, and not after waiting for a host that was away", async (t) => {
  let steadyMs = 0;
  t.mock.method(performance, "now", () => steadyMs);
  async function sweepsAfter(failure) {
    let sweeps = 0;
    const read = () => {
      if (sweeps++ === 0) return [];
      rig.clock.jump(30_000);
      steadyMs += 30_000;
      throw failure;
    };
    const source = sourceOf({ a: diff(read) });
    const rig = createRig(t, source);
    await rig.sweeper.start();
    for (let commit = 0; commit < 10; commit++) {
      source.wake();
      for (let turns = 0; turns < 12; turns++) await nextTurn();
    }
    return sweeps - 1;
  }
  assert.equal(await sweepsAfter(new Error("statement timeout")), 2);
  assert.equal(await sweepsAfter(markUnreachable(new Error("no answer"))), 10);
});

const faults = {
  locked({ db }) {
    const other = new Database(db.name).exec("BEGIN IMMEDIATE");
    return () => other.close();
  },
  full({ db }) {
    db.pragma(`max_page_count = ${db.pragma("page_count", { simple: true })}`);
    return () => db.pragma("max_page_count = 1000000");
  },
};
for (const [name, cause] of Object.entries(faults)) {
  test(`a store that is ${name} loses nothing, and sweeping recovers by itself`, async (t) => {
    const rows = [];
    const rig = createRig(t, sourceOf({ a: append(() => rows), b: diff(() => rows) }));
    await rig.sweeper.start();
    const mend = cause(rig.store);
    rows.push(...items(500));
    await rig.clock.advance(30_000);
    assert.match(rig.logs.find(({ level }) => level === "error").error, new RegExp(name));
    assert.deepEqual(rig.take(), []);
    mend();
    await rig.clock.advance(30_000);
    assert.equal(rig.take().length, 1000);
    assert.deepEqual(await rig.settle(), []);
  });
}

test("a long baseline reports its progress", async (t) => {
  async function* read() {
    for (const from of [1, 1001, 2001]) {
      rig.clock.jump(6000);
      yield items(1000, from);
    }
  }
  const rig = createRig(t, sourceOf({ a: diff(read) }));
  await rig.sweep();
  assert.deepEqual(
    rig.logs.map(({ rows }) => rows),
    [1000, 2000, 3000, 3000],
  );
});

test("a type that is no longer configured is forgotten after a week", async (t) => {
  const kept = diff(() => items(2));
  const rig = createRig(t, sourceOf({ kept }));
  await rig.sweep();
  const alone = keptIn(rig.dataDir);
  await rig.restart(sourceOf({ kept, dropped: diff(() => items(2500)) }));
  await rig.sweep();
  const both = keptIn(rig.dataDir);
  assert.ok(both.length > alone.length + 2500);
  await rig.restart(sourceOf({ kept }));
  const keptAfter = async (days) => {
    await clean(rig.store, rig.sweeper.cleaners, rig.clock.now() + days * DAY, new AbortController().signal);
    return keptIn(rig.dataDir);
  };
  assert.deepEqual(await keptAfter(6), both);
  assert.deepEqual(await keptAfter(8), alone);
});

test("an append in code holds the history of a table that was emptied and is restored", async (t) => {
  let rows = items(500);
  const rig = createRig(t, sourceOf({ a: append((from = 0) => rows.filter(({ id }) => id >= from)) }));
  await rig.settle();
  rows = [];
  assert.deepEqual(await rig.settle(), []);
  rows = items(501);
  assert.deepEqual(ids(await rig.settle()), [501]);
  assert.deepEqual(
    rig.holds.list().map(({ reason }) => reason),
    ["surfaced"],
  );
});

test("an append in code needs no cursor", async (t) => {
  const rows = items(3, 10);
  const rig = createRig(t, sourceOf({ a: { ...append(() => rows), cursor: undefined } }));
  assert.deepEqual(await rig.sweep(), []);
  rows.push({ id: 1 });
  assert.deepEqual(ids(await rig.settle()), [1]);
});
