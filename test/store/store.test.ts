import assert from "node:assert/strict";
import { chmodSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { lockDataDir } from "../../src/store/lock.ts";
import { openStore } from "../../src/store/open.ts";
import { tempFolder } from "../support/folder.ts";

const modeOf = (...path) => statSync(join(...path)).mode & 0o777;

function scratchStore(t) {
  const store = openStore(tempFolder());
  t.after(() => store.close());
  store.db.exec("CREATE TABLE notes (text)");
  const add = (text) => store.db.prepare("INSERT INTO notes VALUES (?)").run(text);
  return { store, add, notes: () => store.db.prepare("SELECT text FROM notes").pluck().all() };
}

test("a reopened store is still WAL, fully synchronous and private", () => {
  const folder = join(tempFolder(), "data");
  openStore(folder).close();
  chmodSync(folder, 0o755);
  const { db } = openStore(folder);
  assert.deepEqual(
    [db.pragma("journal_mode", { simple: true }), db.pragma("synchronous", { simple: true })],
    ["wal", 2],
  );
  assert.deepEqual(
    [modeOf(folder), modeOf(folder, "wakeline.db"), modeOf(folder, "wakeline.db-wal")],
    [0o700, 0o600, 0o600],
  );
  db.close();
});

test("a folder shared with the host app keeps its mode", () => {
  const folder = tempFolder();
  writeFileSync(join(folder, "app.db"), "");
  chmodSync(folder, 0o755);
  openStore(folder).close();
  assert.deepEqual([modeOf(folder), modeOf(folder, "wakeline.db")], [0o755, 0o600]);
});

test("a newer release's store, another program's database and a damaged file are refused", () => {
  const [newer, foreign, damaged] = [tempFolder(), tempFolder(), tempFolder()];
  openStore(newer).db.exec("PRAGMA user_version = 999").close();
  new Database(join(foreign, "wakeline.db")).exec("CREATE TABLE theirs (x)").close();
  writeFileSync(join(damaged, "wakeline.db"), "not a database, but long enough to have been one".repeat(20));
  assert.throws(() => openStore(newer), /newer Wakeline/);
  assert.throws(() => openStore(foreign), /not a Wakeline store/);
  assert.throws(() => openStore(damaged), /Cannot open .*not a database/);
});

test("a data folder has one server at a time", () => {
  const folder = tempFolder();
  const unlock = lockDataDir(folder);
  assert.throws(() => lockDataDir(folder), /Another Wakeline server/);
  unlock();
  lockDataDir(folder)();
});

test("one failed write in a group undoes only itself and its effects", async (t) => {
  const { store, add, notes } = scratchStore(t);
  const effects = [];
  const write = (text) =>
    store.commit(() => {
      add(text);
      store.afterCommit(() => effects.push([text, store.db.inTransaction]));
      if (text === "bad") throw new Error("no");
    });
  const results = await Promise.allSettled(["a", "bad", "b"].map(write));
  assert.deepEqual(
    results.map(({ status }) => status),
    ["fulfilled", "rejected", "fulfilled"],
  );
  assert.deepEqual(
    [notes(), effects],
    [
      ["a", "b"],
      [
        ["a", false],
        ["b", false],
      ],
    ],
  );
});

test("a full store acknowledges only what it kept, and recovers", async (t) => {
  const { store, add, notes } = scratchStore(t);
  store.db.pragma(`max_page_count = ${store.db.pragma("page_count", { simple: true })}`);
  const texts = ["a", "x".repeat(100_000), "b"];
  const results = await Promise.allSettled(texts.map((text) => store.commit(() => add(text))));
  assert.equal(results[1].reason.code, "SQLITE_FULL");
  assert.deepEqual(
    notes(),
    texts.filter((_, i) => results[i].status === "fulfilled"),
  );
  store.db.pragma("max_page_count = 100000");
  await store.commit(() => add(texts[1]));
  assert.equal(notes().at(-1), texts[1]);
});

test("an effect that throws skips no other, and does not make its write look undone", async (t) => {
  const { store, add, notes } = scratchStore(t);
  const effects = [];
  await store.commit(() => {
    add("kept");
    store.afterCommit(() => assert.fail("the first effect"));
    store.afterCommit(() => effects.push("second"));
  });
  assert.deepEqual([notes(), effects], [["kept"], ["second"]]);
});
