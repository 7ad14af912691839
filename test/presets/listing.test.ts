import assert from "node:assert/strict";
import { test } from "node:test";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";
import { loadConfig } from "../../src/config/load.ts";
import { configFile } from "../support/config-file.ts";
import { createDeskDatabase, openSqlDesk } from "../support/sql-desk.ts";

const bytesOf = (json) => Buffer.byteLength(JSON.stringify(json));

test("Gitea's lists are short, since a model reads them in every conversation", async (t) => {
  const db = createDeskDatabase();
  const address = { type: "sqlite", path: db.name, api: { url: "http://127.0.0.1:9" } };
  const { source } = loadConfig(configFile({ preset: "gitea", source: address }));
  // Listing reads no row, so it needs no Gitea.
  for (const event of Object.values(source.events))
    Object.assign(event.detect, { query: "SELECT 1 WHERE 0" });
  const config = { ...source, member: "SELECT 1 FROM users WHERE id = :subject" };
  const silent = { debug() {}, info() {}, warn() {}, error() {} };
  const desk = await openSqlDesk(t, { db, config, logger: silent });
  const client = desk.as("1");
  const [list, { tools }] = [await client.call("events/list"), await client.call("tools/list")];
  const waitTool = tools.find(({ name }) => name === "wait_for_events");
  t.diagnostic(`events/list: ${bytesOf(list)} bytes; wait_for_events: ${bytesOf(waitTool)} bytes`);
  assert.equal(list.events.length, 9);
  assert.ok(bytesOf(list) <= 1200 * list.events.length, `events/list has ${bytesOf(list)} bytes`);
  assert.ok(bytesOf(waitTool) <= 2000, `wait_for_events has ${bytesOf(waitTool)} bytes`);
  assert.doesNotMatch(JSON.stringify([list, tools]), /9007199254740991/);

  const validate = new AjvJsonSchemaValidator().getValidator(list.events[1].inputSchema);
  const args = { repository: ["a/b"], number: 7, change: "closed", text: "fire", except: { owner: "bot" } };
  assert.deepEqual([validate(args).valid, validate({ change: ["eaten"] }).valid], [true, false]);
});
