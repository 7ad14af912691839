import assert from "node:assert/strict";
import fs, { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { Connections } from "../../src/auth/connections.ts";
import { SignIns } from "../../src/auth/sign-in/sign-ins.ts";
import { backUp, restore } from "../../src/operator/backup.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { mcpClient } from "../support/client.ts";
import { openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { keptIn } from "../support/kept.ts";
import { runCli, startServer } from "../support/server.ts";
import { until } from "../support/wait.ts";

const CREATED = "ticket.created";

test("a backup under steady writes is restored past a stale WAL, and no cursor skips in silence", async (t) => {
  const folder = tempFolder();
  const cli = (...words) => runCli(words, { cwd: folder });
  await cli("init");
  let server = await startServer(t, folder);
  const [key, doomed] = await Promise.all([server.key("--subject", "1"), server.key("--subject", "2")]);
  const poll = (cursor) => mcpClient(server.endpoint, key).poll(CREATED, cursor);
  const app = new Database(join(folder, "app.db"));
  t.after(() => app.close());
  const write = () =>
    String(app.prepare("INSERT INTO tickets (team_id, title) VALUES (1, 'x')").run().lastInsertRowid);

  /** Polls until ticket `last` arrives. */
  async function follow(cursor, last) {
    const seen = { ids: [], truncated: false, cursor };
    await until(async () => {
      const page = await poll(seen.cursor);
      seen.ids.push(...page.events.map(({ data }) => data.ticketId));
      Object.assign(seen, { cursor: page.cursor, truncated: seen.truncated || page.truncated === true });
      return seen.ids.includes(last);
    });
    return seen;
  }

  const early = (await poll(null)).cursor;
  const writing = setInterval(write, 20);
  const backup = await cli("backup", "copy.db").finally(() => clearInterval(writing));
  assert.equal(backup.code, 0, backup.stderr);
  assert.equal(statSync(join(folder, "copy.db")).mode & 0o777, 0o600);
  const before = await follow(early, write());
  await cli("keys", "revoke", doomed);
  assert.match((await cli("restore", "copy.db")).stderr, /Another Wakeline server/);

  await server.stop("SIGKILL");
  assert.ok(statSync(join(folder, "data/wakeline.db-wal")).size > 0);
  assert.match((await cli("restore", "copy.db")).stdout, /Ended 1 connection/);
  const newest = write();
  server = await startServer(t, folder);

  const fromEarly = await follow(early, newest);
  assert.deepEqual([fromEarly.ids, fromEarly.truncated], [[...before.ids, newest], false]);
  const fromLate = await follow(before.cursor, newest);
  assert.equal(fromLate.truncated, true);
  assert.ok(fromLate.ids.includes(before.ids.at(-1)), "what was found after the backup repeats");
  assert.equal((await mcpClient(server.endpoint, doomed).send("events/list")).status, 401);

  const { broken, suspect } = JSON.parse((await cli("why", "--subject", "1", "--json")).stdout);
  assert.deepEqual([broken, suspect.step], [null, "subscribed"]);
  await server.stop();
  assert.match((await cli("why", "--subject", "1")).stdout, /Cause: server/);
});

test("a backup overwrites nothing, and a bad one replaces nothing", () => {
  const [dataDir, folder] = [tempFolder(), tempFolder()];
  const file = join(folder, "copy.db");
  assert.throws(() => backUp(dataDir, file), /nothing to back up/);
  openStore(dataDir).close();
  backUp(dataDir, file);
  assert.throws(() => backUp(dataDir, file), /already exists/);
  assert.throws(() => backUp(dataDir, join(folder, "no/copy.db")), /does not exist/);
  assert.deepEqual(readdirSync(folder), ["copy.db"]);

  const good = readFileSync(file);
  const store = readFileSync(join(dataDir, "wakeline.db"));
  const foreign = new Database(":memory:").exec("CREATE TABLE users (id)").serialize();
  for (const bytes of ["", "not a database", foreign, good.subarray(0, good.length / 2)]) {
    writeFileSync(file, bytes);
    assert.throws(() => restore(dataDir, file), /Nothing was changed/);
    assert.deepEqual(readFileSync(join(dataDir, "wakeline.db")), store);
  }

  writeFileSync(file, good);
  writeFileSync(join(dataDir, "wakeline.db"), "damaged");
  const { replacedIn, revokedAgain } = restore(dataDir, file);
  assert.equal(revokedAgain, null);
  assert.equal(readFileSync(join(replacedIn, "wakeline.db"), "utf8"), "damaged");
  openStore(dataDir).close();
});

/** An open store that holds a key and a signed-in browser, and its backup. */
function backedUp(t) {
  const [dataDir, file] = [tempFolder(), join(tempFolder(), "copy.db")];
  const store = openStore(dataDir);
  t.after(() => store.close());
  const connections = new Connections(store, systemClock);
  const { id } = connections.create({ kind: "key", role: "subject", subject: "ada" });
  new SignIns(store, systemClock).start("signed-in-person");
  backUp(dataDir, file);
  return { dataDir, file, connections, id };
}

test("a restore signs browsers out, and names the connections that the old store cannot vouch for", (t) => {
  const { dataDir: original, file, id } = backedUp(t);
  const dataDir = tempFolder();
  openStore(dataDir).close();
  assert.deepEqual(restore(dataDir, file).unconfirmed, [id]);
  assert.deepEqual(
    [original, dataDir].map((one) => keptIn(one, "signed-in-person").length),
    [1, 0],
  );
  assert.deepEqual(restore(dataDir, file).unconfirmed, []);
});

test("a restore that is cut short at any step leaves a whole store", async (t) => {
  const { dataDir, file, connections, id } = backedUp(t);
  connections.revoke(id);
  const { renameSync } = fs;
  t.after(() => Object.assign(fs, { renameSync }) && syncBuiltinESMExports());

  for (let allowed = 0, isDone = false; !isDone; allowed++) {
    // As a crash leaves it, with the revocation in the WAL alone.
    const crashed = tempFolder();
    cpSync(dataDir, crashed, { recursive: true });
    let left = allowed;
    fs.renameSync = (from, to) => (left-- > 0 ? renameSync(from, to) : assert.fail("cut short"));
    syncBuiltinESMExports();
    try {
      restore(crashed, file);
      isDone = true;
    } catch (error) {
      assert.match(error.message, /cut short/);
    }
    const { admin } = await openDesk(t, { dataDir: crashed });
    assert.deepEqual(await admin.connections(), [{ id, subject: "ada", state: "ended" }]);
  }
});
