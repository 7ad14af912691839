import assert from "node:assert/strict";
import { test } from "node:test";
import { converter } from "../../src/source/declared/fields.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { createRig, oneEvent } from "../detect/rig.ts";
import { eachDatabase } from "../support/databases.ts";
import { until } from "../support/wait.ts";

const UUID = "0190a6e2-7b1c-7def-8a01-23456789abcd";

function open(t, db, config = {}) {
  const source = createSqlSource({ ...db.address, member: "SELECT 1", ...config });
  t.after(() => source.close());
  return source;
}

/** A function that calls the tool. */
function toolOf(t, db, tool, config = {}) {
  const { read } = open(t, db, {
    tools: { read: { description: "x", scope: "everyone", ...tool } },
    ...config,
  }).tools;
  return async (input = {}) => {
    const rows = [];
    for await (const page of read.run(read.input.parse(input), { subject: null })) rows.push(...page);
    return rows;
  };
}

for (const [stored, expected] of [
  ["2026-03-04 12:00:00.5 +0200 EET m=+7.25", "2026-03-04T10:00:00.500Z"],
  ["2026-03-04 12:00:00 +0400 +04", "2026-03-04T08:00:00.000Z"],
  [2461104, "2026-03-04T12:00:00.000Z"],
  [2461104.25, "2026-03-04T18:00:00.000Z"],
  [20260304, "2026-03-04T05:00:00.000Z"],
  ["20260304120000", "2026-03-04T17:00:00.000Z"],
  ["1772625600000000000", "2026-03-04T12:00:00.000Z"],
  [-86400000, "1967-04-07T00:00:00.000Z"],
  [253402300799, "9999-12-31T23:59:59.000Z"],
  [253402300799999, "9999-12-31T23:59:59.999Z"],
  [99991231, "9999-12-31T05:00:00.000Z"],
  [18991230, "1899-12-30T05:00:00.000Z"],
  [202608000000, "1976-06-03T00:00:00.000Z"],
  [1772625600000000, "2026-03-04T12:00:00.000Z"],
  // .NET's ticks name no zone. FILETIME and Chromium's microseconds are in UTC.
  ["639082224001230000", "2026-03-04T17:00:00.123Z"],
  ["134170992000000000", "2026-03-04T12:00:00.000Z"],
  ["13417099200000000", "2026-03-04T12:00:00.000Z"],
  ["3155378975999999999", null],
  ...[0, "", -62135596800, "infinity", "-infinity", "2026-00-00", "0044-03-15 BC", "9999-12-31 23:59:59"].map(
    (special) => [special, null],
  ),
  // Left as they are, for the payload's schema to refuse by the field's name.
  [2026, 2026],
  [46085.5, 46085.5],
  // Apple's nanoseconds, .NET's ToBinary, Erlang's seconds, a day of the year, and digits without seconds.
  ...["794318400000000000", "5250768242427387904", 63939844800, 2026063, 202603041200].map((n) => [n, n]),
]) {
  test(`a datetime field that holds ${JSON.stringify(stored)}`, () =>
    assert.equal(converter({ at: "datetime" }, "America/New_York")({ at: stored }).at, expected));
}

eachDatabase(({ type, create }) => {
  // Each column holds 11:00 and 12:00 UTC on 1 March, when Helsinki is two hours ahead.
  const local = ["'2026-03-01 13:00:00'", "'2026-03-01 14:00:00'"];
  const TIME_COLUMNS = [
    ["INTEGER", 1772362800, 1772366400],
    ["BIGINT", 1772362800000, 1772366400000],
    ["BIGINT", "639079668000000000", "639079704000000000"],
    ["BIGINT", "134168364000000000", "134168400000000000"],
    ["VARCHAR(40)", "'2026-03-01T11:00:00.000Z'", "'2026-03-01T12:00:00.000Z'"],
    ...{
      sqlite: [
        ["DATETIME", ...local],
        ["TEXT", "'2026-03-01T11:00:00Z'", "'2026-03-01T12:00:00Z'"],
        ["TEXT", "'2026-03-01 13:00:00.000000'", "'2026-03-01 14:00:00.000000'"],
        ["TEXT", "'2026-03-01 15:00:00 +0400 +04'", "'2026-03-01 16:00:00 +0400 +04'"],
        ["TEXT", "'2026-03-01 11:00:00+00:00'", "'2026-03-01 12:00:00+00:00'"],
        ["REAL", "julianday('2026-03-01 11:00')", "julianday('2026-03-01 12:00')"],
      ],
      postgres: [
        ["timestamp", ...local],
        ["timestamptz", "'2026-03-01 11:00Z'", "'2026-03-01 12:00Z'"],
      ],
      mysql: [["DATETIME", ...local]],
    }[type],
  ];
  for (const [column, first, second] of TIME_COLUMNS) {
    test(`a datetime argument is the same moment beside ${column} ${first}`, async (t) => {
      const db = await create(
        t,
        `CREATE TABLE notes (id INTEGER, at ${column}); INSERT INTO notes VALUES (1, ${first}), (2, ${second})`,
      );
      for (const [where, since, expected] of [
        ["at >= :since", "2026-03-01T11:30:00Z", [2]],
        [":since IS NULL OR at > :since", "2026-03-01T06:00:00-05:00", [2]],
        ["n.at = :since", "2026-03-01T21:00:00.000+09:00", [2]],
        [":since > at", "2026-03-01T11:59:58.5Z", [1]],
        ["at BETWEEN :since AND :since", "2026-03-01T11:00:00Z", [1]],
        ["coalesce(at, at) < :since", "2100-01-01T00:00:00Z", [1, 2]],
      ]) {
        const query = `SELECT id FROM notes n WHERE ${where} ORDER BY id`;
        const call = toolOf(t, db, { input: { since: "datetime" }, query }, { timeZone: "Europe/Helsinki" });
        assert.deepEqual(
          (await call({ since })).map(({ id }) => id),
          expected,
          where,
        );
      }
    });
  }

  test("a datetime argument is refused beside numbers that count time in an unknown way", async (t) => {
    const db = await create(
      t,
      "CREATE TABLE notes (at BIGINT); INSERT INTO notes VALUES (0), (794318400000000000)",
    );
    const call = toolOf(t, db, {
      input: { since: "datetime" },
      query: "SELECT at FROM notes WHERE at > :since",
    });
    await assert.rejects(
      call({ since: "2026-03-01T11:30:00Z" }),
      /at counts time .* convert it in the query/,
    );
  });

  test("a datetime argument also serves inside a function, and beside a column of the query's own", async (t) => {
    const db = await create(
      t,
      `CREATE TABLE notes (made ${type === "mysql" ? "DATETIME" : "TIMESTAMP"}); INSERT INTO notes VALUES ('2026-03-01 12:00:00')`,
    );
    const converted = { sqlite: "datetime(:at)", postgres: ":at::timestamp", mysql: "TIMESTAMP(:at)" }[type];
    for (const query of [
      `SELECT 1 AS n FROM notes WHERE made = ${converted}`,
      `SELECT 1 AS n FROM notes WHERE made = ${converted} AND CASE WHEN 1 = 1 THEN made END <= :at`,
      "WITH own AS (SELECT made AS at FROM notes) SELECT 1 AS n FROM own WHERE at = :at",
    ]) {
      const call = toolOf(t, db, { input: { at: "datetime" }, query });
      assert.deepEqual(await call({ at: "2026-03-01T14:00:00+02:00" }), [{ n: 1 }], query);
    }
  });

  test("a binary id that was shown as a UUID finds its row, and text in a binary column still does", async (t) => {
    const hex = UUID.replaceAll("-", "");
    const [binary, id, name] =
      type === "postgres"
        ? ["bytea", `'\\x${hex}'`, "'cafe'"]
        : [type === "mysql" ? "VARBINARY(16)" : "BLOB", `x'${hex}'`, "'cafe'"];
    const db = await create(
      t,
      `CREATE TABLE owners (n INTEGER, id VARCHAR(36)); INSERT INTO owners VALUES (1, '${UUID}');
      CREATE TABLE items (n INTEGER, id ${binary}, name ${binary}); INSERT INTO items VALUES (1, ${id}, ${name})`,
    );
    const call = toolOf(t, db, {
      input: { id: "string", name: "string" },
      query: "SELECT i.id FROM items AS i, owners WHERE i.id = :id AND owners.id IN (:id) AND name = :name",
    });
    assert.deepEqual(await call({ id: UUID, name: "cafe" }), [{ id: UUID }]);
  });

  test("a tool that returns two columns of one name fails, and names it", async (t) => {
    const db = await create(t, "CREATE TABLE a (id INTEGER); INSERT INTO a VALUES (1)");
    for (const limit of ["", "LIMIT 5"])
      await assert.rejects(
        toolOf(t, db, { query: `SELECT * FROM a, a AS b ${limit}` })(),
        /columns? named? '?id/,
      );
  });

  test("a tool gives a column the type that its event declares, unless that loses something", async (t) => {
    const payload = { id: "string", done: "boolean", at: "datetime", price: "number", team: "integer" };
    const call = toolOf(
      t,
      await create(t, "CREATE TABLE a (id INTEGER)"),
      {
        scope: { team: "team" },
        query:
          "SELECT 4 AS id, 1 AS done, 1772366400 AS at, '12345678901234567.89' AS price, '07' AS team, 5 AS other",
      },
      {
        scopes: { team: "SELECT id FROM a" },
        events: { made: { description: "x", scope: "everyone", tool: "read", payload } },
      },
    );
    assert.deepEqual(await call(), [
      {
        id: "4",
        done: true,
        at: "2026-03-01T12:00:00.000Z",
        price: "12345678901234567.89",
        team: "07",
        other: 5,
      },
    ]);
  });

  test("a char(8) column is its text without the padding", async (t) => {
    const db = await create(t, "CREATE TABLE teams (code CHAR(8)); INSERT INTO teams VALUES ('ab')");
    const source = open(t, db, { scopes: { team: "SELECT code AS id FROM teams" } });
    assert.deepEqual(await source.query("SELECT code FROM teams", {}), [{ code: "ab" }]);
    const held = await source.holds("7", "team", ["ab", "ab ", "ab      "]);
    assert.deepEqual(held, type === "postgres" ? ["ab", "ab      "] : ["ab"]);
  });

  if (type === "sqlite") {
    test("a view with strings in double quotes reads as it does in its app", async (t) => {
      const db = await create(
        t,
        `CREATE TABLE tickets (id, state); INSERT INTO tickets VALUES (1, 'open'), (2, 'it''s');
        CREATE TABLE flags (open); INSERT INTO flags VALUES (7);
        CREATE VIEW every AS SELECT "id", "open" FROM waiting WHERE "x" = 'x';
        CREATE VIEW waiting AS SELECT id, (SELECT "open" FROM flags) AS open2, 8 AS "n" FROM tickets WHERE "state" IN ("open", "it's");
        CREATE VIEW broken AS SELECT * FROM gone`,
      );
      const source = open(t, db);
      assert.deepEqual(await source.query("SELECT * FROM waiting WHERE id = 2", {}), [
        { id: 2, open2: 7, n: 8 },
      ]);
      assert.deepEqual(
        await source.query("SELECT * FROM every", {}).then((rows) => rows.map(Object.values)),
        [
          [1, "open"],
          [2, "open"],
        ],
      );
      await assert.rejects(source.query('SELECT "misspelt" FROM tickets', {}), /no such column/);
    });
    return;
  }

  test("large integers inside JSON are exact", async (t) => {
    const db = await create(
      t,
      `CREATE TABLE docs (body ${type === "postgres" ? "jsonb" : "JSON"});
      INSERT INTO docs VALUES ('{"id": 9007199254740993, "n": [9007199254740991, 0.30000000000000004], "s": "x 9007199254740993"}'), (NULL)`,
    );
    assert.deepEqual(await open(t, db).query("SELECT body FROM docs", {}), [
      {
        body: { id: "9007199254740993", n: [9007199254740991, 0.30000000000000004], s: "x 9007199254740993" },
      },
      { body: null },
    ]);
  });

  if (type === "mysql") return;

  test("arrays of any type, and hstore, are JSON", async (t) => {
    const db = await create(t, "CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE EXTENSION hstore");
    const [row] = await open(t, db).query(
      `SELECT ARRAY['x, y', 'z', NULL, 'NULL'] AS texts, ARRAY[[1, 9007199254740993]] AS numbers, '{}'::int[] AS none,
        ARRAY['so so'::mood] AS moods, ARRAY['{"a": true}'::jsonb] AS docs, hstore(ARRAY['a"b', '1', 'c', NULL]) AS pairs`,
      {},
    );
    assert.deepEqual(row, {
      texts: ["x, y", "z", null, "NULL"],
      numbers: [[1, "9007199254740993"]],
      none: [],
      moods: ["so so"],
      docs: [{ a: true }],
      pairs: { 'a"b': "1", c: null },
    });
  });

  const watching = (db) =>
    oneEvent(db, {
      mode: "diff",
      query: "SELECT id FROM items",
      key: "id",
      changes: { new: "added", gone: "removed" },
    });
  const ITEMS = "CREATE TABLE items (id INTEGER, n INTEGER); INSERT INTO items VALUES (1, 1)";

  test("row-level security is an error with a remedy, and never an empty table", async (t) => {
    const db = await create(t, `${ITEMS}; ALTER TABLE items ENABLE ROW LEVEL SECURITY`);
    await assert.rejects(
      open(t, db).query("SELECT id FROM items", {}),
      /row-level security.*items.*BYPASSRLS/,
    );
    await db.exec("CREATE POLICY everything ON items TO reader USING (true)");
    const url = `${db.address.url}?options=-c%20app.a%3D1%20-c%20row_security%3Don%20-c%20app.b%3D2`;
    const query = "SELECT id, current_setting('app.a') || current_setting('app.b') AS others FROM items";
    assert.deepEqual(await open(t, db, { url }).query(query, {}), [{ id: 1, others: "12" }]);
  });

  test("a table that is being rewritten is not empty, where the default is repeatable read", async (t) => {
    const db = await create(t, ITEMS);
    await db.exec(
      `ALTER DATABASE ${db.address.url.split("/").at(-1)} SET default_transaction_isolation = 'repeatable read'`,
    );
    const rig = createRig(t, watching(db));
    await rig.sweep();
    const migration = await db.session();
    await migration.exec("BEGIN; ALTER TABLE items ALTER n TYPE bigint");
    const sweep = rig.sweep();
    await until(async () => (await db.exec("SELECT 1 FROM pg_locks WHERE NOT granted")).length > 0);
    await migration.exec("COMMIT");
    assert.deepEqual(await sweep, []);
  });
});
