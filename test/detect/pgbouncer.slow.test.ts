import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { eachDatabase, READER_PASSWORD } from "../support/databases.ts";
import { tempFolder } from "../support/folder.ts";
import { findProgram, freePort, skipWithout } from "../support/programs.ts";
import { until } from "../support/wait.ts";
import { createRig, numbers, oneEvent } from "./rig.ts";

const program = findProgram("pgbouncer", ["/usr/sbin"]);
const skip = skipWithout({ pgbouncer: program });

/** The URL of a database through a pgbouncer of its own, which has one server connection for all. */
async function throughPgbouncer(t, db): Promise<string> {
  const url = new URL(db.address.url);
  const port = await freePort();
  const config = join(tempFolder(), "pgbouncer.ini");
  const lines = [
    "[databases]",
    `* = host=127.0.0.1 port=${url.port} user=reader password=${READER_PASSWORD}`,
    "[pgbouncer]",
    ...["listen_addr = 127.0.0.1", `listen_port = ${port}`, "unix_socket_dir =", "auth_type = any"],
    ...["pool_mode = transaction", "default_pool_size = 1"],
  ];
  writeFileSync(config, lines.join("\n"));
  const pooler = spawn(program, [...(process.getuid() === 0 ? ["--user=nobody"] : []), config]);
  t.after(() => pooler.kill("SIGKILL") && once(pooler, "exit"));
  let log = "";
  pooler.stderr.on("data", (chunk) => (log += chunk));
  await until(() => log.includes("process up"), "pgbouncer starts");
  url.port = String(port);
  return url.href;
}

eachDatabase(
  ({ create }) => {
    test("commits start sweeps through pgbouncer, with one server connection for all", {
      skip,
    }, async (t) => {
      const db = await create(t, `CREATE TABLE items AS SELECT n AS id FROM ${numbers("postgres", 9000)}`);
      const url = await throughPgbouncer(t, db);
      const detect = { mode: "append", query: "SELECT id FROM items", key: "id", cursor: "id" };
      const rig = createRig(t, oneEvent({ address: { type: "postgres", url } }, detect));
      await rig.sweeper.start();
      for (const id of [9001, 0]) {
        await db.exec(`INSERT INTO items VALUES (${id})`);
        await until(() => rig.take()[0]?.id === id);
      }
      assert.deepEqual(rig.errors(), []);
    });

    test("row-level security can be kept on through pgbouncer, for that source alone", {
      skip,
    }, async (t) => {
      const db = await create(
        t,
        `CREATE TABLE items AS SELECT 1 AS id; ALTER TABLE items ENABLE ROW LEVEL SECURITY;
        CREATE POLICY everything ON items TO reader USING (true)`,
      );
      const url = await throughPgbouncer(t, db);
      const read = (parameters) => {
        const source = createSqlSource({ type: "postgres", url: url + parameters });
        return source.query("SELECT id FROM items", {}).finally(() => source.close());
      };
      for (const options of ["-c%20row_security%3Don", "-crow_security=true", "--row-security=1"])
        assert.deepEqual(await read(`?options=${options}`), [{ id: 1 }]);
      await assert.rejects(read(""), /row-level security/);
    });
  },
  ["postgres"],
);
