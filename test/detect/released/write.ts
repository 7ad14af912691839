// Writes the stores in this folder: RELEASED=wakeline-0.1.0.cjs node --import tsx test/detect/released/write.ts
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { eachDatabase } from "../../support/databases.ts";
import { tempFolder } from "../../support/folder.ts";
import { until } from "../../support/wait.ts";
import { eventsOf, schemaOf, WHILE_RUNNING } from "./host.ts";

eachDatabase(({ type, create }) =>
  test("the released program sweeps a host", async (t) => {
    const db = await create(t, schemaOf(type));
    const folder = tempFolder();
    const tools = { read: { description: "x", scope: "everyone", query: "SELECT id FROM items" } };
    const config = { sweepSeconds: 1, source: { ...db.address, tools, events: eventsOf(type) } };
    writeFileSync(join(folder, "config.json"), JSON.stringify(config));
    const server = spawn(process.execPath, [process.env.RELEASED, "serve", "--port", "0"], { cwd: folder });
    t.after(() => server.kill());
    let log = "";
    server.stderr.on("data", (chunk) => (log += chunk));
    await until(() => log.includes('"ready"'));
    await db.exec(WHILE_RUNNING);
    const store = new Database(join(folder, "data", "wakeline.db"));
    await until(() => store.prepare("SELECT count(*) FROM events").pluck().get() === 6);
    server.kill();
    await once(server, "exit");
    writeFileSync(
      new URL(`${type}-${store.pragma("user_version", { simple: true })}.db.gz`, import.meta.url),
      gzipSync(store.exec("VACUUM").serialize()),
    );
    store.close();
  }),
);
