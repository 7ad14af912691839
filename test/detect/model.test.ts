import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { sqlite } from "../support/databases.ts";
import { createRig } from "./rig.ts";

const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      is: fc.constant("insert"),
      count: fc.constantFrom(1, 2, 260),
      lateSeconds: fc.nat(200),
    }),
  },
  { weight: 4, arbitrary: fc.record({ is: fc.constantFrom("toggle", "delete"), row: fc.nat(5) }) },
  { weight: 4, arbitrary: fc.record({ is: fc.constantFrom("sweep", "sweep", "wait", "interrupt") }) },
  { weight: 1, arbitrary: fc.record({ is: fc.constantFrom("restart", "edit") }) },
);

function sourceOf(db, edits: number) {
  const query = `SELECT *, ${edits} AS edits FROM items`;
  const event = (via, detect) => ({
    description: "x",
    tool: "read",
    scope: "everyone",
    payload: { id: "integer", via: "string" },
    detect: { query: `SELECT *, '${via}' AS via FROM (${query})`, key: "id", ...detect },
  });
  const changes = {
    added: "added",
    removed: "removed",
    closed: { field: "closed", to: true },
    reopened: { field: "closed", from: true },
  };
  const events = {
    byId: event("id", { mode: "append", cursor: "id" }),
    byTime: event("time", { mode: "append", cursor: "at" }),
    byDiff: event("diff", { mode: "diff", changes }),
  };
  return createSqlSource({ ...db.address, events }, { hostTools: true });
}

/** The events that are due between two states of the table, each a Map of id → closed. */
function dueBetween(before: Map<number, boolean>, after: Map<number, boolean>): string[] {
  const due = [...before.keys()].filter((id) => !after.has(id)).map((id) => `diff ${id} removed`);
  for (const [id, closed] of after) {
    if (!before.has(id)) due.push(`id ${id}`, `time ${id}`, `diff ${id} added`);
    else if (before.get(id) !== closed) due.push(`diff ${id} ${closed ? "closed" : "reopened"}`);
  }
  return due.sort();
}

test("under random writes, sweeps, edits and restarts, exactly the events that are due are recorded", async () => {
  const holds = async (steps, run) => {
    const schema =
      "PRAGMA synchronous = OFF; CREATE TABLE items (id INTEGER PRIMARY KEY, at TEXT, closed INTEGER)";
    const db = await sqlite.create(run, schema);
    const rows = new Map<number, boolean>();
    let [swept, lastId, edits] = [new Map(rows), 0, 0];
    const rig = createRig(run, sourceOf(db, edits));
    await rig.sweep();
    const sweep = async () => {
      const found = (await rig.sweep()).map(({ via, id, change }) =>
        [via, id, change ?? []].flat().join(" "),
      );
      assert.deepEqual(found.sort(), dueBetween(swept, rows));
      swept = new Map(rows);
    };

    for (const { is, count, lateSeconds, row } of steps) {
      const id = [...rows.keys()].at(-1 - row);
      if (is === "insert") {
        const at = new Date(rig.clock.now() - lateSeconds * 1000).toISOString();
        const added = Array.from({ length: count }, () => ++lastId);
        await db.exec(`INSERT INTO items VALUES ${added.map((id) => `(${id}, '${at}', 0)`)}`);
        for (const id of added) rows.set(id, false);
      } else if (is === "toggle" && id) {
        await db.exec(`UPDATE items SET closed = NOT closed WHERE id = ${id}`);
        rows.set(id, !rows.get(id));
      } else if (is === "delete" && id) {
        await db.exec(`DELETE FROM items WHERE id = ${id}`);
        rows.delete(id);
      } else if (is === "interrupt") {
        const cancel = rig.log.onAppend(() => rig.sweeper.stop());
        await rig.sweeper.sweepNow();
        cancel();
      }
      if (["restart", "edit", "interrupt"].includes(is))
        await rig.restart(sourceOf(db, is === "edit" ? ++edits : edits));
      if (["sweep", "wait", "interrupt"].includes(is)) await sweep();
      if (is === "wait") rig.clock.jump(400_000);
    }
    await sweep();
  };
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 15, maxLength: 30 }), async (steps) => {
      const cleanups = [];
      await holds(steps, { after: (cleanup) => cleanups.unshift(cleanup) }).finally(async () => {
        for (const cleanup of cleanups) await cleanup();
      });
    }),
    { seed: 20_260_101, numRuns: 12, endOnFailure: true },
  );
});
