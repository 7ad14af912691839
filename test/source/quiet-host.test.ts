import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource, createWakeline } from "../../src/index.ts";
import { MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { createTestClock } from "../support/clock.ts";
import { eachDatabase } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { until } from "../support/wait.ts";

eachDatabase(
  ({ create }) => {
    test("while the host is quiet, only members without a since are asked about at each sweep", async (t) => {
      const users =
        "CREATE TABLE users (id INTEGER, joined INTEGER); INSERT INTO users VALUES (1, 7), (2, NULL)";
      const db = await create(t, users);
      const member = "SELECT joined AS since FROM users WHERE id = :subject";
      const source = createSqlSource({ ...db.address, member });
      const { mock } = t.mock.method(source, "isMember");
      // A server also writes for its own upkeep, so a quiet one is played by repeating the last stamp.
      const stampNow = source.commitStamp;
      let stamp = await stampNow();
      source.commitStamp = () => stamp;
      const clock = createTestClock();
      const wakeline = createWakeline({ source, clock, dataDir: tempFolder() });
      t.after(() => wakeline.stop());
      await wakeline.start();
      // The review at the start finds nobody, and is over before the keys are made.
      await clock.advance(0);
      async function askedAfter(ms) {
        mock.resetCalls();
        await clock.advance(ms);
        return [...new Set(mock.calls.map(({ arguments: [subject] }) => subject))].sort();
      }

      for (const subject of ["1", "2"]) wakeline.createKey(subject);
      // Binding each key takes two questions, which must not fall into a later sweep.
      await until(() => mock.callCount() >= 4);
      await Promise.all(mock.calls.map(({ result }) => result));
      await clock.advance(0);
      assert.deepEqual(await askedAfter(30 * SECOND), ["2"]);
      assert.deepEqual(await askedAfter(5 * MINUTE), ["1", "2"]);
      assert.deepEqual(await askedAfter(30 * SECOND), ["2"]);
      await db.exec("DELETE FROM users WHERE id = 1");
      stamp = await stampNow();
      assert.deepEqual(await askedAfter(30 * SECOND), ["1", "2"]);
    });
  },
  ["postgres", "mysql"],
);
