// The fixture is the store that version 0.1.0 wrote beside test/support/sql-desk.ts's host, with the credentials
// that it issued. Both users had a key, Bob had taken a cursor, and the two tickets below were then recorded.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { MINUTE } from "../../src/runtime/clock.ts";
import * as keyColumns from "../../src/store/migrations/014-key-columns.ts";
import { migrations } from "../../src/store/migrations/index.ts";
import issued from "../fixtures/store-6-polling.json" with { type: "json" };
import { createOAuthClient } from "../support/oauth.ts";
import { createDeskDatabase, deskSource, openSqlDesk, titlesOf } from "../support/sql-desk.ts";
import { createVisitor } from "../support/visitor.ts";

const HOME = "https://events.example";

async function upgraded(t, options = {}) {
  const desk = await openSqlDesk(t, { publicUrl: HOME, ...options });
  await desk.restart(() => {
    const store = gunzipSync(readFileSync("test/fixtures/store-6-polling.db.gz"));
    writeFileSync(join(desk.dataDir, "wakeline.db"), store);
    desk.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'SECRET', 0), (2, 2, 2, 'His', 0)");
    desk.clock.jump(issued.writtenAt + MINUTE - desk.clock.now());
  });
  return desk;
}

test("someone who only polled loses nothing in the upgrade, and older events get the late check", async (t) => {
  const desk = await upgraded(t);
  await desk.run(`UPDATE tickets SET title = 'Public', isOpen = 1 WHERE id = 1;
    INSERT INTO tickets VALUES (3, 1, 1, 'Private', 0), (4, 2, 2, 'New', 0)`);
  desk.db.exec("UPDATE tickets SET isOpen = 1");
  const [ada, bob] = [issued.ada, issued.bob].map(desk.clientFor);
  const page = await bob.poll("byRow", issued.cursor);
  assert.deepEqual([titlesOf(page), page.truncated], [[undefined, "His", "New"], false]);
  assert.deepEqual(titlesOf(await ada.poll("byTeam", issued.cursor)), ["SECRET", "Private"]);
});

test("a released event is a gap if the key is edited with the upgrade", async (t) => {
  const db = createDeskDatabase();
  const config = deskSource(db.name);
  config.events.byTeam.detect.key = ["id", "team"];
  const desk = await upgraded(t, { db, config });
  await desk.run("UPDATE tickets SET team = 2 WHERE id = 1");
  const page = await desk.clientFor(issued.ada).poll("byTeam", issued.cursor);
  assert.deepEqual([titlesOf(page), page.truncated], [[], true]);
});

test("released credentials work, and are bound to whoever has their id at the upgrade", async (t) => {
  const desk = await upgraded(t);
  const site = { url: HOME, send: (url, init) => desk.wakeline.fetch(new Request(url, init)) };
  const tokens = await createOAuthClient(site, { client_id: issued.clientId }).refresh(issued.refreshToken);
  assert.equal((await desk.clientFor(tokens.access_token).rows("get_ticket")).length, 1);
  const [known, fresh] = [createVisitor(site.send, HOME), createVisitor(site.send, HOME)];
  for (const [name, value] of issued.cookies) known.cookies.set(name, value);
  assert.match((await known.open(`${HOME}/connections`)).text, /Helper/);
  const page = await (await fresh.open(`${HOME}/connections`)).submit("/sign-in", {
    code: issued.unusedCode,
  });
  assert.match(page.text, /Helper/);

  desk.db.exec("UPDATE users SET name = 'Carol', joined = 'Friday' WHERE id = 2");
  await assert.rejects(desk.clientFor(issued.bob).eventNames(), { code: -32024 });
});

test("whatever names a row is given its type's key, unless it is from before that key had as many columns", () => {
  const db = new Database(":memory:");
  const at = migrations.indexOf(keyColumns.up);
  for (const up of migrations.slice(0, at)) db.exec(up);
  db.exec(
    `INSERT INTO checkpoints (name, mode, state) VALUES ('a', 'diff', '{"definition":{"key":["id","é"]}}')`,
  );
  for (const rowKey of ['["1","2"]', '["1"]']) {
    const event = JSON.stringify({ name: "a", rowKey });
    db.prepare(
      "INSERT INTO events (id, name, recordedAt, data, scope, rowKey) VALUES (?, 'a', 0, '{}', '{}', ?)",
    ).run(rowKey, rowKey);
    db.prepare("INSERT INTO movedRows VALUES ('a', ?, '{}', 0)").run(rowKey);
    db.prepare("INSERT INTO folds (name, groupKey, endsAt, pending) VALUES ('a', ?, 1, ?)").run(
      rowKey,
      event,
    );
    db.prepare("INSERT INTO heldEvents (batchId, event, foldBy) VALUES (1, ?, '{}')").run(event);
  }
  db.exec(keyColumns.up);
  const all = (query) => db.prepare(query).pluck().all();
  const inJson = (query) => all(query).map((event) => JSON.parse(event).keyedBy);
  for (const found of [
    all("SELECT keyedBy FROM events"),
    all("SELECT keyedBy FROM movedRows"),
    inJson("SELECT pending FROM folds"),
    inJson("SELECT event FROM heldEvents"),
  ])
    assert.deepEqual(found.sort(), ['["id","é"]', "[]"]);
});
