import assert from "node:assert/strict";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  readdirSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { SqliteDriver } from "../../src/source/sql/sqlite/driver.ts";
import { createRig, ids, numbers, oneEvent } from "../detect/rig.ts";
import { sqlite } from "../support/databases.ts";
import { until } from "../support/wait.ts";

const append = { mode: "append", query: "SELECT * FROM items", key: "id", cursor: "id" };
const diff = {
  mode: "diff",
  query: "SELECT * FROM items",
  key: "id",
  changes: { created: "added", renamed: { field: "title" } },
};
const schema = (rows, journal = "DELETE") => `PRAGMA journal_mode = ${journal};
  CREATE TABLE items (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO items SELECT n, 't' FROM ${numbers("sqlite", rows)};`;

test("a query that matches few rows passes over the others a slice at a time", async (t) => {
  const db = await sqlite.create(
    t,
    `${schema(35_000)} CREATE INDEX by_title ON items (title);
    UPDATE items SET title = nullif(id / 2, 0)`,
  );
  const matching = [1, 10_000, 10_001, 10_002, 20_002];
  const query = `SELECT * FROM items WHERE +id IN (${matching})`;
  const read = async (pages) => {
    const rows = [];
    for await (const page of pages) rows.push(...page);
    return ids(rows).sort((a, b) => a - b);
  };
  const detectionOf = (detect) => {
    const source = oneEvent(db, { ...detect, query });
    t.after(() => source.close());
    return source.events["item.changed"].detect;
  };
  const { mock } = t.mock.method(SqliteDriver.prototype, "run");

  const appended = detectionOf(append);
  assert.equal(await appended.latest(), 20_002);
  assert.deepEqual(await read(appended.read(2)), matching.slice(1));
  assert.deepEqual(await read(detectionOf(diff).read()), matching);
  const spans = mock.calls
    .map(({ arguments: [statement] }) => statement)
    .filter(({ sql }) => /^SELECT q\.\*.* AS q WHERE .*ORDER BY/.test(sql) && !/IS NULL/.test(sql))
    .map(
      ({ sql, parameters }) =>
        (/ < \?/.test(sql) ? parameters.at(-1) : 35_000n) - BigInt(/ >= \?/.test(sql) ? parameters[0] : 0),
    );
  assert.ok(spans.length >= 10 && spans.every((span) => span <= 10_001), String(spans));
  // A key with ties and a NULL.
  assert.deepEqual(await read(detectionOf({ ...diff, key: ["title", "id"] }).read()), matching);
});

test("a view that is used twice still reads only the ids at hand", async (t) => {
  const db = await sqlite.create(t, schema(1000));
  // Reading any other row overflows an integer, which is an error.
  const views = {
    shown: "SELECT id FROM items WHERE abs(-9223372036854775807 - (length(title) = 1 AND id <> 5))",
  };
  const item = "SELECT a.id FROM shown AS a JOIN shown AS b ON b.id = a.id";
  const source = oneEvent(db, append, {}, { views, member: "SELECT 1", scopes: { item } });
  t.after(() => source.close());
  assert.deepEqual(await source.holds("7", "item", ["5"]), ["5"]);
  await assert.rejects(source.holds("7", "item", ["6"]), /overflow/);
});

test("wide rows are read in pages of bounded size", async (t) => {
  const db = await sqlite.create(t, schema(1000));
  const source = oneEvent(db, {
    ...diff,
    query: "SELECT id, printf('%.*c', 50000, 'x') AS title FROM items",
  });
  t.after(() => source.close());
  for await (const { length } of source.events["item.changed"].detect.read()) assert.ok(length <= 250);
});

for (const journal of ["DELETE", "WAL"]) {
  test(`${journal}: a commit starts a sweep, with no time passing`, async (t) => {
    const db = await sqlite.create(t, schema(3, journal));
    const rig = createRig(t, oneEvent(db, append));
    await rig.sweeper.start();
    for (let count = 1; count <= 5; count++) {
      await db.exec("INSERT INTO items (title) VALUES ('new')");
      await until(() => rig.log.head === count);
    }
  });

  for (const [mode, detect] of Object.entries({ append, diff })) {
    test(`${journal}, ${mode}: the host stops, and its file is lost, damaged and then restored`, async (t) => {
      const db = await sqlite.create(t, schema(300, journal));
      const { path } = db.address;
      await db.exec(`VACUUM INTO '${path}.backup'`);
      const rig = createRig(t, oneEvent(db, detect));
      await rig.sweeper.start();
      await db.exec("INSERT INTO items (id) VALUES (301), (302)");
      assert.deepEqual(ids(await rig.settle()), [301, 302]);
      await db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
      await db.close();

      renameSync(path, `${path}.lost`);
      assert.match(await rig.failure(), /does not exist/);
      writeFileSync(path, "not a database".repeat(100));
      assert.match(await rig.failure(), /not a database/);
      copyFileSync(`${path}.backup`, path);
      assert.deepEqual(await rig.settle(), []);
      await (await db.session()).exec("INSERT INTO items (title) VALUES ('after the restore')");
      assert.deepEqual(ids(await rig.settle()), [301]);
    });
  }
}

test("a WAL host's log can always be emptied, and is gone when it stops beside an idle Wakeline", async (t) => {
  const db = await sqlite.create(t, schema(3, "WAL"));
  const { path } = db.address;
  const rig = createRig(t, oneEvent(db, append, {}, { member: "SELECT 1 FROM items WHERE id = :subject" }));
  await rig.sweeper.start();
  await db.exec("INSERT INTO items (title) VALUES ('new')");
  assert.equal(await rig.source.isMember("4"), true);
  await rig.sweep();
  await db.exec("PRAGMA wal_checkpoint(TRUNCATE)");
  assert.equal(statSync(`${path}-wal`).size, 0);
  await db.close();
  // Only the last connection to close removes the log, so this shows that ours has let go.
  const hasNoLog = () => {
    new Database(path).exec("SELECT 1 FROM items").close();
    return !existsSync(`${path}-wal`);
  };
  await until(hasNoLog);
});

test("an access check waits for a host's lock without blocking the thread", async (t) => {
  const db = await sqlite.create(t, schema(1));
  const source = oneEvent(db, append, {}, { member: "SELECT 1 FROM items WHERE id = :subject" });
  t.after(() => source.close());
  await db.exec("BEGIN EXCLUSIVE; INSERT INTO items (id) VALUES (2)");
  setImmediate(() => db.exec("COMMIT"));
  assert.equal(await source.isMember("2"), true);
});

test("another user leaves no files beside a stopped WAL host", {
  skip: process.getuid() !== 0 && "needs root to act as another user",
}, async (t) => {
  const db = await sqlite.create(t, schema(1, "WAL"));
  await db.close();
  const folder = dirname(db.address.path);
  chmodSync(dirname(folder), 0o755);
  chmodSync(folder, 0o777);
  const source = oneEvent(db, append, {}, { member: "SELECT 1 FROM items WHERE id = :subject" });
  t.after(() => source.close());
  process.seteuid("nobody");
  await assert
    .rejects(source.isMember("1"), /run Wakeline as the file's owner/)
    .finally(() => process.seteuid(0));
  assert.deepEqual(readdirSync(folder), ["app.db"]);
});

test("a look after a commit reads only the newest rows, and so costs the same at any size", async (t) => {
  const db = await sqlite.create(t, schema(50_000));
  const rig = createRig(t, oneEvent(db, append));
  await rig.sweeper.start();
  const { cursor } = rig.source.events["item.changed"].detect.table;
  const { since } = cursor;
  const pages = [];
  cursor.since = async function* (...given) {
    for await (const page of since(...given)) {
      pages.push(page.rows.length);
      yield page;
    }
  };
  await db.exec("INSERT INTO items (title) VALUES ('new')");
  await until(() => rig.log.head === 1);
  // With the new one come the last hundred, among which it would see one that has left.
  assert.equal(Math.max(...pages), 101);
});
