import assert from "node:assert/strict";
import { test } from "node:test";
import { eachDatabase } from "../support/databases.ts";
import { summary } from "./items.ts";
import { createRig, ids, numbers, oneEvent } from "./rig.ts";

const changes = {
  created: "added",
  closed: { field: "status", to: "closed" },
  reopened: { field: "status", from: "closed" },
  deleted: "removed",
};
const diff = { mode: "diff", query: "SELECT * FROM items", key: "id", changes };
const schema =
  "CREATE TABLE items (id INTEGER PRIMARY KEY, title VARCHAR(20), status VARCHAR(20), team INTEGER);";

eachDatabase(({ type, create }) => {
  async function begin(t, { detect = diff, rows = 3, event = {}, config = {} } = {}) {
    const db = await create(
      t,
      `${schema} INSERT INTO items SELECT n, 't', 'open', 1 FROM ${numbers(type, rows)}`,
    );
    const rig = createRig(t, oneEvent(db, detect, event, config));
    assert.deepEqual(await rig.sweep(), []);
    return { db, rig };
  }

  test("closing, reopening and closing again makes three events", async (t) => {
    const { db, rig } = await begin(t);
    const found = [];
    for (const status of ["closed", "open", "closed", "closed"]) {
      await db.exec(`UPDATE items SET status = '${status}' WHERE id = 2`);
      found.push(...(await rig.sweep()));
    }
    assert.deepEqual(summary(found), ["2 closed", "2 reopened", "2 closed"]);
  });

  test("a removed row is reported as it was last seen, and a move is noted", async (t) => {
    const { db, rig } = await begin(t, {
      event: { payload: { id: "string", title: "string" }, scope: { team: "team" } },
      config: { member: "SELECT 1", scopes: { team: "SELECT 1 AS id" } },
    });
    await db.exec("UPDATE items SET title = 'last', team = 2 WHERE id = 1");
    assert.deepEqual(await rig.sweep(), []);
    assert.deepEqual([1, 2, 3].map(rig.movedTo), [{ team: "2" }, undefined, undefined]);
    await db.exec("DELETE FROM items WHERE id = 1");
    assert.deepEqual(await rig.sweep(), [{ id: "1", title: "last", change: "deleted" }]);
    assert.deepEqual(rig.log.get(1).scope, { team: "2" });
  });

  test("composite keys over many pages", async (t) => {
    const query = "SELECT id, status, id % 2 AS side, title FROM items";
    const { db, rig } = await begin(t, {
      rows: 5000,
      detect: { ...diff, query, key: ["side", "title", "id"] },
    });
    await db.exec("DELETE FROM items WHERE id = 4000; UPDATE items SET status = 'closed' WHERE id = 4999");
    assert.deepEqual(summary(await rig.sweep()), ["4999 closed", "4000 deleted"]);
  });

  test("rows that the host deletes between two pages push no other row out of sight", async (t) => {
    const { db, rig } = await begin(t, { rows: 5000 });
    await db.exec("UPDATE items SET status = 'closed' WHERE id = 1");
    const source = oneEvent(db, diff);
    const { table } = source.events["item.changed"].detect;
    const read = table.read.bind(table);
    table.read = async function* (range) {
      for await (const page of read({ ...range, rows: 0 })) {
        yield page;
        await db.exec("DELETE FROM items WHERE id BETWEEN 2 AND 11");
      }
    };
    await rig.restart(source);
    assert.deepEqual(summary(await rig.sweep()), ["1 closed"]);
    assert.equal((await rig.sweep()).length, 10);
  });

  test("keys that the database sorts as equal are all read", async (t) => {
    const collation = { sqlite: "COLLATE NOCASE", postgres: "", mysql: "" }[type];
    const db = await create(t, `CREATE TABLE items (id VARCHAR(9) ${collation}, status TEXT)`);
    const rig = createRig(t, oneEvent(db, diff, { payload: { id: "string" } }));
    await rig.sweep();
    await db.exec("INSERT INTO items (id) VALUES ('0')");
    for (const letter of "aA")
      await db.exec(`INSERT INTO items (id) SELECT CONCAT('${letter}', n) FROM ${numbers(type, 1100)}`);
    assert.equal(new Set(ids(await rig.sweep())).size, 2201);
    assert.deepEqual(rig.invalidRows(), []);
  });

  test("a key of an enumerated type, which does not sort as text", async (t) => {
    const kinds = "ENUM ('z', 'm', 'a')";
    const [definition, column] = {
      sqlite: ["", "TEXT"],
      postgres: [`CREATE TYPE kind AS ${kinds};`, "kind"],
      mysql: ["", kinds],
    }[type];
    const db = await create(t, `${definition} CREATE TABLE items (id INTEGER, kind ${column}, status TEXT)`);
    const rig = createRig(t, oneEvent(db, { ...diff, key: ["kind", "id"] }));
    await rig.sweep();
    for (const kind of "zma")
      await db.exec(`INSERT INTO items (id, kind) SELECT n, '${kind}' FROM ${numbers(type, 300)}`);
    assert.equal((await rig.sweep()).length, 900);
  });

  test("a key of single precision, which is stored a little below what it reads as", async (t) => {
    const column = type === "postgres" ? "REAL" : "FLOAT";
    const db = await create(t, `CREATE TABLE items (id INTEGER, weight ${column}, status TEXT)`);
    const add = (count, weight) =>
      db.exec(`INSERT INTO items (id, weight) SELECT n, ${weight} FROM ${numbers(type, count)}`);
    await add(200, 0.7);
    const rig = createRig(t, oneEvent(db, { ...diff, key: ["weight", "id"] }));
    await rig.sweep();
    await add(100, 0.5);
    const found = await rig.sweep();
    assert.deepEqual([found.length, ...new Set(found.map(({ change }) => change))], [100, "created"]);
    const [located] = await rig.source.events["item.changed"].detect.locate([["0.7", "1"]]);
    assert.equal(located?.weight, 0.7);
  });

  test("duplicate and NULL keys are reported once, and make no events again and again", async (t) => {
    const { db, rig } = await begin(t, { rows: 1, detect: { ...diff, key: "team" } });
    await db.exec(
      "INSERT INTO items VALUES (2, 't', 'closed', 1), (3, 't', 'open', NULL), (4, 't', 'open', 4)",
    );
    assert.deepEqual(summary(await rig.settle()), ["4 created"]);
    assert.deepEqual(rig.invalidRows().sort(), [
      "key: a key column is NULL",
      "key: another row has the key 1 too",
    ]);
  });

  test("a query that fails removes nothing", async (t) => {
    const { db, rig } = await begin(t);
    await db.exec("ALTER TABLE items RENAME TO away");
    assert.match(await rig.failure(), /items/);
    await db.exec("ALTER TABLE away RENAME TO items");
    assert.deepEqual(await rig.sweep(), []);
  });

  const edits = {
    query: { ...diff, query: "SELECT id, title, 'closed' AS status FROM items WHERE id < 3" },
    key: { ...diff, key: ["title", "id"] },
    rule: { ...diff, changes: { ...changes, retitled: { field: "title" } } },
  };
  for (const [name, edited] of Object.entries(edits)) {
    test(`editing the ${name} floods nobody, and keeps the change that was due`, async (t) => {
      const { db, rig } = await begin(t, { rows: 50 });
      await db.exec("UPDATE items SET status = 'closed' WHERE id = 1");
      await rig.restart(oneEvent(db, edited));
      assert.deepEqual(summary(await rig.settle()), ["1 closed"]);
      await db.exec("DELETE FROM items WHERE id = 2");
      assert.deepEqual(summary(await rig.sweep()), ["2 deleted"]);
    });
  }

  test("editing types, comments or layout resets nothing", async (t) => {
    const detect = { ...diff, changes: { flagged: { field: "team", to: false } } };
    const { db, rig } = await begin(t, { detect, event: { payload: { id: "integer", team: "integer" } } });
    await db.exec("UPDATE items SET team = 0 WHERE id = 3");
    const query = "SELECT *  -- all of it\n  FROM items;";
    await rig.restart(oneEvent(db, { ...detect, query }, { payload: { team: "boolean", id: "string" } }));
    assert.deepEqual(await rig.sweep(), [{ team: false, id: "3", change: "flagged" }]);
    assert.ok(!rig.logs.some(({ message }) => message.includes("edited")));
  });

  if (type !== "mysql") return;

  test("editing timeZone floods nobody, and keeps the change that was due", async (t) => {
    const db = await create(
      t,
      `CREATE TABLE items (id INTEGER, at TIMESTAMP); INSERT INTO items SELECT n, NOW() FROM ${numbers(type, 300)}`,
    );
    const detect = { ...diff, changes: { moved: { field: "at" } } };
    const rig = createRig(t, oneEvent(db, detect));
    await rig.sweep();
    await db.exec("UPDATE items SET at = '2024-05-01 10:00:00' WHERE id = 7");
    await rig.restart(oneEvent(db, detect, {}, { timeZone: "Europe/Moscow" }));
    assert.deepEqual(summary(await rig.settle()), ["7 moved"]);
  });
});
