import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { DAY, MINUTE } from "../../src/runtime/clock.ts";
import { clean } from "../../src/store/retention.ts";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";
import { byId, diff, held, itemsIn, open, summary } from "./items.ts";
import { createRig, ids, oneEvent } from "./rig.ts";

eachDatabase(({ type, create }) => {
  const { fill, begin } = itemsIn({ type, create });
  const teams = [{ scope: { team: "team" } }, { member: "SELECT 1", scopes: { team: "SELECT 1 AS id" } }];

  for (const [name, detect] of Object.entries({
    "a cursor": open,
    "no cursor": { ...open, cursor: undefined },
  })) {
    test(`with ${name}, an old draft that is published arrives, and a row that is reopened does not`, async (t) => {
      const { rig, after } = await begin(
        t,
        detect,
        `${fill(500)} UPDATE items SET status = 'draft' WHERE id = 7`,
      );
      assert.deepEqual(ids(await after("UPDATE items SET status = 'open' WHERE id = 7")), [7]);
      assert.deepEqual(await after("UPDATE items SET title = 'edited' WHERE id = 500"), []);
      for (const status of ["closed", "open", "closed"])
        assert.deepEqual(await after(`UPDATE items SET status = '${status}' WHERE id IN (7, 500)`), []);
      await clean(rig.store, rig.sweeper.cleaners, rig.clock.now() + 31 * DAY, new AbortController().signal);
      assert.deepEqual(ids(await after("UPDATE items SET status = 'open' WHERE id = 7")), [7]);
    });
  }

  test("rows that follow id 999999 arrive, and a cursor that keeps missing them is no longer believed", async (t) => {
    const { rig, after } = await begin(t, byId, fill(500) + fill(1, 999_998));
    for (let id = 501; id <= 505; id++) assert.deepEqual(ids(await after(fill(1, id - 1))), [id]);
    assert.match(rig.logs.at(-1).message, /behind the cursor/);
    assert.equal((await after(fill(150, 505))).length, 150);
  });

  const uuid = (n) =>
    createHash("md5")
      .update(String(n))
      .digest("hex")
      .replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  const uuids = (count, from) => Array.from({ length: count }, (_, index) => `'${uuid(from + index)}'`);
  const misleading = {
    "random UUIDs": [uuids(2000, 0), uuids(50, 2000)],
    "base62 ids": [["'3KZa'"], ["'3KZy'"], ["'3Ka0'"]],
    NULL: [["'a'"], ["NULL"]],
    ...(type === "sqlite" && {
      "time text, then milliseconds": [["'2024-05-01 10:00:00'"], [1714644000000], [1714644000001]],
    }),
  };
  for (const [what, [old, ...later]] of Object.entries(misleading)) {
    test(`a cursor of ${what} loses no row`, async (t) => {
      let last = 0;
      const insert = (values) => `INSERT INTO marks VALUES ${values.map((value) => `(${++last}, ${value})`)}`;
      const table = `CREATE TABLE marks (id INTEGER PRIMARY KEY, at ${type === "sqlite" ? "DATETIME" : "VARCHAR(40)"});`;
      const { rig, after } = await begin(
        t,
        { ...byId, query: "SELECT * FROM marks", cursor: "at" },
        table + insert(old),
      );
      for (const values of later) assert.equal((await after(insert(values))).length, values.length);
      assert.deepEqual(await rig.settle(), []);
    });
  }

  test("old rows that surface together are held, while a new one flows", async (t) => {
    const { rig, after } = await begin(
      t,
      open,
      `${fill(1000)} UPDATE items SET status = 'archived' WHERE id % 2 = 1`,
    );
    assert.deepEqual(ids(await after(`UPDATE items SET status = 'open'; ${fill(1, 1000)}`)), [1001]);
    assert.deepEqual(held(rig), ["500 surfaced"]);
  });

  for (const count of [60, 5000]) {
    for (const [mode, detect] of Object.entries({
      append: byId,
      diff,
      "diff without a removed rule": { ...diff, changes: { added: "added" } },
    })) {
      test(`${mode}: ${count} rows are deleted and reloaded in pieces, and only a new one is reported`, async (t) => {
        const { rig, after } = await begin(t, detect, fill(count));
        assert.deepEqual(await after("DELETE FROM items"), []);
        assert.deepEqual(ids(await after(fill(1, 9000))), [9001]);
        for (let from = 0; from < count; from += count / 5) {
          rig.clock.jump(4 * MINUTE);
          assert.deepEqual(await after(fill(count / 5, from)), []);
        }
        assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
      });
    }
  }

  test("what a reload leaves out is removed later, and what it changes is reported", async (t) => {
    const { rig, after } = await begin(t, diff, fill(60), { payload: { id: "integer", title: "string" } });
    const leftAt = rig.clock.now();
    await after("DELETE FROM items");
    const edits =
      "UPDATE items SET status = 'closed' WHERE id = 1; UPDATE items SET title = 'other' WHERE id = 2";
    assert.deepEqual(summary(await after(fill(59) + edits)), ["1 closed"]);
    assert.deepEqual(summary(await rig.settle()), ["60 removed"]);
    assert.equal(rig.log.get(rig.log.head).foundAt, leftAt);
  });

  test("a table that is emptied in the middle of a comparison has all of its removals delayed", async (t) => {
    const { db, rig, table } = await begin(t, diff, fill(5000));
    const moved = table.moved.bind(table);
    async function* interrupted([first, ...rest]) {
      yield* moved([first]);
      await db.exec("DELETE FROM items");
      yield* moved(rest);
    }
    t.mock.method(table, "moved", interrupted, { times: 1 });
    assert.equal((await rig.sweep()).length, 0);
    assert.equal((await rig.settle()).length, 5000);
  });

  test("no change hides in a digest", async (t) => {
    const rows =
      "INSERT INTO items VALUES (1, 'plumless', 'a', 1), (2, 'x', 'b', 2), (3, '', NULL, NULL), (4, 'ab', 'c', 1)";
    const rules = { title: { field: "title" }, status: { field: "status" }, team: { field: "team" } };
    const { after } = await begin(t, { ...diff, changes: rules }, rows);
    const edits = {
      "UPDATE items SET title = 'buckeroo' WHERE id = 1": ["1 title"],
      "UPDATE items SET team = 3 - team WHERE id < 3": ["1 team", "2 team"],
      "UPDATE items SET title = NULL, status = '' WHERE id = 3": ["3 title", "3 status"],
      "UPDATE items SET title = 'a', status = 'bc' WHERE id = 4": ["4 title", "4 status"],
      "UPDATE items SET title = 'A' WHERE id = 4": ["4 title"],
      "UPDATE items SET title = 'A ' WHERE id = 4": ["4 title"],
    };
    for (const [sql, expected] of Object.entries(edits))
      assert.deepEqual(summary(await after(sql)), expected, sql);
  });

  test("a commit starts a sweep of a diff, with no time passing", async (t) => {
    const { db, rig } = await begin(t, diff, fill(3));
    await rig.sweeper.start();
    for (const id of [1, 2, 3]) {
      await db.exec(`UPDATE items SET status = 'closed' WHERE id = ${id}`);
      await until(() => rig.log.head === id);
    }
  });

  test("a query that depends on the clock is swept on schedule, with no commit", async (t) => {
    const now = {
      sqlite: "unixepoch('subsec')",
      postgres: "extract(epoch FROM now())",
      mysql: "UNIX_TIMESTAMP(NOW(3))",
    }[type];
    const db = await create(t, "CREATE TABLE items (id INTEGER PRIMARY KEY, due BIGINT)");
    const source = oneEvent(
      db,
      { ...byId, query: `SELECT id FROM items WHERE due < 1000 * ${now}` },
      {},
      type === "sqlite" ? {} : { watchCommits: false },
    );
    assert.equal(source.onChange === undefined, type !== "sqlite");
    const rig = createRig(t, { ...source, onChange: undefined });
    await rig.sweeper.start();
    await db.exec(`INSERT INTO items VALUES (1, ${Date.now() + 300})`);
    await until(() => rig.clock.advance(30_000).then(() => rig.log.head === 1));
  });

  test("an event carries the time at which the read of its row began", async (t) => {
    const { rig, after, table } = await begin(t, diff, fill(3));
    const read = table.read.bind(table);
    table.read = async function* (range) {
      for await (const page of read(range)) {
        rig.clock.jump(8000);
        yield page;
      }
    };
    await after(fill(1, 3));
    const { foundAt, recordedAt } = rig.log.get(1);
    assert.equal(recordedAt - foundAt, 8000);
  });

  test("an append sees a row move, also when its cursor moves with it", async (t) => {
    for (const cursor of ["id", "title"]) {
      const { rig, after } = await begin(t, { ...byId, cursor }, fill(3), ...teams);
      await after("UPDATE items SET team = 2, title = 'u' WHERE id = 1");
      assert.deepEqual([1, 2, 3].map(rig.movedTo), [{ team: "2" }, undefined, undefined]);
    }
  });

  for (const [mode, detect] of Object.entries({ append: byId, diff })) {
    test(`${mode}: with settleSeconds, a row is recorded as it is after its rest`, async (t) => {
      const { db, rig, after } = await begin(t, detect, fill(3), { ...teams[0], settleSeconds: 2 }, teams[1]);
      assert.deepEqual(
        await after("INSERT INTO items VALUES (4, 't', 'open', NULL), (5, 't', 'open', NULL)"),
        [],
      );
      await rig.clock.advance(1000);
      assert.deepEqual(await after("UPDATE items SET team = 7 WHERE id = 4"), []);
      await db.exec("DELETE FROM items WHERE id = 5");
      await rig.clock.advance(1000);
      await until(() => rig.log.head === 1);
      assert.deepEqual([ids(await rig.settle()), rig.log.get(1).scope], [[4], { team: "7" }]);
      // Neither rest is remembered, or these changes would be due at once.
      const again = `UPDATE items SET status = 'closed' WHERE id = 4; ${fill(1, 4)}`;
      assert.deepEqual(await after(again), []);
      rig.clock.jump(2000);
      assert.deepEqual(ids(await rig.sweep()).sort(), mode === "diff" ? [4, 5] : [5]);
    });
  }

  test("a rule takes a list, and can match a row that is added in that state", async (t) => {
    const shown = ["publish", "private"];
    const rules = {
      published: { field: "status", to: shown, orAdded: true },
      withdrawn: { field: "status", from: shown },
    };
    const { after } = await begin(t, { ...diff, changes: rules }, fill(1));
    const steps = { publish: ["1 published"], private: [], draft: ["1 withdrawn"] };
    for (const [status, expected] of Object.entries(steps))
      assert.deepEqual(summary(await after(`UPDATE items SET status = '${status}'`)), expected);
    assert.deepEqual(
      summary(await after("INSERT INTO items (id, status) VALUES (2, 'draft'), (3, 'private')")),
      ["3 published"],
    );
  });
});
