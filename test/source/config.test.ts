import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { toIsoTime } from "../../src/source/sql/time.ts";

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
        ["timeZone", "member", "scopes.team", "tools.get.scope", "tools.get.query"].concat(
          ["payload.n.enum", "addressee.scope", "tool", "detect.query", "detect.changes"].map(
            (key) => `events.a.${key}`,
          ),
        ),
      );
      return message.includes(":di is not a known parameter; this query can use :subject, :id");
    },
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
