import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { promisify } from "node:util";
import { createRig, numbers, oneEvent } from "../detect/rig.ts";
import { sqlite } from "../support/databases.ts";
import { until } from "../support/wait.ts";

const rows = { query: "SELECT * FROM items", key: "id" };
const schema = (count) => `PRAGMA journal_mode = DELETE;
  CREATE TABLE items (id INTEGER PRIMARY KEY, title TEXT); INSERT INTO items SELECT n, 't' FROM ${numbers("sqlite", count)};`;

/** A host app in a process of its own, which fails if it ever waits that long. Stopping it gives its writes. */
async function keepWriting(t, source, path, busyTimeout) {
  const done = `${path}.done`;
  const host = promisify(execFile)(process.execPath, [
    "-e",
    `const [driver, path, done] = process.argv.slice(1);
     const db = new (require(driver))(path, { timeout: ${busyTimeout} });
     db.pragma("synchronous = OFF");
     let writes = 0;
     const write = () => db.prepare("UPDATE items SET title = ? WHERE id = 1").run(String(++writes));
     setInterval(() => (require("fs").existsSync(done) ? (console.log(writes), process.exit()) : write()), 10);`,
    createRequire(import.meta.url).resolve("better-sqlite3"),
    path,
    done,
  ]);
  t.after(() => host.child.kill());
  await until(async () => (await source.query("SELECT title FROM items WHERE id = 1", {}))[0].title !== "t");
  return async () => {
    writeFileSync(done, "");
    return Number((await host).stdout);
  };
}

test("a rollback-journal host with a 500 ms busy timeout keeps writing while a million rows are compared", async (t) => {
  const db = await sqlite.create(t, schema(1_000_000));
  const rig = createRig(t, oneEvent(db, { ...rows, mode: "diff", changes: { created: "added" } }));
  const stop = await keepWriting(t, rig.source, db.address.path, 500);
  assert.deepEqual(await rig.settle(), []);
  assert.ok((await stop()) > 10);
  assert.equal(rig.logs.find(({ message }) => message === "baseline recorded").rows, 1_000_000);
});

test("reads that overlap on two threads still leave a rollback-journal host its turn", async (t) => {
  const db = await sqlite.create(t, schema(1));
  const slow = (count) => `SELECT max(n) AS id FROM items, ${numbers("sqlite", count)}`;
  const source = oneEvent(db, { ...rows, mode: "append", cursor: "id", query: slow(500_000) });
  t.after(() => source.close());
  const stop = await keepWriting(t, source, db.address.path, 3000);
  const end = performance.now() + 4000;
  const repeat = async (read) => {
    while (performance.now() < end) await read();
  };
  const { latest } = source.events["item.changed"].detect;
  await Promise.all([repeat(latest), repeat(latest), repeat(() => source.query(slow(370_000), {}))]);
  assert.ok((await stop()) > 1);
});
