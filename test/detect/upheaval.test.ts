// Migrations, restores, reloads and edits: what the app did arrives, and nothing else does.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { MINUTE } from "../../src/runtime/clock.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";
import { changes } from "./items.ts";
import { createRig, numbers } from "./rig.ts";

const said = (events) => events.map(({ id, change = "new" }) => `${id} ${change}`).sort();
const held = (rig) => rig.holds.list().map(({ name, count, reason }) => `${name} ${count} ${reason}`);
const span = (from, to, ...what) =>
  Array.from({ length: to - from + 1 }, (_, n) => what.map((one) => `${from + n} ${one}`))
    .flat()
    .sort();

/** An append and a diff of one query. */
function both(db, { append = {}, diff = {}, config = {}, ...detect } = {}) {
  const event = (own) => ({
    description: "x",
    tool: "read",
    scope: "everyone",
    payload: { id: "integer", title: "string" },
    detect: { query: "SELECT * FROM items", key: "id", ...detect, ...own },
  });
  const events = {
    append: event({ mode: "append", cursor: "id", ...append }),
    diff: event({ mode: "diff", changes, ...diff }),
  };
  return createSqlSource({ ...db.address, events, ...config }, { hostTools: true });
}

/** A source that hears of a commit only through its `wake`. */
function woken(source) {
  const own = { ...source, onChange: (wake) => void Object.assign(own, { wake }) };
  return own;
}

eachDatabase(({ type, create }) => {
  const schema = `CREATE TABLE items (id INTEGER PRIMARY KEY, title VARCHAR(40), status VARCHAR(9), made INTEGER, touched INTEGER);
    CREATE INDEX byTouch ON items (touched, id);`;
  const fill = (count, from = 0, title = "t", made = 1) =>
    `INSERT INTO items SELECT n + ${from}, '${title}', 'open', ${made}, n + ${from} FROM ${numbers(type, count)};`;
  async function begin(t, rows, detect = {}) {
    const db = await create(t, schema + rows);
    const rig = createRig(t, both(db, detect));
    assert.deepEqual(await rig.sweep(), []);
    const after = async (sql) => {
      await db.exec(sql);
      return said(await rig.sweep());
    };
    return { db, rig, after };
  }

  /** Starts the sweeper with every comparison stuck, and returns a way to commit and wait for the looks. */
  async function looksAlone(db, rig, detect = {}) {
    const source = woken(both(db, detect));
    await rig.restart(source);
    await rig.sweeper.start();
    let looks = 0;
    for (const { table } of Object.values(source.events).map((event) => event.detect)) {
      table.moved = async function* () {
        yield await new Promise(() => {});
      };
      const since = table.cursor?.since;
      if (since)
        table.cursor.since = async function* (...given) {
          yield* since(...given);
          looks++;
        };
    }
    return async (sql, expectedLooks) => {
      await db.exec(sql);
      looks = 0;
      source.wake();
      await until(() => looks >= expectedLooks);
      await rig.store.commit(() => {});
    };
  }

  test("a look sees that the newest rows have left, so the next holder of an id is new", async (t) => {
    const { db, rig } = await begin(t, fill(500));
    const commit = await looksAlone(db, rig);
    await commit("DELETE FROM items WHERE id > 498", 2);
    await commit(fill(1, 498, "another"), 1);
    await until(() => rig.log.head === 1);
    assert.deepEqual(said(rig.take()), ["499 new"]);
  });

  test("a diff with a cursor finds a change by a look alone, and the comparison does not repeat it", async (t) => {
    const detect = { diff: { cursor: "touched" } };
    const { db, rig } = await begin(t, fill(500));
    const commit = await looksAlone(db, rig, detect);
    await commit("UPDATE items SET status = 'closed', touched = 501 WHERE id = 7", 2);
    await until(() => rig.log.head === 1);
    await rig.restart(both(db, detect));
    await db.exec("UPDATE items SET status = 'closed' WHERE id = 8; DELETE FROM items WHERE id = 500");
    assert.deepEqual(said(await rig.settle()), ["500 removed", "7 closed", "8 closed"]);
  });

  test("a comparison does not put back what it read before a look saw more", async (t) => {
    const detect = { diff: { cursor: "touched", changes: { changed: { field: "status" } } } };
    const db = await create(t, schema + fill(50));
    const source = woken(both(db, detect));
    const rig = createRig(t, source);
    await rig.sweeper.start();
    const { table } = source.events.diff.detect;
    const read = table.read.bind(table);
    async function* overtaken(...given) {
      for await (const page of read(...given)) {
        await db.exec("UPDATE items SET status = 'closed', touched = 51 WHERE id = 7");
        source.wake();
        await until(() => rig.log.head === 1);
        yield page;
      }
    }
    t.mock.method(table, "read", overtaken, { times: 1 });
    await db.exec("UPDATE items SET title = 'edited' WHERE id = 1");
    assert.deepEqual(said(await rig.settle()), ["7 changed"]);
  });

  test("after a restore while Wakeline is stopped, rows that take the undone ids arrive by their since", async (t) => {
    const { db, rig } = await begin(t, fill(100));
    await rig.restart(both(db, { since: "made" }));
    await db.exec(fill(1, 100));
    assert.deepEqual(said(await rig.sweep()), ["101 added", "101 new"]);
    await rig.stop();
    await db.exec(`DELETE FROM items WHERE id > 71; ${fill(30, 71, "t", 2)}`);
    rig.use(both(db, { since: "made" }));
    assert.deepEqual(said(await rig.settle()), span(72, 101, "new", "removed", "added"));
    await rig.restart(both(db, { since: "touched" }));
    assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
  });

  test("a since that is rewritten in every row is held", async (t) => {
    const { rig, after } = await begin(t, fill(300), { since: "made" });
    assert.deepEqual(await after(`UPDATE items SET made = 2; ${fill(1, 300)}`), ["301 added", "301 new"]);
    assert.deepEqual(held(rig), ["append 300 repeated", "diff 600 repeated"]);
  });

  test("an update time as a cursor announces a bulk change, but not a whole table again", async (t) => {
    const append = { cursor: "touched" };
    const small = await begin(t, fill(40), { append });
    assert.deepEqual(await small.after("UPDATE items SET touched = 50 WHERE id <= 30"), span(1, 30, "new"));
    const { rig, after } = await begin(t, fill(300), { append });
    assert.deepEqual(
      [await after("UPDATE items SET touched = 400"), held(rig)],
      [[], ["append 300 repeated"]],
    );
  });

  test("81 rows that are copied back with one column rewritten make no event", async (t) => {
    const { rig, after } = await begin(t, fill(81));
    assert.deepEqual(await after("DELETE FROM items"), []);
    assert.deepEqual(await after(fill(81, 0, "rewritten")), []);
    assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
  });

  test("with since, they may come back a few at a time, and others that take their ids are new", async (t) => {
    const { rig, after } = await begin(t, fill(200), { since: "made" });
    await after("DELETE FROM items WHERE id > 140");
    for (const from of [140, 150, 160]) assert.deepEqual(await after(fill(10, from, "rewritten")), []);
    assert.deepEqual(await after(fill(30, 170, "t", 2)), span(171, 200, "new", "removed", "added"));
    assert.deepEqual(await rig.settle(), []);
  });

  test("without since, one row that takes an id after a purge is new", async (t) => {
    const { after } = await begin(t, fill(200));
    await after("DELETE FROM items WHERE id > 140");
    assert.deepEqual(await after(fill(1, 140, "another")), span(141, 141, "new", "removed", "added"));
  });

  test("1,000 rows that are emptied and refilled in five pieces make no event", async (t) => {
    const { rig, after } = await begin(t, fill(1000));
    const pieces = [0, 200, 400, 600, 800];
    for (const from of pieces)
      assert.deepEqual(await after(`DELETE FROM items WHERE id <= ${from + 200}`), []);
    for (const from of pieces) assert.deepEqual(await after(fill(200, from)), []);
    assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
  });

  test("the last few rows of a reload make no event either", async (t) => {
    const { rig, after } = await begin(t, fill(300));
    await after("DELETE FROM items");
    for (const [count, from] of [
      [140, 0],
      [140, 140],
      [20, 280],
    ])
      assert.deepEqual(await after(fill(count, from, "rewritten")), []);
    assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
  });

  test("a diff's row that left with many is added when it returns later, unless the whole table does", async (t) => {
    const { rig, after } = await begin(t, fill(100), { diff: { changes: { added: "added" } } });
    await after("DELETE FROM items");
    rig.clock.jump(60 * MINUTE);
    await rig.sweep();
    assert.deepEqual(await after(fill(1)), ["1 added"]);
    assert.deepEqual([await after(fill(99, 1)), held(rig)], [[], ["diff 99 repeated"]]);
  });

  test("a real bulk change arrives without the operator: closings at once, and removals after the wait", async (t) => {
    const { rig, after } = await begin(t, fill(40));
    assert.deepEqual(await after("UPDATE items SET status = 'closed' WHERE id <= 30"), span(1, 30, "closed"));
    assert.deepEqual(await after("DELETE FROM items WHERE id <= 30"), []);
    rig.clock.jump(10 * MINUTE);
    assert.deepEqual([said(await rig.sweep()), held(rig)], [span(1, 30, "removed"), []]);
  });

  test("what differs in another database is held, and so is the way back", async (t) => {
    const { db, rig } = await begin(t, fill(60));
    const staging = await create(t, schema + fill(20) + fill(3, 100));
    await rig.restart(both(staging));
    assert.deepEqual([await rig.settle(), held(rig)], [[], ["append 3 database", "diff 43 database"]]);
    for (const name of ["append", "diff"]) rig.holds.discard(name);
    await rig.restart(both(db));
    assert.deepEqual([await rig.settle(), held(rig)], [[], ["diff 43 database"]]);
    await db.exec(fill(1, 60));
    await rig.restart(both({ address: db.ownerAddress }));
    assert.deepEqual(said(await rig.sweep()), ["61 added", "61 new"]);
  });

  test("150 new rows arrive under a random cursor, while one of text that has kept growing holds old ones", async (t) => {
    const random = (n) => createHash("md5").update(String(n)).digest("hex");
    const insert = (from, to, titleOf, status = "open") =>
      `INSERT INTO items (id, title, status) VALUES ${Array.from({ length: to - from + 1 }, (_, n) => `(${from + n}, '${titleOf(from + n)}', '${status}')`)};`;
    const append = { cursor: "title", query: "SELECT * FROM items WHERE status = 'open'" };
    const first = await begin(t, insert(1, 500, random), { append });
    await first.rig.settle();
    assert.deepEqual(await first.after(insert(501, 650, random)), span(501, 650, "new", "added"));

    const growing = (n) => `k${1000 + n}`;
    const { rig, after } = await begin(t, insert(1, 150, growing, "draft") + insert(151, 151, growing), {
      append,
    });
    for (let id = 152; id <= 156; id++) await after(insert(id, id, growing));
    assert.deepEqual(
      [await after("UPDATE items SET status = 'open'"), held(rig)],
      [[], ["append 150 surfaced"]],
    );
  });

  test("nothing is missed that changes while an edited query is taken in, and nothing else is reported", async (t) => {
    const { db, rig } = await begin(t, `${fill(3000)} UPDATE items SET made = 0 WHERE id % 10 = 5`, {
      query: "SELECT id, title, status FROM items WHERE made > 0",
    });
    const edited = () =>
      both(db, {
        query:
          "SELECT id, title, CASE WHEN id % 10 = 1 THEN 'closed' ELSE status END AS status FROM items WHERE id % 10 <> 7",
      });
    const source = edited();
    const { table } = source.events.diff.detect;
    const read = table.read.bind(table);
    async function* busy(...given) {
      for await (const page of read(...given)) {
        yield page;
        await db.exec(
          `UPDATE items SET status = 'closed' WHERE id IN (2, 2902); DELETE FROM items WHERE id IN (3, 2903)`,
        );
      }
    }
    t.mock.method(table, "read", busy, { times: 1 });
    await db.exec(`UPDATE items SET status = 'closed' WHERE id = 4; UPDATE items SET made = 1 WHERE id = 15`);
    await rig.restart(source);
    const due = ["15 added", "15 new", "2 closed", "2902 closed", "2903 removed", "3 removed", "4 closed"];
    assert.deepEqual([said(await rig.settle()), held(rig)], [due, []]);
  });

  test("where the earlier query no longer runs, a few differences arrive and many are held", async (t) => {
    const { db, rig } = await begin(t, `${fill(100)} UPDATE items SET made = 0 WHERE id > 60`, {
      query: "SELECT * FROM items WHERE made > 0",
    });
    await db.exec("UPDATE items SET status = 'closed' WHERE id = 4; ALTER TABLE items RENAME TO things");
    await rig.restart(both(db, { query: "SELECT * FROM things WHERE made > 0" }));
    assert.deepEqual(said(await rig.settle()), ["4 closed"]);
    await db.exec("ALTER TABLE things RENAME TO items");
    await rig.restart(both(db));
    assert.deepEqual([await rig.settle(), held(rig)], [[], ["append 40 edited", "diff 40 edited"]]);
  });

  const time = type === "postgres" ? "timestamp" : "DATETIME";
  const json = { sqlite: "TEXT", postgres: "json", mysql: "TEXT" }[type];
  const migration = {
    sqlite: "UPDATE items SET at = strftime('%Y-%m-%dT%H:%M:%fZ', at), price = CAST(price AS REAL)",
    postgres:
      "ALTER TABLE items ALTER price TYPE NUMERIC(12,4), ALTER at TYPE timestamptz, ALTER doc TYPE jsonb",
    mysql: "ALTER TABLE items MODIFY price NUMERIC(12,4), MODIFY at DATETIME(6), MODIFY doc JSON",
  }[type];

  test("a migration that respells values and keys makes no event, and hides none", async (t) => {
    const db = await create(
      t,
      `CREATE TABLE items (id INTEGER, title VARCHAR(9), price NUMERIC(8,2), at ${time}, doc ${json});
       INSERT INTO items SELECT n, '1.1', n * 0.5, '2024-05-01 10:00:00', '{"b": 1, "a": 2}' FROM ${numbers(type, 600)}`,
    );
    const rules = Object.fromEntries(["title", "price", "at", "doc"].map((field) => [field, { field }]));
    const detect = {
      // The test's PostgreSQL converts in its own zone.
      config: { timeZone: type === "postgres" ? "Europe/Moscow" : undefined },
      append: { key: ["price", "id"], cursor: "at" },
      diff: { key: ["at", "id"], since: "at", changes: { added: "added", removed: "removed", ...rules } },
    };
    const rig = createRig(t, both(db, detect));
    await rig.sweep();
    await db.exec(migration);
    await db.exec("UPDATE items SET title = '1.10' WHERE id = 7");
    assert.deepEqual([said(await rig.settle()), held(rig)], [["7 title"], []]);
    const [row] = await rig.source.events.append.detect.locate([[type === "sqlite" ? "3.5" : "3.50", "7"]]);
    assert.equal(row?.id, 7);
    if (type !== "postgres") return;
    await db.exec("ALTER TABLE items ALTER at TYPE timestamp");
    assert.deepEqual([await rig.settle(), held(rig)], [[], []]);
  });

  if (type !== "postgres") return;

  test("a migration that shifts every key is held", async (t) => {
    const { rig, after } = await begin(t, fill(60));
    assert.deepEqual(await after("ALTER TABLE items ALTER id TYPE numeric USING id - 1000"), []);
    assert.deepEqual(held(rig), ["append 60 repeated", "diff 120 repeated"]);
  });
});
