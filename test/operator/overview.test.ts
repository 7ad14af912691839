import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, chownSync, copyFileSync, mkdirSync, readFileSync } from "node:fs";
import https from "node:https";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { eachDatabase } from "../support/databases.ts";
import { OPENED } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { listen } from "../support/identity.ts";
import { BIN, runCli, startServer, writeConfig } from "../support/server.ts";
import { createDeskDatabase, deskSource, openSqlDesk } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";
import { HOME, openAdmin, rowsOf, signInAsAdmin } from "./admin-rig.ts";

const SCHEMA = `
  CREATE TABLE users (id integer PRIMARY KEY); CREATE TABLE notes (id integer PRIMARY KEY, title text, body text);
  INSERT INTO users VALUES (1); INSERT INTO notes VALUES (1, 'First', 'Text')`;

const notesAt = (address) => ({
  ...address,
  member: "SELECT 1 FROM users WHERE id = :subject",
  tools: {
    get_note: {
      description: "Read",
      input: { id: "integer" },
      query: "SELECT id, body FROM notes WHERE id = :id",
      scope: "everyone",
    },
  },
  events: {
    "note.added": {
      description: "A note",
      tool: "get_note",
      scope: "everyone",
      detect: { mode: "append", query: "SELECT id, title FROM notes", key: "id", cursor: "id" },
      payload: { id: "integer", title: "string" },
    },
  },
});

async function openOverview(t, config) {
  const desk = await openSqlDesk(t, { publicUrl: HOME, config });
  const send = (url, init) => desk.wakeline.fetch(new Request(url, init));
  const { open } = await signInAsAdmin({ ...desk, send });
  const checkAgain = async () => (await (await open("/admin")).submit("/admin/check")).text;
  return { desk, open, checkAgain };
}

/** Passes bytes between two loopback ports. While `isHung` it takes them and passes none. */
async function startRelay(t, port) {
  const sockets = new Set();
  const relay = { isHung: false, taken: 0, cut: () => sockets.forEach((socket) => void socket.destroy()) };
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("data", (bytes) => (relay.isHung ? relay.taken++ : to.write(bytes)));
      from.on("error", () => {}).on("close", () => to.destroy());
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => void [server.close(), relay.cut()];
  t.after(close);
  return Object.assign(relay, { port: server.address().port, close });
}

eachDatabase(
  (engine) => {
    test("a column that only a tool uses is renamed, and the overview says so until it is back", async (t) => {
      const db = await engine.create(t, SCHEMA);
      const { desk, open, checkAgain } = await openOverview(t, notesAt(db.address));
      assert.match((await open("/admin")).text, /Everything works/);
      await db.exec("ALTER TABLE notes RENAME COLUMN body TO content");
      await desk.clock.advance(MINUTE);
      assert.match((await open("/admin")).text, /Something is wrong Tool get_note: It fails: .*body/);
      await db.exec("ALTER TABLE notes RENAME COLUMN content TO body");
      assert.match(await checkAgain(), /Everything works/);
    });
  },
  ["sqlite", "postgres"],
);

eachDatabase(
  (engine) => {
    async function openThroughRelay(t) {
      const url = new URL((await engine.create(t, SCHEMA)).address.url);
      const relay = await startRelay(t, Number(url.port));
      url.port = String(relay.port);
      return { relay, ...(await openOverview(t, notesAt({ type: "postgres", url: url.href }))), url };
    }

    test("a host that is down is the verdict, without its password", async (t) => {
      const { relay, checkAgain, url } = await openThroughRelay(t);
      assert.match(await checkAgain(), /Everything works/);
      relay.close();
      const text = await checkAgain();
      assert.match(text, /Something is wrong Access query member: It fails/);
      assert.ok(!text.includes(url.password));
    });

    test("a host that hangs is the verdict, and reloads send it nothing more", async (t) => {
      const { relay, open, checkAgain } = await openThroughRelay(t);
      assert.match(await checkAgain(), /Everything works/);
      relay.isHung = true;
      assert.match(await checkAgain(), /Something is wrong .*did not answer in time/);
      const { taken } = relay;
      for (let i = 0; i < 10; i++) assert.match((await open("/admin")).text, /did not answer in time/);
      assert.equal(relay.taken, taken);
      assert.match((await open("/admin/person?subject=1")).text, /did not answer in time/);

      relay.isHung = false;
      relay.cut();
      await until(async () => /Everything works/.test(await checkAgain()), "the verdict recovers");
    });
  },
  ["postgres"],
);

test("reloads share one check, which takes no event from a detector in code", async (t) => {
  const { desk, open } = await openAdmin(t);
  let runs = 0;
  desk.host.source.tools.list_tickets.run = () => [{ team: "red", run: ++runs }];
  desk.host.unswept.push({ id: "7", team: "red" });
  await Promise.all(Array.from({ length: 10 }, () => open("/admin")));
  await open("/admin");
  assert.deepEqual([runs, desk.host.unswept.length], [1, 1]);
  await desk.clock.advance(10 * MINUTE);
  await open("/admin");
  assert.equal(runs, 2);
});

test("a check that ends while the page waits for it is not shown as still to come", async (t) => {
  const { desk, open } = await openAdmin(t);
  desk.host.source.tools.list_tickets.run = () => {
    desk.clock.jump(100);
    return [];
  };
  assert.match((await open("/admin")).text, /tried against the app just now/);
});

test("a tool that hangs leaves the verdict open, and not green", async (t) => {
  const { desk, open } = await openAdmin(t);
  desk.host.source.tools.list_tickets.run = () => new Promise(() => {});
  assert.match((await open("/admin")).text, /Needs a look The check is still waiting/);
});

test("a sweep whose rows are all invalid is not ok, and its number leads to them", async (t) => {
  const { desk, open } = await openAdmin(t);
  desk.host.unswept.push({ id: 1, team: "red" }, { id: 2, team: "red" });
  await desk.wakeline.sweep();
  const page = await open("/admin");
  assert.match(page.text, /Something is wrong 2 rows could not become ticket.found/);
  assert.doesNotMatch(page.text, /ticket.found\s*ok/);
  assert.equal(rowsOf(await page.follow("Show")), 2);
});

test("24 hours are 24 hours, and a zero is not red", async (t) => {
  const { desk, key, bearing } = await openAdmin(t);
  const overview = async () => (await bearing(key, "/admin")).text();
  await desk.subscribe(desk.as("ada"));
  await desk.emit();
  await desk.outcomes(1);
  desk.clock.jump(24 * HOUR - 1000);
  assert.match(await overview(), /"good"[^>]*><strong>1<.*"muted"[^>]*><strong>0<\/strong> <span>lost/s);
  desk.clock.jump(2000);
  assert.match(await overview(), /<strong>0<\/strong> <span>delivered/);
});

test("a receiver with a bad certificate is named as such, at subscribing and at delivery", async (t) => {
  const made = tempFolder();
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1";
  execFileSync("openssl", `${request} -keyout key -out cert`.split(" "), { cwd: made, stdio: "ignore" });
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(made, name)));
  const server = https.createServer({ key, cert }, () => assert.fail("nothing may be sent to it"));
  const origin = (await listen(t, server)).replace("http:", "https:");
  const { desk, open } = await openAdmin(t);
  await desk.restart(() => desk.options.webhooks.trustedOrigins.push(origin));

  const delivery = { ...desk.receiver.delivery(), url: `${origin}/hook` };
  await assert.rejects(desk.as("ben").subscribe(OPENED, delivery));
  assert.match((await open("/admin")).text, /could not subscribe to ticket.opened at \S+ bad certificate/);
  assert.match((await open("/admin/person?subject=ben")).text, /Could not subscribe.*bad certificate/);

  // As if its certificate had gone bad after it subscribed.
  await desk.subscribe(desk.as("ada"));
  await desk.restart(() => desk.query("UPDATE subscriptions SET url = ?", delivery.url));
  await desk.emit();
  await desk.outcomes(1);
  assert.match((await open("/admin")).text, /failed for 1 subscription.*1 retrying 0 lost/);
  assert.match((await open("/admin/deliveries?state=retrying")).text, /bad certificate/);
});

test("the overview says when the config file is not what runs", async (t) => {
  const folder = tempFolder();
  await runCli(["init"], { cwd: folder });
  const server = await startServer(t, folder);
  const headers = { authorization: `Bearer ${await server.key("--admin")}` };
  const overview = async () => (await fetch(`${server.url}/admin`, { headers })).text();
  assert.match(await overview(), /Everything works/);
  appendFileSync(join(folder, "config.json"), "\n");
  assert.match(await overview(), /Needs a look.*wakeline reload/s);
  await server.cli("reload");
  assert.match(await overview(), /Everything works/);
});

test("serve is not plainly ready beside a WAL database that it cannot open", async (t) => {
  const [folder, hostFolder] = [tempFolder(), tempFolder()];
  const db = createDeskDatabase(hostFolder);
  db.pragma("journal_mode = WAL");
  db.close();
  writeConfig(folder, { source: deskSource(db.name) });
  copyFileSync(BIN, join(folder, "wakeline.cjs"));
  // Root may write anywhere.
  const user = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;
  mkdirSync(join(folder, "tmp"));
  if (user) for (const path of [folder, join(folder, "tmp"), db.name]) chownSync(path, user.uid, user.gid);
  chmodSync(dirname(folder), 0o755);
  chmodSync(hostFolder, 0o555);
  t.after(() => chmodSync(hostFolder, 0o755));

  const env = { HOME: folder, TMPDIR: join(folder, "tmp") };
  const child = spawn(process.execPath, ["wakeline.cjs", "serve", "--port", "0"], {
    cwd: folder,
    env,
    ...user,
  });
  t.after(() => child.kill("SIGKILL"));
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await until(() => log.includes('"msg":"ready"') || child.exitCode !== null, "the server starts", 60_000);
  assert.match(log, /"level":"warn".*WAL database.*make that folder writable.*"msg":"ready"/);
  assert.doesNotMatch(log, /readonly database/);
});

test("a lost event that cannot be redelivered still keeps the verdict from green", async (t) => {
  const { desk, open } = await openAdmin(t);
  await desk.subscribe(desk.as("ada"));
  desk.receiver.respond = () => 413;
  await desk.emit();
  await desk.outcomes(1);
  await (await open("/admin/person?subject=ada")).submit("/admin/offboard");
  assert.match((await open("/admin")).text, /Needs a look 1 lost event.*None can be redelivered/);
  assert.doesNotMatch((await open("/admin/deliveries?state=lost")).text, /Redeliver/);
});
