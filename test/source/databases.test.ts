import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { openHost } from "../../src/source/sql/host.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { isUnreachable } from "../../src/source/unreachable.ts";
import { createRig, numbers, oneEvent } from "../detect/rig.ts";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";

const UUID = "0190a6e2-7b1c-7def-8a01-23456789abcd";

eachDatabase(({ type, create }) => {
  const bytes = (hex) => (type === "postgres" ? `'\\x${hex}'` : `x'${hex}'`);
  const blob = { sqlite: "BLOB", postgres: "bytea", mysql: "VARBINARY(16)" }[type];
  const schema = `
    CREATE TABLE users (id INTEGER PRIMARY KEY, login VARCHAR(20));
    INSERT INTO users VALUES (0, 'root'), (7, 'ann'), (8, '007'), (9, '7-eleven');
    CREATE TABLE seats (user_id INTEGER, team BIGINT, sku VARCHAR(20), token ${blob});
    INSERT INTO seats VALUES (7, 1, 'ab', ${bytes(UUID.replaceAll("-", ""))}), (7, 9007199254740993, '12', NULL),
      (7, 1, 'ab', NULL), (8, 2, 'cd', NULL);`;
  const scopeOf = (column) => `SELECT ${column} AS id FROM seats WHERE user_id = :subject;`;
  async function open(t, config = {}, account = "address") {
    const db = await create(t, schema);
    const source = createSqlSource({
      ...db[account],
      member: "SELECT 1 FROM users WHERE id = :subject -- still here?",
      scopes: { team: scopeOf("team"), sku: scopeOf("sku"), token: scopeOf("token") },
      ...config,
    });
    t.after(() => source.close());
    return { db, source };
  }
  async function members(source, subjects) {
    const answers = await Promise.all(subjects.map(source.isMember));
    return subjects.filter((_, index) => answers[index]);
  }
  async function runTool(t, tool, input = {}, subject = "7") {
    const { source } = await open(t, { tools: { read: { description: "x", scope: "everyone", ...tool } } });
    const rows = [];
    for await (const page of source.tools.read.run(input, { subject })) rows.push(...page);
    return rows;
  }

  test("only the exact text of an integer id is that member", async (t) => {
    const { source } = await open(t);
    const lookalikes = [
      "07",
      "7abc",
      "abc",
      " 7",
      "7 ",
      "+7",
      "7.0",
      "7e0",
      "0.7e1",
      "0x7",
      "-0",
      "",
      "7\0",
      "9".repeat(30),
    ];
    assert.deepEqual(await members(source, ["7", "0", "6", ...lookalikes]), ["7", "0"]);
  });

  test("only the exact text of a text id is that member", async (t) => {
    const { source } = await open(t, { member: "SELECT 1 FROM users WHERE login = :subject" });
    const subjects = ["ann", "007", "7-eleven", "ANN", "ann ", "änn", "7", "07", "😀"];
    assert.deepEqual(await members(source, subjects), ["ann", "007", "7-eleven"]);
  });

  test("a column that ignores case still gives one spelling", async (t) => {
    const { db, source } = await open(t, { member: "SELECT 1 FROM people WHERE login = :subject" });
    const column = { sqlite: "TEXT COLLATE NOCASE", postgres: "citext", mysql: "VARCHAR(20)" }[type];
    if (type === "postgres") await db.exec("CREATE EXTENSION citext");
    await db.exec(`CREATE TABLE people (login ${column}); INSERT INTO people VALUES ('ann'), ('７')`);
    assert.deepEqual(await members(source, ["ann", "ANN", "７", "7"]), ["ann", "７"]);
  });

  test("a UUID is a member, and large ids are not rounded", async (t) => {
    const { db, source } = await open(t, { member: "SELECT 1 FROM people WHERE id = :subject" });
    const [big, most] = ["9007199254740993", "9223372036854775807"];
    await db.exec(`CREATE TABLE people (id BIGINT, uid ${type === "postgres" ? "uuid" : "CHAR(36)"});
      INSERT INTO people VALUES (${big}, '${UUID}'), (${most}, NULL)`);
    const near = ["9007199254740992", "9007199254740994", "9223372036854775808", "9".repeat(25)];
    assert.deepEqual(await members(source, [big, most, ...near]), [big, most]);
    assert.equal((await source.lookUp("SELECT id FROM people WHERE uid = :claim", UUID))[0].id, big);
  });

  test("a claim finds only the row that holds exactly it", async (t) => {
    const { source } = await open(t);
    const find = (claim) => source.lookUp("SELECT id AS subject FROM users WHERE login = :claim", claim);
    assert.deepEqual(await Promise.all(["ann", "ANN", "änn"].map(find)), [[{ subject: 7 }], [], []]);
  });

  test("a scope without an id column gives no answer", async (t) => {
    const { source } = await open(t, { scopes: { team: "SELECT team FROM seats WHERE user_id = :subject" } });
    await assert.rejects(source.holds("7", "team", ["1"]), /no column named id/);
  });

  test("queries share views and parameters, also beside a WITH of their own", async (t) => {
    const { source } = await open(t, {
      parameters: {
        strict: { type: "boolean", value: true },
        least: { type: "number", value: 2 },
        banned: { type: "string", value: "x' OR '1' = '1" },
      },
      views: {
        people: "SELECT id FROM users WHERE login <> :banned -- a comment",
        unused: "SELECT * FROM gone",
        my_seats: "SELECT team FROM seats JOIN people ON people.id = user_id WHERE user_id = :subject",
      },
      member: "SELECT 1 AS unused FROM people WHERE id = :subject AND :strict",
      scopes: {
        team: "SELECT team AS id FROM my_seats",
        large:
          "with recursive l AS (SELECT team FROM my_seats WHERE team >= :least) SELECT team AS id FROM l",
      },
    });
    assert.deepEqual(await members(source, ["7", "07", "6"]), ["7"]);
    assert.deepEqual(await source.holds("7", "team", ["1", "2"]), ["1"]);
    assert.deepEqual(await source.holds("7", "large", ["1", "9007199254740993"]), ["9007199254740993"]);
  });

  test("editing an event's view or parameter loses nothing and floods nobody", async (t) => {
    const db = await create(t, schema);
    const watching = (view, value) =>
      oneEvent(
        db,
        { mode: "diff", query: "SELECT id FROM shown", key: "id", changes: { new: "added" } },
        {},
        { views: { shown: view }, parameters: { least: { type: "number", value } } },
      );
    const view = "SELECT id FROM users WHERE id >= :least";
    const rig = createRig(t, watching(view, 9));
    await rig.sweep();
    for (const [id, ...edit] of [
      [10, view, 8],
      [11, `${view} OR id = 0`, 8],
    ]) {
      await db.exec(`INSERT INTO users VALUES (${id}, 'new')`);
      await rig.restart(watching(...edit));
      assert.deepEqual(await rig.sweep(), [{ id, change: "new" }]);
    }
  });

  test("a member query that admits everybody admits everybody", async (t) => {
    const { source } = await open(t, { member: "SELECT 1" });
    assert.deepEqual(await members(source, ["ann", "07"]), ["ann", "07"]);
  });

  test("a member query that is broken gives no answer", async (t) => {
    const { source } = await open(t, { member: "SELECT 1 FROM gone WHERE id = :subject" });
    await assert.rejects(source.isMember("7"), /gone/);
  });

  test("holds compares exact text, and an impossible id hides no other", async (t) => {
    const { source } = await open(t);
    const big = "9007199254740993";
    assert.deepEqual(
      await source.holds("7", "team", ["1", "2", "01", "1x", "1.0", big, "9007199254740992"]),
      ["1", big],
    );
    assert.deepEqual(await source.holds("7", "sku", ["AB", "ab ", "ab", "cd", "12", "012", "a\0", "😀"]), [
      "ab",
      "12",
    ]);
    assert.deepEqual(await source.holds("7", "token", [UUID, UUID.toUpperCase(), "zz"]), [UUID]);
    assert.deepEqual(await source.holds("nobody", "team", ["1"]), []);
    assert.deepEqual(
      await source.holds(
        "7",
        "team",
        Array.from({ length: 3000 }, (_, n) => String(3000 - n)),
      ),
      ["1"],
    );
    assert.equal(await source.countHeld("7", "team"), 2);
  });

  test("offeredIf binds a workspace key's subject as NULL", async (t) => {
    const offeredIf = "SELECT 1 FROM users WHERE (:subject IS NULL OR id = :subject) AND login = 'ann'";
    const { source } = await open(t, {
      tools: { read: { description: "x", scope: "everyone", query: "SELECT 1", offeredIf } },
    });
    assert.deepEqual(await Promise.all(["7", "8", null].map(source.tools.read.offeredIf)), [
      true,
      false,
      true,
    ]);
  });

  test("a tool keeps its order across pages, its own LIMIT, and its spelling", async (t) => {
    const query = `SELECT n AS itemId FROM ${numbers(type, 2500)} ORDER BY n DESC`;
    const expected = Array.from({ length: 2500 }, (_, index) => ({ itemId: 2500 - index }));
    assert.deepEqual(await runTool(t, { query: `${query}; -- newest first` }), expected);
    const limited = { input: { most: "integer" }, query: `${query} LIMIT :most` };
    assert.deepEqual(await runTool(t, limited, { most: 1200 }), expected.slice(0, 1200));
  });

  test("a tool binds its input, and NULL for what is left out", async (t) => {
    const tool = {
      input: { login: { type: "string", optional: true }, above: "integer" },
      query:
        "SELECT id, ':above' AS note FROM users WHERE (:login IS NULL OR login = :login) AND id > :above ORDER BY id",
    };
    assert.deepEqual(await runTool(t, tool, { above: 8 }), [{ id: 9, note: ":above" }]);
    assert.equal((await runTool(t, tool, { login: "ann", above: 0 })).length, 1);
    assert.deepEqual(await runTool(t, tool, { login: "x\\' OR 1=1 -- ", above: 0 }), []);
  });

  test("a tool that does not return its scope column fails", async (t) => {
    await assert.rejects(
      runTool(t, { scope: { team: "teamId" }, query: "SELECT id FROM users" }),
      /no column named teamId/,
    );
  });

  test("a query's columns can be listed without a row", async (t) => {
    const host = openHost((await create(t, schema)).address);
    t.after(() => host.close());
    assert.deepEqual(await host.columns("SELECT * FROM users WHERE id = :id;", { id: null }), [
      "id",
      "login",
    ]);
  });

  test("nothing can write, even through an account that may", async (t) => {
    const { source } = await open(t, {}, "ownerAddress");
    await assert.rejects(source.query("DELETE FROM users", {}), /read/i);
    await assert.rejects(source.query("SELECT 1; DELETE FROM users", {}), /more than one statement/);
    assert.deepEqual(await source.query("SELECT login FROM users WHERE id = :id", { id: "7" }), [
      { login: "ann" },
    ]);
  });

  test("UUID, BLOB, decimal, boolean, time and zero-date columns arrive readable and exact", async (t) => {
    const types = {
      sqlite: { uuid: "BLOB", price: "TEXT", flag: "INTEGER", zoned: "TEXT", plain: "TEXT" },
      postgres: {
        uuid: "uuid",
        price: "numeric(30,2)",
        flag: "boolean",
        zoned: "timestamptz",
        plain: "timestamp",
      },
      mysql: {
        uuid: "BINARY(16)",
        price: "DECIMAL(30,2)",
        flag: "BIT(1)",
        zoned: "TIMESTAMP",
        plain: "DATETIME",
      },
    }[type];
    const db = await create(
      t,
      `CREATE TABLE items (uid ${types.uuid}, data ${blob}, price ${types.price}, flag ${types.flag},
         zoned ${types.zoned}, never ${types.plain}, unix BIGINT)`,
    );
    const query = "SELECT uid AS itemId, data, price, flag, zoned, never, unix FROM items";
    const payload = {
      itemId: "string",
      data: "string",
      price: "string",
      flag: "boolean",
      zoned: "datetime",
      never: "datetime",
      unix: "datetime",
    };
    const rig = createRig(
      t,
      oneEvent(db, { mode: "diff", query, key: "itemId", changes: { new: "added" } }, { payload }),
    );
    await rig.sweep();
    await db.exec(`INSERT INTO items VALUES (${type === "postgres" ? `'${UUID}'` : bytes(UUID.replaceAll("-", ""))},
      ${bytes("00ff")}, '12345678901234567890.10', true, '2024-05-01 13:00:00${type === "mysql" ? "" : "+03"}',
      ${type === "postgres" ? "NULL" : "'0000-00-00 00:00:00'"}, 1714557600)`);
    const at = "2024-05-01T10:00:00.000Z";
    assert.deepEqual(await rig.sweep(), [
      {
        itemId: UUID,
        data: "00ff",
        price: "12345678901234567890.10",
        flag: true,
        zoned: at,
        unix: at,
        change: "new",
      },
    ]);
    const located = await rig.source.events["item.changed"].detect.locate([
      ["nonsense"],
      [UUID],
      [UUID, "x"],
    ]);
    assert.deepEqual(
      located.map((row) => row?.itemId),
      [undefined, UUID, undefined],
    );
  });

  test("long tool queries hold up no access check, and no close", async (t) => {
    const query = {
      sqlite: `SELECT max(n) FROM ${numbers(type, 3_000_000)}`,
      postgres: "SELECT pg_sleep(20)",
      mysql: "SELECT SLEEP(20)",
    }[type];
    const { source } = await open(t);
    let finished = 0;
    const slow = Array.from({ length: 6 }, () => source.query(query, {}).finally(() => finished++));
    const outcomes = Promise.allSettled(slow);
    for (let poll = 0; poll < 20; poll++) assert.deepEqual(await source.holds("7", "team", ["1"]), ["1"]);
    assert.equal(finished, 0);
    await source.close();
    assert.ok((await outcomes).every(({ status }) => status === "rejected"));
  });

  if (type === "sqlite") return;

  if (type === "postgres") {
    test("a parameter of the wrong type is a failure, not a no", async (t) => {
      const { source } = await open(t, {
        parameters: { least: { type: "string", value: "one" } },
        member: "SELECT 1 FROM users WHERE id = :subject AND id >= :least",
      });
      await assert.rejects(source.isMember("7"), /one/);
    });
  }

  test("a connection that goes silent is given up", async (t) => {
    const url = new URL((await create(t, schema)).address.url);
    const serverPort = Number(url.port);
    const sockets = [];
    const relay = createServer((near) => {
      const far = connect(serverPort, "127.0.0.1");
      sockets.push(near, far);
      pipeline(near, far, near, () => {});
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    url.port = relay.address().port;
    const host = openHost({ type, url: url.href });
    t.after(() => Promise.all([host.close(), sockets.map((socket) => socket.destroy()), relay.close()]));
    await host.query("SELECT 1");
    for (const socket of sockets) socket.unpipe();

    t.mock.timers.enable({ apis: ["setTimeout"] });
    let failure;
    host.query("SELECT 2").catch((error) => (failure = error));
    for (let minute = 0; minute < 10 && !failure; minute++) {
      await nextTurn();
      t.mock.timers.tick(60_000);
    }
    t.mock.timers.reset();
    assert.ok(isUnreachable(failure));
    assert.equal(await host.query("SELECT nothing").catch(isUnreachable), false);
    assert.deepEqual(await host.query("SELECT 3 AS n"), [{ n: 3 }]);
  });

  test("it connects again after the server drops its connections", async (t) => {
    const { db, source } = await open(t);
    assert.equal(await source.isMember("7"), true);
    if (type === "postgres")
      await db.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'reader'");
    else {
      const ours = "SELECT id FROM information_schema.processlist WHERE user = 'reader' AND db = DATABASE()";
      for (const row of await db.exec(ours)) await db.exec(`KILL ${Object.values(row)}`);
    }
    assert.equal(await until(() => source.isMember("7").catch(() => false)), true);
  });

  test("an error never carries the password", async (t) => {
    const { db } = await open(t);
    const { password } = new URL(db.address.url);
    const isClean = (error) => !JSON.stringify([error, error.stack, error.cause]).includes(password);
    const sourceAt = (url) => createSqlSource({ type, url, member: "SELECT 1" });
    assert.throws(() => sourceAt(db.address.url.replace(/:\d+\//, ":port/")), isClean);
    const source = sourceAt(db.address.url.replace(/app\d+$/, password));
    t.after(() => source.close());
    await assert.rejects(source.isMember("7"), isClean);
  });
});
