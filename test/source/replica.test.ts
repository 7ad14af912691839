import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { createSqlSource } from "../../src/source/sql/source.ts";
import { createRig, oneEvent } from "../detect/rig.ts";
import { eachDatabase, findServer, serverUser } from "../support/databases.ts";
import { freePort } from "../support/programs.ts";
import { until } from "../support/wait.ts";

/** A source on a streaming replica of the database, once that answers. */
async function sourceOnReplica(t, db) {
  const [user, port] = [serverUser(), String(await freePort())];
  const data = mkdtempSync(join(tmpdir(), "wakeline-replica-"));
  if (user) chownSync(data, user.uid, user.gid);
  const copy = [
    "-d",
    db.ownerAddress.url,
    "-D",
    data,
    "--write-recovery-conf",
    "--checkpoint=fast",
    "--no-sync",
  ];
  await promisify(execFile)(findServer("pg_basebackup"), copy, { ...user, cwd: data });
  const serve = ["-D", data, "-p", port, "-h", "127.0.0.1", "-k", "", "-F"];
  const replica = spawn(findServer("postgres"), serve, { ...user, cwd: data, stdio: "ignore" });
  const exited = once(replica, "exit");
  const address = { type: "postgres", url: Object.assign(new URL(db.address.url), { port }).href } as const;
  const source = createSqlSource(address);
  t.after(async () => {
    await source.close();
    replica.kill("SIGQUIT");
    await exited;
    rmSync(data, { recursive: true, force: true });
  });
  await until(() => source.query("SELECT 1", {}).catch(() => false), "the replica answers");
  return { address, source };
}

eachDatabase(
  ({ create }) => {
    test("on a replica, a commit that is neither the oldest nor the newest starts a sweep", async (t) => {
      const db = await create(t, "CREATE TABLE items (id INTEGER PRIMARY KEY)");
      const replica = await sourceOnReplica(t, db);
      const detect = { mode: "append", query: "SELECT id FROM items", key: "id", cursor: "id" };
      const rig = createRig(t, oneEvent(replica, detect));
      await rig.sweeper.start();
      const [oldest, middle] = [await db.session(), await db.session()];
      await oldest.exec("BEGIN; INSERT INTO items VALUES (1)");
      await middle.exec("BEGIN; INSERT INTO items VALUES (3)");
      await db.exec("INSERT INTO items VALUES (2)");
      await until(() => rig.take()[0]?.id === 2);

      const before = await replica.source.commitStamp();
      await middle.exec("COMMIT");
      await until(async () => (await replica.source.commitStamp()) !== before, "the stamp changes", 20_000);
      await until(() => rig.take()[0]?.id === 3);
    });

    test("a replica that does not tell how far it has replayed still shows commits", async (t) => {
      const db = await create(
        t,
        "CREATE TABLE items (id INTEGER); REVOKE EXECUTE ON FUNCTION pg_last_xact_replay_timestamp FROM PUBLIC",
      );
      const { source } = await sourceOnReplica(t, db);
      const before = await source.commitStamp();
      assert.notEqual(before, undefined);
      await db.exec("INSERT INTO items VALUES (1)");
      await until(async () => ![before, undefined].includes(await source.commitStamp()));
    });
  },
  ["postgres"],
  // A replica copies every database of its server.
  {},
);
