import assert from "node:assert/strict";
import { test } from "node:test";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";
import { byId, diff, itemsIn, NAME, summary } from "./items.ts";
import { createRig, ids, numbers, oneEvent } from "./rig.ts";

/** Has each of a table's statements seem to take this long, and returns the list to which their SQL is added. */
function takingMs(t, { relation: { host } }, ms) {
  const [sent, run] = [[], host.run.bind(host)];
  t.mock.method(host, "run", async (statement, purpose) => {
    sent.push(statement.sql);
    return { ...(await run(statement, purpose)), ms };
  });
  return sent;
}

eachDatabase(({ type, create }) => {
  const { schema, fill, begin } = itemsIn({ type, create });

  test("beside 100,000 existing rows, one insert makes one event", async (t) => {
    const { db, rig } = await begin(t, byId, fill(100_000));
    await db.exec(fill(1, 100_000));
    assert.deepEqual(await rig.settle(), [{ id: 100_001 }]);
  });

  test("only a range that has changed is read, and an idle sweep reads none", async (t) => {
    const { rig, after, table } = await begin(t, diff, fill(20_000));
    const { mock } = t.mock.method(table, "read");
    assert.deepEqual([await rig.sweep(), mock.callCount()], [[], 0]);
    assert.deepEqual(summary(await after("UPDATE items SET status = 'closed' WHERE id = 9000")), [
      "9000 closed",
    ]);
    assert.deepEqual([await rig.sweep(), mock.callCount()], [[], 1]);
    assert.ok(mock.calls[0].arguments[0].rows < 400);
    await after("DELETE FROM items WHERE id < 19990");
    await rig.settle();
    // The few rows that are left are one range, so a change has them read without bounds.
    await after("UPDATE items SET status = 'closed' WHERE id = 19995");
    const boundsOf = ({ arguments: [{ from, below }] }) => [from, below].filter(Boolean).length;
    assert.deepEqual([mock.calls[0], mock.calls.at(-1)].map(boundsOf), [2, 0]);
  });

  test("columns of every kind are digested, and keys of several kinds bound their ranges", async (t) => {
    const kinds = {
      sqlite: [
        ["BLOB", "x'00ff'", "x'00fe'"],
        ["REAL", "0.1", "0.1000000000000001"],
        ["TEXT", "'a' || char(0) || 'b'", "'a' || char(0) || 'c'"],
      ],
      postgres: [
        ["json", "'{}'", "'[]'"],
        ["point", "'(1,2)'", "'(1,3)'"],
        ["int[]", "'{1}'", "'{2}'"],
        ["timestamptz", "'2024-05-01'", "'infinity'"],
        ["int8", "1", "4294967296"],
        ["bytea", "'a'", "'b'"],
      ],
      mysql: [
        ["JSON", "'{}'", "'[]'"],
        ["POINT", "POINT(1, 2)", "POINT(1, 3)"],
        ["FLOAT", "1.0000001", "1.0000002"],
        ["BIT(8)", "1", "2"],
        ["TEXT CHARACTER SET latin1", "'e'", "'é'"],
        ["BLOB", "0xff", "0xfe"],
      ],
    }[type];
    const [binary, ofNumber] = {
      sqlite: ["BLOB", "CAST('k' || n AS BLOB)"],
      postgres: ["bytea", "decode(md5(n::text), 'hex')"],
      mysql: ["BINARY(16)", "UNHEX(LEFT(SHA2(n, 256), 32))"],
    }[type];
    const rows = `CREATE TABLE wide (id INTEGER, k ${binary}, ${kinds.map(([kind], at) => `c${at} ${kind}`)}, PRIMARY KEY (k, id));
      INSERT INTO wide SELECT n, ${ofNumber}, ${kinds.map(([, value]) => value)} FROM ${numbers(type, 9000)}`;
    const rules = Object.fromEntries(kinds.map((_, at) => [`c${at}`, { field: `c${at}` }]));
    const { rig, after, table } = await begin(
      t,
      { ...diff, query: "SELECT * FROM wide", key: ["k", "id"], changes: rules },
      rows,
    );
    const { mock } = t.mock.method(table, "read");
    assert.deepEqual([await rig.sweep(), mock.callCount()], [[], 0]);
    for (const [at, [, , value]] of kinds.entries())
      assert.deepEqual(summary(await after(`UPDATE wide SET c${at} = ${value} WHERE id = 77`)), [
        `77 c${at}`,
      ]);
  });

  test("where every statement runs the whole query, one digests many ranges", async (t) => {
    const query = "SELECT id, status, count(*) OVER (PARTITION BY team) AS peers FROM items";
    const { rig, after, table } = await begin(t, { ...diff, query }, fill(30_000));
    const sent = takingMs(t, table, 30);
    await rig.sweep();
    const digests = sent.filter((sql) => / AS digest/.test(sql));
    assert.equal(digests.length, 1);
    assert.match(digests[0], /CASE WHEN .* AS n, .* GROUP BY/s);
    assert.deepEqual(summary(await after("UPDATE items SET status = 'closed' WHERE id IN (1, 30000)")), [
      "1 closed",
      "30000 closed",
    ]);
  });

  test("a busy moment is not taken for a missing index, and scattered changes cost their own ranges", async (t) => {
    const { rig, after, table } = await begin(t, diff, fill(20_000));
    const { host } = table.relation;
    const run = host.run.bind(host);
    t.mock.method(host, "run", async (...given) => ({ ...(await run(...given)), ms: 60 }), {
      times: 5,
    });
    await rig.sweep();
    const { mock } = t.mock.method(table, "read");
    assert.equal((await after("UPDATE items SET status = 'closed' WHERE id % 2000 = 7")).length, 10);
    assert.deepEqual(
      mock.calls.map((call) => call.arguments[0].rows <= 375),
      Array(10).fill(true),
    );
  });

  test("unchanged neighbours are summed together, and a change among them is still placed in its range", async (t) => {
    const { rig, after, table } = await begin(t, diff, fill(60_000));
    const sent = takingMs(t, table, 0.01);
    await rig.sweep();
    sent.length = 0;
    const { mock } = t.mock.method(table, "read");
    await rig.sweep();
    const statements = sent.filter((sql) => / AS digest/.test(sql)).length;
    const moved =
      "UPDATE items SET id = 0 WHERE id = 20000; UPDATE items SET status = 'closed' WHERE id = 40000";
    assert.deepEqual(summary(await after(moved)).sort(), ["0 added", "20000 removed", "40000 closed"]);
    assert.equal(mock.callCount(), 3);
    const ranges = 60_000 / Math.max(...mock.calls.map((call) => call.arguments[0].rows));
    assert.ok(statements < ranges / 20, `${statements} statements for ${ranges} ranges`);
  });

  test("a read that only waited for its turn does not make the next one larger", async (t) => {
    const { after, table } = await begin(t, diff, fill(1));
    let steadyMs = performance.now();
    t.mock.method(performance, "now", () => (steadyMs += 200));
    const sent = takingMs(t, table, 1);
    await after(fill(9000, 1));
    assert.equal(
      Math.max(...sent.map((sql) => Number(/ORDER BY q.* LIMIT (\d+)/.exec(sql)?.[1] ?? 0))),
      2000,
    );
  });

  test("a key that changes its type loses and repeats nothing", async (t) => {
    const { after } = await begin(t, byId, fill(9000));
    const retype = {
      sqlite:
        "CREATE TABLE retyped (id TEXT PRIMARY KEY, title, status, team); INSERT INTO retyped SELECT * FROM items; DROP TABLE items; ALTER TABLE retyped RENAME TO items;",
      postgres: "ALTER TABLE items ALTER id TYPE text;",
      mysql: "ALTER TABLE items MODIFY id VARCHAR(20);",
    }[type];
    assert.deepEqual(ids(await after(retype + fill(1, 9000))), [9001]);
  });

  test("new rows arrive during a baseline, which a restart takes up where it was", async (t) => {
    const db = await create(t, schema + fill(12_000));
    const rig = createRig(t, oneEvent(db, byId));
    const { table } = rig.source.events[NAME].detect;
    const read = table.read.bind(table);
    let isStuck = false;
    table.read = async function* (...given) {
      for await (const page of read(...given)) {
        isStuck = page.rows.at(-1).id > 6000;
        if (isStuck) await new Promise(() => {});
        yield page;
      }
    };
    void rig.sweeper.start();
    await until(() => isStuck);
    await db.exec(fill(1, 12_000));
    await until(() => rig.log.head === 1);
    await rig.restart(oneEvent(db, byId));
    await db.exec(fill(1, -1) + fill(1, 12_001));
    assert.deepEqual(ids(await rig.settle()), [12_001, 12_002, 0]);
  });
});
