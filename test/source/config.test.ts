import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { toIsoTime } from "../../src/source/declared/time.ts";
import { createSqlSource } from "../../src/source/sql/source.ts";

const address = { type: "sqlite", path: "/nowhere/app.db" };
const event = { description: "x", tool: "read", scope: "everyone", payload: {} };

test("every mistake that needs no host is named by its key", () => {
  const detect = { mode: "diff", query: "SELECT :subject", key: "id", changes: {} };
  const config = {
    ...address,
    timeZone: "Mars/Olympus",
    scopes: { team: "SELECT id FROM teams WHERE owner = ?" },
    tools: { get: { description: "x", scope: { tema: "id" }, input: { id: "string" }, query: "SELECT :di" } },
    events: {
      a: {
        ...event,
        detect,
        payload: { n: { type: "integer", enum: ["1"] } },
        addressee: { field: "to", scope: "seat" },
      },
    },
  };
  assert.throws(
    () => createSqlSource(config),
    ({ name, message }) => {
      assert.equal(name, "UsageError");
      assert.deepEqual(
        message.split("\n").map((line) => line.split(": ")[0].replace("source.", "")),
        [
          "timeZone",
          "member",
          "tools.get.scope",
          "events.a.payload.n.enum",
          "events.a.addressee.scope",
          "events.a.tool",
          "scopes.team",
          "tools.get.query",
          "events.a.detect.query",
          "events.a.detect.changes",
        ],
      );
      return message.includes(":di is not a known parameter; this query can use :subject, :id");
    },
  );
});

test("the library words a mistake as the config reader does", () => {
  assert.throws(() => createSqlSource({ ...address, membre: "SELECT 1" }), {
    name: "UsageError",
    message: 'source.membre: unknown key. Did you mean "member"?',
  });
});

test("a view or a parameter that a query cannot use is named", () => {
  const parameters = { open: { type: "probe", url: "http://127.0.0.1/" } };
  const sweeping = (query) => ({
    events: { a: { ...event, detect: { mode: "append", query, key: "id", cursor: "id" } } },
  });
  for (const [config, message] of [
    [
      { views: { mine: "SELECT (" }, member: "SELECT 1 FROM mine" },
      /^source.views.mine: the SQL has a \([^\n]*$/,
    ],
    [
      { views: { mine: "SELECT :subject" }, ...sweeping("SELECT * FROM mine") },
      /query: :subject is not a known/,
    ],
    [{ views: { "a b": "SELECT 1" } }, /views.a b: is not allowed as a name/],
    [{ parameters, ...sweeping("SELECT :open") }, /query: :open is a probe/],
    [{ parameters: { subject: parameters.open } }, /parameters.subject: Wakeline fills in/],
    [{ parameters: { open: { type: "probe", url: "http://a:b@127.0.0.1/" } } }, /no user name or password/],
    [
      {
        parameters,
        tools: { t: { description: "x", scope: "everyone", input: { open: "boolean" }, query: "SELECT 1" } },
      },
      /input.open: :open is in source.parameters/,
    ],
  ])
    assert.throws(() => createSqlSource({ ...address, ...config }, { hostTools: true }), { message });
});

test("a tool takes an id as text or as an integer, and lists the type that was declared", () => {
  const input = { a: { type: "string", description: "An id" }, b: { type: "integer", optional: true } };
  const tools = { read: { description: "x", scope: "everyone", input, query: "SELECT 1" } };
  const schema = createSqlSource({ ...address, tools }).tools.read.input;
  assert.deepEqual(schema.parse({ a: 4, b: "-5" }), { a: "4", b: -5 });
  const wrong = [
    {},
    { a: 4.5 },
    { a: 2 ** 53 },
    ...["", "05", "5x", "9007199254740993"].map((b) => ({ a: "4", b })),
  ];
  assert.deepEqual(
    wrong.filter((given) => schema.safeParse(given).success),
    [],
  );
  const { properties, required } = z.toJSONSchema(schema, { io: "input" });
  assert.deepEqual(
    [properties.a, properties.b.type, required],
    [{ type: "string", description: "An id" }, "integer", ["a"]],
  );
});

test("nothing is opened until it is needed, and payload fields are optional and strictly typed", async () => {
  const payload = { id: "string", on: "boolean", at: "datetime", kind: { type: "string", enum: ["a"] } };
  const source = createSqlSource(
    { ...address, member: "SELECT 1", events: { a: { ...event, payload } } },
    { hostTools: true },
  );
  const fits = (data) => source.events.a.payload.safeParse(data).success;
  assert.ok(fits({}) && fits({ id: "7", on: true, at: "2024-05-01T10:00:00Z", kind: "a" }));
  assert.deepEqual([{ id: 7 }, { on: 1 }, { at: "today" }, { kind: "b" }].filter(fits), []);
  await assert.rejects(source.isMember("7"), /app\.db does not exist/);
  await source.close();
});

for (const [stored, zone, expected] of [
  ["2024-05-01", undefined, "2024-05-01T00:00:00.000Z"],
  ["2024-05-01 13:00:00.5", "Europe/Helsinki", "2024-05-01T10:00:00.500Z"],
  ["2024-01-01 13:00:00", "America/St_Johns", "2024-01-01T16:30:00.000Z"],
  ["2024-10-27 03:30:00", "Europe/Helsinki", "2024-10-27T00:30:00.000Z"],
  ["2024-10-27 04:30:00", "Europe/Helsinki", "2024-10-27T02:30:00.000Z"],
  ["2024-05-01 13:00:00.123456789 +0300 EEST", "UTC", "2024-05-01T10:00:00.123456789Z"],
  [1714557600, "Asia/Tokyo", "2024-05-01T10:00:00.000Z"],
  [1714557600123, undefined, "2024-05-01T10:00:00.123Z"],
  ["2024-02-30 00:00:00", undefined, undefined],
  ["yesterday", undefined, undefined],
]) {
  test(`the time ${stored} in ${zone ?? "no zone"}`, () => assert.equal(toIsoTime(stored, zone), expected));
}
