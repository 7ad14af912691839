import assert from "node:assert/strict";
import { test } from "node:test";
import { eachDatabase } from "../support/databases.ts";
import { keptIn } from "../support/kept.ts";
import { byId } from "./items.ts";
import { createRig, ids, numbers, oneEvent } from "./rig.ts";

const byTime = { ...byId, cursor: "at" };

eachDatabase(({ type, create }) => {
  const time = { sqlite: "TEXT", postgres: "timestamp", mysql: "DATETIME(6)" }[type];
  const schema = `CREATE TABLE items (id INTEGER PRIMARY KEY, title TEXT, at ${time}); CREATE INDEX byTime ON items (at);`;
  const insert = (db, id, at = "2024-05-01 10:00:00", title = "t") =>
    db.exec(`INSERT INTO items (id, title, at) VALUES (${id}, '${title}', '${at}')`);
  const fill = (db, count, from = 0) =>
    db.exec(
      `INSERT INTO items (id, title, at) SELECT n + ${from}, 't', '2024-05-01 10:00:00' FROM ${numbers(type, count)}`,
    );
  async function begin(t, detect, existing = 3, event = {}) {
    const db = await create(t, schema);
    if (existing) await fill(db, existing);
    const rig = createRig(t, oneEvent(db, detect, event));
    assert.deepEqual(await rig.sweep(), []);
    return { db, rig };
  }

  test("after an empty first sweep, the first row is news", async (t) => {
    const { db, rig } = await begin(t, byId, 0);
    await insert(db, 1);
    assert.deepEqual(await rig.settle(), [{ id: 1 }]);
  });

  test("after a failed first sweep, the next one is the baseline", async (t) => {
    const db = await create(
      t,
      `${schema} INSERT INTO items (id) VALUES (1), (2); ALTER TABLE items RENAME TO away`,
    );
    const rig = createRig(t, oneEvent(db, byId));
    assert.match(await rig.failure(), /items/);
    await db.exec("ALTER TABLE away RENAME TO items");
    assert.deepEqual(await rig.sweep(), []);
    await insert(db, 3);
    assert.deepEqual(await rig.sweep(), [{ id: 3 }]);
  });

  test("2,500 rows with one timestamp arrive once each, across a stop after the first page", async (t) => {
    const { db, rig } = await begin(t, byTime);
    await fill(db, 2500, 3);
    const cancel = rig.log.onAppend(() => rig.sweeper.stop());
    await rig.sweeper.sweepNow();
    cancel();
    const first = rig.take();
    assert.ok(first.length > 0 && first.length < 2500);
    await rig.restart(oneEvent(db, byTime));
    const all = ids([...first, ...(await rig.settle())]);
    assert.deepEqual(
      all,
      Array.from({ length: 2500 }, (_, index) => index + 4),
    );
  });

  test("a cursor with microseconds makes one event, however often it is swept", async (t) => {
    const { db, rig } = await begin(t, byTime, 3, { payload: { at: "datetime" } });
    await insert(db, 4, "2024-05-02 10:00:00.123456");
    assert.deepEqual(await rig.settle(), [{ at: "2024-05-02T10:00:00.123456Z" }]);
  });

  for (const hours of [3, -8]) {
    test(`a time without a zone, ${hours} hours from UTC, beside a row dated ahead`, async (t) => {
      const { db, rig } = await begin(t, byTime);
      const local = (ahead) =>
        new Date(rig.clock.now() + (hours + ahead) * 3_600_000).toISOString().slice(0, 19).replace("T", " ");
      await insert(db, 4, local(5));
      await insert(db, 5, "2099-01-01 00:00:00");
      assert.deepEqual(ids(await rig.settle()), [4, 5]);
      await insert(db, 6, local(0));
      assert.deepEqual(ids(await rig.sweep()), [6]);
    });
  }

  test("the repeated autumn hour loses nothing", async (t) => {
    const { db, rig } = await begin(t, byTime);
    await insert(db, 4, "2024-10-27 03:59:00");
    assert.deepEqual(ids(await rig.settle()), [4]);
    await insert(db, 5, "2024-10-27 03:00:10");
    assert.deepEqual(ids(await rig.settle()), [5]);
  });

  test("an id that is used again after a sweep arrives", async (t) => {
    const { db, rig } = await begin(t, byId, 500);
    await rig.settle();
    await db.exec("DELETE FROM items WHERE id > 497");
    assert.deepEqual(await rig.sweep(), []);
    await insert(db, 498, undefined, "another");
    assert.deepEqual(ids(await rig.settle()), [498]);
    await db.exec("DELETE FROM items");
    assert.deepEqual(await rig.sweep(), []);
    await insert(db, 1, undefined, "another");
    assert.deepEqual(ids(await rig.settle()), [1]);
  });

  test("a table that is emptied and then restored does not announce its history", async (t) => {
    const { db, rig } = await begin(t, byId, 500);
    await insert(db, 501);
    assert.deepEqual(ids(await rig.sweep()), [501]);
    await db.exec("CREATE TABLE backup AS SELECT * FROM items; DELETE FROM items");
    assert.deepEqual(await rig.settle(), []);
    await db.exec("INSERT INTO items SELECT * FROM backup");
    await insert(db, 502);
    assert.deepEqual(ids(await rig.settle()), [502]);
  });

  test("nor does it when the backup is too old to hold the newest rows", async (t) => {
    const { db, rig } = await begin(t, byId, 500);
    await db.exec("CREATE TABLE backup AS SELECT * FROM items WHERE id <= 300; DELETE FROM items");
    assert.deepEqual(await rig.settle(), []);
    await db.exec("INSERT INTO items SELECT * FROM backup");
    assert.equal((await rig.settle()).length, 0);
    await insert(db, 301, undefined, "another");
    assert.deepEqual(ids(await rig.settle()), [301]);
  });

  test("a cursor that is NULL, or a stray value, hides no row", async (t) => {
    const { db, rig } = await begin(t, byTime, 0);
    await db.exec("INSERT INTO items (id) VALUES (1)");
    await insert(db, 2, { sqlite: "n/a", postgres: "infinity", mysql: "0000-00-00" }[type]);
    await insert(db, 3);
    assert.deepEqual(ids(await rig.settle()).sort(), [1, 2, 3]);
    const later = createRig(t, oneEvent(db, byTime));
    assert.deepEqual(await later.settle(), []);
    await db.exec("UPDATE items SET at = '2024-05-03 00:00:00' WHERE id = 1");
    for (const each of [rig, later]) assert.deepEqual(ids(await each.settle()), [1]);
    assert.deepEqual(rig.invalidRows(), []);
  });

  for (const [name, words] of Object.entries({ "no time yet": ["z"], "many words": [..."vwxyz"] })) {
    test(`a cursor column of text with ${name} hides no row`, async (t) => {
      const db = await create(t, "CREATE TABLE items (id INTEGER, at VARCHAR(30), title TEXT)");
      for (const word of words) await insert(db, 1, word);
      if (words.length > 1) await insert(db, 2);
      const rig = createRig(t, oneEvent(db, byTime));
      assert.deepEqual(await rig.settle(), []);
      await insert(db, 3);
      assert.deepEqual(ids(await rig.settle()), [3]);
    });
  }

  for (const existing of [0, 1500]) {
    test(`numbers kept as text gain a digit and lose no row, after ${existing} rows`, async (t) => {
      const db = await create(t, "CREATE TABLE items (id VARCHAR(9) PRIMARY KEY)");
      const add = (count, from) =>
        db.exec(`INSERT INTO items SELECT n + ${from} FROM ${numbers(type, count)}`);
      if (existing) await add(existing, 0);
      const rig = createRig(t, oneEvent(db, byId));
      assert.deepEqual(await rig.settle(), []);
      await add(99, existing);
      assert.equal((await rig.settle()).length, 99);
      await add(1, existing + 99);
      assert.deepEqual(ids(await rig.settle()), [existing + 100]);
      await add(1000, existing + 100);
      assert.equal((await rig.settle()).length, 1000);
    });
  }

  const textCursors = {
    "a longer word among them": ["SELECT CAST(n AS CHAR(9)) AS at", "12-old", ["501", "502"]],
    "a word that sorts last": ["SELECT CAST(n + 1000 AS CHAR(9)) AS at", "999-old", ["1501", "1502"]],
    "a word among the newest": ["SELECT CAST(n AS CHAR(9)) AS at", "60-old", ["501", "502"]],
    "one that is padded": ["SELECT CAST(n AS CHAR(9)) AS at", "00007", ["501", "502"]],
    "decimals of several widths": ["SELECT CONCAT(n, '.5') AS at", "500.75", ["501", "502"]],
    "decimals before them": ["SELECT CONCAT(n + 99, '.5') AS at", "600.5", ["601", "602"]],
    "leading zeros that run out": ["SELECT CONCAT('0', n + 498) AS at", "0999", ["1000", "1001"]],
  };
  for (const [what, [oldRows, lastOld, later]] of Object.entries(textCursors)) {
    test(`numbers kept as text bring no old row back, with ${what}`, async (t) => {
      const db = await create(t, "CREATE TABLE items (id VARCHAR(9))");
      const add = (id) => db.exec(`INSERT INTO items VALUES ('${id}')`);
      await db.exec(`INSERT INTO items ${oldRows} FROM ${numbers(type, 500)}`);
      await add(lastOld);
      const rig = createRig(t, oneEvent(db, { ...byId, query: "SELECT LOWER(id) AS id FROM items" }));
      assert.deepEqual(await rig.settle(), []);
      for (const id of later) {
        await add(id);
        assert.deepEqual(ids(await rig.settle()), [Number(id)]);
      }
      assert.deepEqual(rig.invalidRows(), []);
    });
  }

  const oddCursors = {
    "numbers kept as text": [(n) => String(n), ["999-A", "1501", "1501-A", "1501.5", "1502"]],
    "padded ids, the newest of which reads as an exponent,": [
      (n) => (n + 0x1e5 - 1500 + 0x1000).toString(16).padStart(8, "0"),
      ["00001200", "0000120a"],
    ],
    "hexadecimal ids": [(n) => (n + 0x1000 - 1).toString(16), ["15dc", "1600", "160a", "9000", "a000"]],
  };
  for (const [what, [idOf, later]] of Object.entries(oddCursors)) {
    test(`${what} arrive once each, whether or not they look like numbers`, async (t) => {
      const db = await create(t, "CREATE TABLE items (id VARCHAR(9))");
      const add = (...list) => db.exec(`INSERT INTO items VALUES ${list.map((id) => `('${id}')`)}`);
      await add(...Array.from({ length: 1500 }, (_, index) => idOf(index + 1)));
      const rig = createRig(t, oneEvent(db, byId, { payload: { id: "string" } }));
      assert.deepEqual(await rig.settle(), []);
      for (const id of later) {
        await add(id);
        assert.deepEqual(ids(await rig.settle()), [id]);
      }
    });
  }

  if (type === "sqlite") {
    for (const texts of [200, 900]) {
      test(`an expression that holds ${texts} numbers as text, and then integers, brings no old row back`, async (t) => {
        const documents = `SELECT json_object('id', iif(n <= ${texts}, '' || n, n)) AS doc FROM ${numbers(type, 900)}`;
        const db = await create(t, `CREATE TABLE items AS ${documents}`);
        const rig = createRig(t, oneEvent(db, { ...byId, query: "SELECT doc ->> 'id' AS id FROM items" }));
        assert.deepEqual(await rig.settle(), []);
        await db.exec(`INSERT INTO items VALUES ('{"id":901}')`);
        assert.deepEqual(ids(await rig.settle()), [901]);
      });
    }
  }

  test("a time in UTC that is dated ahead hides no row that is written west of UTC", async (t) => {
    const db = await create(t, "CREATE TABLE items (id INTEGER, at VARCHAR(30), title TEXT)");
    await insert(db, 1, "2099-12-31T00:00:00Z");
    const rig = createRig(t, oneEvent(db, byTime));
    assert.deepEqual(await rig.settle(), []);
    await insert(db, 2, new Date(rig.clock.now() - 8 * 3_600_000).toISOString().slice(0, 19));
    assert.deepEqual(ids(await rig.settle()), [2]);
  });

  test("times kept as text, with and without the T, arrive once each", async (t) => {
    const db = await create(t, "CREATE TABLE items (id INTEGER, at VARCHAR(30), title TEXT)");
    await insert(db, 1, "2024-05-01T10:00:00.000Z");
    await insert(db, 2, "2024-05-01 11:00:00");
    const rig = createRig(t, oneEvent(db, byTime));
    assert.deepEqual(await rig.settle(), []);
    const later = ["T13:00:00.000Z", " 14:00:00", "T15:00:00.000Z", " 14:59:00", " 16:00:00"];
    for (const [index, time] of later.entries()) {
      await insert(db, index + 3, `2024-05-01${time}`);
      assert.deepEqual(ids(await rig.settle()), [index + 3]);
    }
  });

  for (const utc of ["Z", "+00:00", " +0000 UTC"]) {
    test(`times kept as text lose no row when the host moves from "${utc}" to a zone behind it`, async (t) => {
      const db = await create(t, "CREATE TABLE items (id INTEGER, at VARCHAR(30), title TEXT)");
      const rig = createRig(t, oneEvent(db, byTime));
      const local = (hours) => new Date(rig.clock.now() + hours * 3_600_000).toISOString().slice(0, 19);
      await insert(db, 1, local(0) + utc);
      assert.deepEqual(await rig.settle(), []);
      await insert(db, 2, `${local(-8)}-08:00`);
      assert.deepEqual(ids(await rig.settle()), [2]);
    });
  }

  test("Unix time as a cursor, beside a row dated in the year 9999", async (t) => {
    const db = await create(
      t,
      "CREATE TABLE items (id INTEGER, at BIGINT); INSERT INTO items VALUES (1, 253402300799)",
    );
    const rig = createRig(t, oneEvent(db, byTime));
    assert.deepEqual(await rig.settle(), []);
    await db.exec(`INSERT INTO items VALUES (2, ${Math.floor(rig.clock.now() / 1000) - 60})`);
    assert.deepEqual(ids(await rig.settle()), [2]);
  });

  test("ids past 2^53 stay exact", async (t) => {
    const db = await create(
      t,
      "CREATE TABLE items (id BIGINT PRIMARY KEY); INSERT INTO items VALUES (9007199254740992)",
    );
    const detect = { ...byId, query: "SELECT id + 0 AS id FROM items" };
    const rig = createRig(t, oneEvent(db, detect, { payload: { id: "string" } }));
    await rig.settle();
    await db.exec("INSERT INTO items VALUES (9007199254740993)");
    assert.deepEqual(await rig.settle(), [{ id: "9007199254740993" }]);
  });

  const edits = {
    "a new payload column": [
      { ...byId, query: "SELECT id, title FROM items WHERE title = 'x'" },
      { id: 400, title: "x" },
    ],
    "a wider query": [byId, { id: 400, title: "x" }],
    "another key": [{ ...byId, key: ["id", "title"] }, { id: 400 }],
    "another cursor": [byTime, { id: 400, title: "x" }],
  };
  for (const [name, [edited, expected]] of Object.entries(edits)) {
    test(`a row inserted before an edit arrives, and nothing old does: ${name}`, async (t) => {
      const { db, rig } = await begin(t, { ...byId, query: "SELECT id FROM items WHERE title = 'x'" }, 300);
      await insert(db, 400, undefined, "x");
      await rig.restart(oneEvent(db, edited, { payload: { id: "integer", title: "string" } }));
      assert.deepEqual(await rig.settle(), [expected]);
      await insert(db, 401, undefined, "x");
      assert.deepEqual(ids(await rig.settle()), [401]);
    });
  }

  test("an edit that narrows the query holds back what it now leaves out", async (t) => {
    const { db, rig } = await begin(t, byId);
    await insert(db, 4, undefined, "private");
    await insert(db, 5);
    await rig.restart(oneEvent(db, { ...byId, query: "SELECT id FROM items WHERE title <> 'private'" }));
    assert.deepEqual(ids(await rig.settle()), [5]);
  });

  test("an edit that follows a renamed table, or is broken for a while, loses nothing", async (t) => {
    const { db, rig } = await begin(t, byId);
    await insert(db, 4);
    await db.exec("ALTER TABLE items RENAME TO things");
    await rig.restart(oneEvent(db, { ...byId, query: "SELECT id FROM thinks" }));
    assert.match(await rig.failure(), /thinks/);
    await rig.restart(oneEvent(db, { ...byId, query: "SELECT id FROM things" }));
    assert.deepEqual(ids(await rig.settle()), [4]);
  });

  test("a row that does not fit is kept once, and the rest arrive", async (t) => {
    const query = "SELECT id, title, CASE WHEN id <> 6 THEN id END AS k FROM items";
    const { db, rig } = await begin(t, { ...byId, query, key: "k" }, 3, {
      payload: { id: "integer", title: "integer" },
    });
    for (const [id, title] of [
      [4, "1"],
      [5, "many"],
      [6, "2"],
      [7, "3"],
    ])
      await insert(db, id, undefined, title);
    assert.deepEqual(await rig.settle(), [
      { id: 4, title: 1 },
      { id: 7, title: 3 },
    ]);
    assert.deepEqual(
      rig.invalidRows().map((reason) => reason.split(":")[0]),
      ["title", "key"],
    );
  });

  test("a row that makes a body over the limit is kept once, and the rest arrive", async (t) => {
    const db = await create(
      t,
      `CREATE TABLE items (id INTEGER, title ${type === "mysql" ? "LONGTEXT" : "TEXT"})`,
    );
    const rig = createRig(t, oneEvent(db, byId, { payload: { id: "integer", title: "string" } }));
    await rig.sweep();
    // The limit is in bytes: the second title has fewer characters than the first.
    const [fits, tooLong] = ["x".repeat(260_000), "é".repeat(140_000)];
    await db.exec(`INSERT INTO items VALUES (1, '${fits}'), (2, '${tooLong}'), (3, 't')`);
    assert.deepEqual(ids(await rig.settle()), [1, 3]);
    assert.match(rig.invalidRows().join(), /^data: \d+ bytes is over the limit of \d+$/);
    assert.equal(keptIn(rig.dataDir, JSON.stringify({ id: 2, title: tooLong })).length, 1);
  });

  test("a declared column that the query does not return is an error, even with no rows", async (t) => {
    const db = await create(t, schema);
    const rig = createRig(t, oneEvent(db, byId, { actor: "authorId" }));
    assert.match(await rig.failure(), /no column named authorId \(it returns id, title, at\)/);
  });

  if (type === "sqlite") return;

  for (const [name, detect] of Object.entries({ id: byId, time: byTime })) {
    test(`a transaction left open for hours is still caught, by ${name}`, async (t) => {
      const { db, rig } = await begin(t, detect);
      const slow = await db.session();
      await slow.exec("BEGIN");
      await insert(slow, 100, "2024-06-01 10:00:00");
      await insert(db, 101, "2024-06-02 10:00:00");
      assert.deepEqual(ids(await rig.settle()), [101]);
      rig.clock.jump(3_600_000);
      await rig.restart(oneEvent(db, detect));
      assert.deepEqual(await rig.settle(), []);
      await slow.exec("COMMIT");
      assert.deepEqual(ids(await rig.settle()), [100]);
    });
  }

  test("a transaction that is open across an edit is still caught", async (t) => {
    const { db, rig } = await begin(t, byId, 300);
    await rig.settle();
    const slow = await db.session();
    await slow.exec("BEGIN");
    await insert(slow, 301);
    await fill(db, 200, 301);
    assert.equal((await rig.settle()).length, 200);
    await rig.restart(oneEvent(db, { ...byId, query: "SELECT id FROM items" }));
    assert.deepEqual(await rig.settle(), []);
    await slow.exec("COMMIT");
    assert.deepEqual(ids(await rig.settle()), [301]);
  });

  test("a row that is rolled back never arrives", async (t) => {
    const { db, rig } = await begin(t, byId);
    const slow = await db.session();
    await slow.exec("BEGIN");
    await insert(slow, 100);
    await insert(db, 101);
    assert.deepEqual(ids(await rig.settle()), [101]);
    await slow.exec("ROLLBACK");
    assert.deepEqual(await rig.settle(), []);
  });

  if (type === "mysql") {
    test("editing timeZone repeats no row, and keeps the one that was due", async (t) => {
      const db = await create(t, "CREATE TABLE items (id INTEGER, title TEXT, at TIMESTAMP)");
      await fill(db, 50);
      const rig = createRig(t, oneEvent(db, byTime));
      await rig.settle();
      for (const [id, timeZone] of [
        [51, "Europe/Moscow"],
        [52, "UTC"],
      ]) {
        await insert(db, id);
        await rig.restart(oneEvent(db, byTime, {}, { timeZone }));
        assert.deepEqual(ids(await rig.settle()), [id]);
      }
    });
    return;
  }

  test("a transaction that writes long after it began is caught too", async (t) => {
    const { db, rig } = await begin(t, byId);
    const slow = await db.session();
    await slow.exec("BEGIN; SELECT 1");
    await insert(db, 101);
    assert.deepEqual(ids(await rig.settle()), [101]);
    await insert(slow, 100);
    await slow.exec("COMMIT");
    assert.deepEqual(ids(await rig.settle()), [100]);
  });
});
