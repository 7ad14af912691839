// The fixture is the store and key file that version 0.2.0 wrote beside test/support/app-api.ts's app. Ada and Bob had
// each linked a token and taken a cursor on both event types, and the two tickets below were then recorded.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { Verdicts } from "../../src/feed/access/verdicts.ts";
import { MINUTE } from "../../src/runtime/clock.ts";
import { migrations } from "../../src/store/migrations/index.ts";
import { Store } from "../../src/store/store.ts";
import issued from "../fixtures/store-14-linked.json" with { type: "json" };
import { openApiDesk, startApp } from "../support/app-api.ts";
import { titlesOf } from "../support/sql-desk.ts";

test("released tokens, cursors and answers go on, and the tokens are bound to the address of the first start", async (t) => {
  const desk = await openApiDesk(t, ({ events, tools }) => {
    events.byTeam = { ...events.created, tool: "list", scope: { team: "team" } };
    tools.list = { description: "Read", query: "SELECT id, team FROM tickets", scope: { team: "team" } };
  });
  await desk.restart(() => {
    writeFileSync(
      join(desk.dataDir, "wakeline.db"),
      gunzipSync(readFileSync("test/fixtures/store-14-linked.db.gz")),
    );
    writeFileSync(join(desk.dataDir, "wakeline.key"), issued.keyFile);
    desk.db.exec(
      "INSERT INTO tickets VALUES (1, 1, 1, 'Hers', 0), (2, 2, 2, 'His', 0); INSERT INTO memberships VALUES (2, 1)",
    );
    desk.clock.jump(issued.writtenAt + MINUTE - desk.clock.now());
  });
  await desk.run("INSERT INTO tickets VALUES (3, 2, 2, 'New', 0)");
  const bob = desk.clientFor(issued.bob);
  for (const name of ["created", "byTeam"]) {
    const page = await bob.poll(name, issued.cursor);
    assert.deepEqual([titlesOf(page), page.truncated], [["His", "New"], false]);
  }
  assert.deepEqual(titlesOf(await desk.clientFor(issued.ada).poll("byTeam", issued.cursor)), ["Hers"]);

  const staging = await startApp(t, desk.db);
  await desk.restart(() => Object.assign(desk.config.api, { url: staging.url }));
  await assert.rejects(bob.poll("created", issued.cursor), { message: /another address/ });
  assert.deepEqual(staging.requests, []);
});

test("every reader keeps their answer, whatever the byte that it was packed into", () => {
  const db = new Database(":memory:").exec(migrations.slice(0, 14).join(""));
  const packed = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
  db.prepare("INSERT INTO audiences VALUES (1, ?, 1), (2, x'', 1)").run(packed);
  db.exec(migrations[14]);
  const verdicts = new Verdicts({ store: new Store(db) });
  const wordFor = (seq, slot) => {
    const { answer, isLate } = verdicts.of({ slot, afterSeq: 0 }, seq);
    return isLate ? "late" : answer;
  };
  for (let slot = 0; slot < 1024; slot++)
    assert.equal(
      wordFor(1, slot),
      ["open", "no", "yes", "late"][(packed[slot >> 2] >> (2 * (slot % 4))) & 3],
    );
  assert.deepEqual([wordFor(1, 1024), wordFor(2, 0)], ["open", "open"]);
});
