import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource, createWakeline } from "../../src/index.ts";
import { MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { createTestClock } from "../support/clock.ts";
import { eachDatabase } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";

eachDatabase(
  ({ create }) => {
    test("members are asked about after a commit or a new key, and seldom while the host is quiet", async (t) => {
      const db = await create(t, "CREATE TABLE users (id INTEGER); INSERT INTO users VALUES (1), (2)");
      const source = createSqlSource({ ...db.address, member: "SELECT 1 FROM users WHERE id = :subject" });
      const { mock } = t.mock.method(source, "isMember");
      // A server also writes for its own upkeep, so a quiet one is played by repeating the last stamp.
      const stampNow = source.commitStamp;
      let stamp = await stampNow();
      source.commitStamp = () => stamp;
      const clock = createTestClock();
      const wakeline = createWakeline({ source, clock, dataDir: tempFolder() });
      t.after(() => wakeline.stop());
      await wakeline.start();
      async function askedAfter(ms) {
        mock.resetCalls();
        await clock.advance(ms);
        return [...new Set(mock.calls.map(({ arguments: [subject] }) => subject))].sort();
      }

      wakeline.createKey("1");
      assert.deepEqual(await askedAfter(30 * SECOND), ["1"]);
      await askedAfter(30 * SECOND);
      assert.deepEqual(await askedAfter(30 * SECOND), []);
      assert.deepEqual(await askedAfter(5 * MINUTE), ["1"]);

      wakeline.createKey("2");
      assert.deepEqual(await askedAfter(30 * SECOND), ["1", "2"]);
      await askedAfter(30 * SECOND);
      await db.exec("DELETE FROM users WHERE id = 2");
      stamp = await stampNow();
      assert.deepEqual(await askedAfter(30 * SECOND), ["1", "2"]);
    });
  },
  ["postgres", "mysql"],
);
