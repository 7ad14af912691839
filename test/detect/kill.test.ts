import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { keyIn } from "../cli/store.ts";
import { mcpClient } from "../support/client.ts";
import { sqlite } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { keptIn } from "../support/kept.ts";
import { startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { numbers } from "./rig.ts";

const ROWS = 2500;

// While `stall` has a row, reading a row beyond the first page never ends. So the kill cannot come too late.
const query = `SELECT id, at, CASE WHEN id > 1000 AND EXISTS (SELECT 1 FROM stall)
  THEN (WITH RECURSIVE r(n) AS (SELECT id UNION ALL SELECT n + 1 FROM r) SELECT max(n) FROM r) END AS stalled
  FROM items`;

test("2,500 rows with one timestamp arrive once each, when the process is killed after the first page", async (t) => {
  const db = await sqlite.create(
    t,
    `CREATE TABLE items (id INTEGER PRIMARY KEY, at TEXT); CREATE INDEX byTime ON items (at, id);
     CREATE TABLE stall (n INTEGER)`,
  );
  const folder = tempFolder();
  const event = {
    description: "x",
    tool: "get_item",
    scope: "everyone",
    payload: { id: "integer" },
    detect: { mode: "append", query, key: "id", cursor: "at" },
  };
  const tool = { description: "x", input: {}, query: "SELECT id FROM items", scope: "everyone" };
  writeConfig(folder, {
    source: { ...db.address, tools: { get_item: tool }, events: { "item.added": event } },
  });
  const killed = await startServer(t, folder);
  const key = keyIn(folder, { role: "workspace" });
  const poll = ({ endpoint }, cursor) =>
    mcpClient(endpoint, key).poll("item.added", cursor, { maxEvents: ROWS });
  const { cursor } = await poll(killed, null);
  const recorded = () => keptIn(join(folder, "data"), /\{"id":\d/).length;

  await db.exec(`BEGIN; INSERT INTO stall VALUES (1);
    INSERT INTO items SELECT n, '2024-05-01 10:00:00' FROM ${numbers("sqlite", ROWS)}; COMMIT`);
  await until(recorded, "the first page is recorded");
  await killed.stop("SIGKILL");
  assert.ok(recorded() < ROWS);

  await db.exec("DELETE FROM stall");
  const server = await startServer(t, folder);
  const arrived = [];
  for (let page = { cursor, hasMore: true }; page.hasMore; ) {
    page = await poll(server, page.cursor);
    arrived.push(...page.events.map(({ data }) => data.id));
  }
  assert.deepEqual(
    arrived,
    Array.from({ length: ROWS }, (_, index) => index + 1),
  );
});
