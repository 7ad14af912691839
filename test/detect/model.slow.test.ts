import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase } from "../support/databases.ts";
import { createRig } from "./rig.ts";

const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ is: fc.constant("insert"), count: fc.constantFrom(1, 2, 20, 260, 2300) }),
  },
  {
    weight: 5,
    arbitrary: fc.record({
      is: fc.constantFrom("toggle", "toggle", "delete", "begin", "commit"),
      row: fc.nat(),
    }),
  },
  {
    weight: 4,
    arbitrary: fc.record({ is: fc.constantFrom("sweep", "wait", "kill", "kill"), writes: fc.nat(12) }),
  },
  {
    weight: 1,
    arbitrary: fc.record({ is: fc.constantFrom("restart", "edit", "reload"), writes: fc.nat(12) }),
  },
  {
    weight: 2,
    arbitrary: fc.record({
      is: fc.constantFrom("reuse", "retype", "editMidway", "stray"),
      row: fc.nat(),
      writes: fc.nat(12),
    }),
  },
);

function sourceOf(db, edits: number) {
  const event = (via, where, detect, more = {}) => ({
    description: "x",
    tool: "read",
    scope: "everyone",
    payload: { id: "integer", via: "string", note: "integer" },
    detect: {
      query: `SELECT id, mark, made, ${via === "closed" ? 0 : "note"} AS note, ${via.includes("diff") ? "closed, touched, " : ""}'${via}' AS via FROM items WHERE ${where} AND ${edits} >= 0`,
      key: "id",
      since: "made",
      ...detect,
    },
    ...more,
  });
  const changes = {
    added: "added",
    removed: "removed",
    closed: { field: "closed", to: true },
    reopened: { field: "closed", from: true },
  };
  const events = {
    byId: event("id", "1 = 1", { mode: "append", cursor: "id" }),
    byRandom: event("random", "1 = 1", { mode: "append", key: ["mark", "id"], cursor: "mark" }),
    onceClosed: event("closed", "closed = 1", { mode: "append" }),
    byDiff: event("diff", "1 = 1", { mode: "diff", changes }, { holdOver: 1000 }),
    byTouch: event("quickdiff", "1 = 1", { mode: "diff", key: ["mark", "id"], cursor: "touched", changes }),
  };
  return createSqlSource({ ...db.address, events }, { hostTools: true });
}

type Rows = Map<number, { closed: boolean; made: number }>;

/** What is due, from the states of the table at each sweep. */
class Model {
  #swept: Rows = new Map();
  readonly #everClosed = new Set<string>();

  dueAt(rows: Rows): string[] {
    const inDiffs = (id: number, change: string) => [`diff ${id} ${change}`, `quickdiff ${id} ${change}`];
    const due = [...this.#swept].flatMap(([id, { made }]) =>
      rows.get(id)?.made === made ? [] : inDiffs(id, "removed"),
    );
    for (const [id, { closed, made }] of rows) {
      const before = this.#swept.get(id);
      if (before?.made !== made) due.push(`id ${id}`, `random ${id}`, ...inDiffs(id, "added"));
      else if (before.closed !== closed) due.push(...inDiffs(id, closed ? "closed" : "reopened"));
      if (closed && !this.#everClosed.has(`${id} ${made}`)) due.push(`closed ${id}`);
      if (closed) this.#everClosed.add(`${id} ${made}`);
    }
    this.#swept = new Map(rows);
    return due.sort();
  }
}

eachDatabase(({ type, create }) => {
  async function follow(steps, run) {
    const schema = `CREATE TABLE items (id INTEGER PRIMARY KEY, mark NUMERIC(8,1), closed INTEGER, made INTEGER, note INTEGER, touched INTEGER);
      CREATE INDEX byTouch ON items (touched, mark, id);
      CREATE INDEX byMark ON items (mark, id) ${type === "sqlite" ? "; PRAGMA synchronous = OFF" : ""}`;
    const db = await create(run, schema);
    const slow = await db.session();
    const [rows, model] = [new Map() as Rows, new Model()];
    let [lastId, edits, pending, note, tick, scale] = [0, 0, undefined, 0, 0, 1];
    const fresh = () => ({ closed: false, made: 0 });
    const rig = createRig(run, sourceOf(db, edits));
    rig.store.db.pragma("synchronous = OFF");
    const insertOf = (added) =>
      `INSERT INTO items VALUES ${added.map((id) => `(${id}, ${(id * 7919) % 1009}, ${Number(rows.get(id)?.closed ?? 0)}, ${rows.get(id)?.made ?? 0}, ${note}, ${++tick})`)}`;

    async function toggle(id) {
      await db.exec(`UPDATE items SET closed = 1 - closed, touched = ${++tick} WHERE id = ${id}`);
      rows.set(id, { ...rows.get(id), closed: !rows.get(id).closed });
    }
    /** Stops the sweeper as a crash would, after so many transactions. */
    async function kill(writes) {
      const commit = rig.store.commit.bind(rig.store);
      rig.store.commit = (work) => {
        if (writes-- > 0) return commit(work);
        void rig.sweeper.stop();
        return Promise.reject(new Error("killed"));
      };
      await rig.sweeper.sweepNow();
      await rig.restart(sourceOf(db, edits));
      rig.store.commit = commit;
    }
    async function sweep() {
      const found = await rig.sweep();
      rig.holds.start();
      for (const { name } of rig.holds.list()) rig.holds.release(name);
      while (rig.store.db.prepare("SELECT 1 FROM heldBatches").get()) await rig.clock.advance(1000);
      rig.holds.stop();
      const said = [...found, ...rig.take()].map(({ via, id, change }) =>
        [via, id, change ?? []].flat().join(" "),
      );
      assert.deepEqual(said.sort(), model.dueAt(rows));
    }

    await sweep();
    for (const { is, count, row, writes } of steps) {
      const id = [...rows.keys()][row % rows.size];
      if (is === "insert") {
        const added = Array.from({ length: count }, () => ++lastId);
        await db.exec(insertOf(added));
        for (const id of added) rows.set(id, fresh());
      } else if (is === "begin" && !pending) {
        // SQLite has one writer, so there the id is chosen now and written later.
        pending = ++lastId;
        if (type !== "sqlite") await slow.exec(`BEGIN; ${insertOf([pending])}`);
      } else if (["commit", "reload", "retype"].includes(is) && pending) {
        await slow.exec(type === "sqlite" ? insertOf([pending]) : "COMMIT");
        rows.set(pending, fresh());
        pending = undefined;
      } else if (is === "toggle" && id) {
        await toggle(id);
      } else if (is === "reuse" && id) {
        rows.set(id, { closed: false, made: ++tick });
        await db.exec(`DELETE FROM items WHERE id = ${id}; ${insertOf([id])}`);
      } else if (is === "retype" && type !== "sqlite") {
        await db.exec(
          `ALTER TABLE items ${type === "mysql" ? "MODIFY mark" : "ALTER mark TYPE"} NUMERIC(30,${++scale})`,
        );
      } else if (is === "editMidway" && id) {
        await sweep();
        await rig.restart(sourceOf(db, ++edits));
        await kill(writes);
        await toggle(id);
        await sweep();
      } else if (is === "stray") {
        await sweep();
        await rig.restart(
          sourceOf(await create(run, `${schema}; INSERT INTO items VALUES (-1, 1, 1, 0, 0, 0)`), edits),
        );
        assert.deepEqual(await rig.sweep(), []);
        await rig.restart(sourceOf(db, edits));
        assert.deepEqual(await rig.sweep(), []);
        for (const { name } of rig.holds.list()) rig.holds.discard(name);
      } else if (is === "delete" && id) {
        await db.exec(`DELETE FROM items WHERE id = ${id}`);
        rows.delete(id);
      } else if (is === "reload" && rows.size > 30) {
        await sweep();
        await db.exec("DELETE FROM items");
        note++;
        await kill(writes);
        for (const half of [0, 1]) {
          assert.deepEqual(await rig.sweep(), []);
          await db.exec(insertOf([...rows.keys()].filter((id) => id % 2 === half)));
        }
      }
      if (is === "kill") await kill(writes);
      if (is === "restart" || is === "edit") await rig.restart(sourceOf(db, is === "edit" ? ++edits : edits));
      if (["sweep", "wait", "kill", "edit", "reload"].includes(is)) await sweep();
      if (is === "wait" || is === "reload") rig.clock.jump(400_000);
    }
    await sweep();
  }

  test("under random writes, late commits, reused ids, reloads, migrations, edits, a wrong database and kills, exactly the events that are due are recorded", async () => {
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 20, maxLength: 35 }), async (steps) => {
        const cleanups = [];
        await follow(steps, { after: (cleanup) => cleanups.unshift(cleanup) }).finally(async () => {
          for (const cleanup of cleanups) await cleanup();
        });
      }),
      {
        seed: Number(process.env.WAKELINE_TEST_SEED ?? 20_260_101),
        numRuns: Number(process.env.WAKELINE_TEST_RUNS ?? 4),
        endOnFailure: true,
      },
    );
  });
});
