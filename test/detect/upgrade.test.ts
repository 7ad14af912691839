import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { eventsOf, insert, schemaOf, WHILE_RUNNING } from "./released/host.ts";
import { createRig } from "./rig.ts";

const said = (events) => events.map(({ via, id, change }) => [via, id, change ?? []].flat().join(" ")).sort();
const everywhere = (id) => [`id ${id}`, `at ${id}`, `digits ${id}`, `code ${id}`, `diff ${id} added`];

eachDatabase(({ type, create }) => {
  async function upgrade(t, sourceOf, format = 6) {
    const db = await create(t, schemaOf(type) + WHILE_RUNNING);
    const folder = tempFolder();
    writeFileSync(
      join(folder, "wakeline.db"),
      gunzipSync(readFileSync(new URL(`released/${type}-${format}.db.gz`, import.meta.url))),
    );
    await db.exec(
      `${insert(302, 295)} UPDATE items SET status = 'closed' WHERE id = 2; DELETE FROM items WHERE id = 3`,
    );
    return { db, rig: createRig(t, sourceOf(db), folder) };
  }
  // The window of a cursor that is neither a number nor a time began at its greatest value, which 295 is behind.
  const due = [
    ...everywhere(302),
    "id 295",
    "at 295",
    "digits 295",
    "diff 295 added",
    "diff 2 status",
    "diff 3 removed",
  ].sort();
  const sourceOf = (query?) => (db) =>
    createSqlSource({ ...db.address, events: eventsOf(type, query) }, { hostTools: true });

  const configs = Object.entries({ "as it was": undefined, edited: "SELECT * FROM items WHERE id >= 0" });
  for (const [format, name, query] of [6, 14].flatMap((format) => configs.map((one) => [format, ...one]))) {
    test(`a store of format ${format}, with the config ${name}, reports what happened meanwhile and nothing else`, async (t) => {
      const { db, rig } = await upgrade(t, sourceOf(query), format);
      assert.equal(rig.log.head, 6);
      assert.deepEqual(said(await rig.settle()), format === 6 ? due : [...due, "code 295"].sort());
      await db.exec(insert(0, 303));
      assert.deepEqual(said(await rig.settle()), [...everywhere(0), ...everywhere(303)].sort());
      assert.deepEqual([rig.invalidRows(), rig.holds.list()], [[], []]);
    });
  }

  test("an upgrade that is stopped again and again still reports each once", async (t) => {
    const { db, rig } = await upgrade(t, sourceOf());
    const commit = rig.store.commit.bind(rig.store);
    for (let round = 0; round < 8; round++) {
      t.mock.method(rig.store, "commit", (work) => commit(work).finally(() => void rig.sweeper.stop()), {
        times: 1,
      });
      await rig.sweeper.sweepNow();
      await rig.restart(sourceOf()(db));
    }
    assert.deepEqual(said(await rig.settle()), due);
  });

  if (type !== "sqlite") return;

  test("the checkpoints of that release serve a source in code too", async (t) => {
    const { rig } = await upgrade(t, (db) => {
      const source = sourceOf()(db);
      const { id, diff } = source.events;
      const inCode = (event) => ({ ...event, detect: { ...event.detect, table: undefined } });
      return { ...source, events: { id: inCode(id), diff: inCode(diff) } };
    });
    assert.deepEqual(
      said(await rig.settle()),
      due.filter((event) => /^(id|diff) /.test(event)),
    );
  });
});
