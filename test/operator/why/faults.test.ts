// `why` as a command and as a page, beside a real server whose surroundings fail.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { openPage, withoutBrowser } from "../../support/browser.ts";
import { mcpClient } from "../../support/client.ts";
import { eachDatabase } from "../../support/databases.ts";
import { tempFolder } from "../../support/folder.ts";
import { startReceiver } from "../../support/receiver.ts";
import { startServer, writeConfig } from "../../support/server.ts";
import { createDeskDatabase, deskSource } from "../../support/sql-desk.ts";
import { until } from "../../support/wait.ts";
import { textOf } from "./rig.ts";

const SCHEMA = `
  CREATE TABLE users (id int PRIMARY KEY);
  CREATE TABLE memberships (person int, team int);
  CREATE TABLE tickets (id int PRIMARY KEY, team int, title text);
  INSERT INTO users VALUES (1);
  INSERT INTO memberships VALUES (1, 1)`;

/** A server on `source`, and user 1's webhook for `byTeam`. */
async function watched(t, source, { receiver = undefined, origin = undefined, env = {} } = {}) {
  receiver ??= await startReceiver(t);
  origin ??= receiver.origin;
  const folder = tempFolder();
  const config = { source, webhooks: { trustedOrigins: [origin] } };
  writeConfig(folder, config);
  const server = await startServer(t, folder, { env });
  const client = mcpClient(server.endpoint, await server.key("--subject", "1"));
  const subscribe = () => client.subscribe("byTeam", { ...receiver.delivery(), url: `${origin}/hook` });
  async function why(...flags) {
    const { code, stdout, stderr } = await server.cli("why", "--subject", "1", "--json", ...flags);
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout);
  }
  const whenItSays = (words, ...flags) =>
    until(async () => {
      const diagnosis = await why(...flags);
      return words.test(textOf(diagnosis)) && diagnosis;
    }, `why says ${words}`);
  return { server, receiver, folder, config, subscribe, why, whenItSays };
}

/** Passes connections on to a port. While it `hangs` it takes them and says nothing; once closed, it refuses them. */
async function startRelay(t, port) {
  const sockets = new Set();
  const server = createServer((socket) => {
    const pair = relay.hangs ? [socket] : [socket, connect(port, "127.0.0.1")];
    for (const one of pair) sockets.add(one.on("error", () => {}));
    if (pair[1]) socket.pipe(pair[1]).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  const relay = { hangs: false, port: server.address().port, cut, close: () => server.close() && cut() };
  t.after(relay.close);
  return relay;
}

eachDatabase(
  (engine) => {
    test("why names a host that fails, hangs or is gone, and still shows what is recorded", async (t) => {
      const db = await engine.create(t, SCHEMA);
      const url = new URL(db.address.url);
      const relay = await startRelay(t, url.port);
      url.port = relay.port;
      const { tools, events } = deskSource("");
      const { subscribe, receiver, why, whenItSays } = await watched(t, {
        type: "postgres",
        url: url.href,
        member: "SELECT 1 FROM users WHERE id = :subject",
        scopes: { team: "SELECT team AS id FROM memberships WHERE person = :subject" },
        tools,
        events: { byTeam: events.byTeam },
      });
      await subscribe();
      await db.exec("INSERT INTO tickets VALUES (1, 1, 'Printer')");
      await receiver.waitForEvents(1);

      async function blamesHost(words) {
        const diagnosis = await why();
        assert.equal(diagnosis.broken.step, "host");
        assert.match(diagnosis.broken.text, words);
        assert.match(textOf(diagnosis), /ok delivered/);
        assert.doesNotMatch(textOf(diagnosis), /scope:|member:.*not|pa55word/);
      }
      await db.exec("ALTER TABLE memberships RENAME TO lost; INSERT INTO tickets VALUES (2, 1, 'Scanner')");
      await whenItSays(/ok recorded: It became/, "--event", "byTeam", "--key", "2");
      await blamesHost(/"memberships" does not exist/);
      await db.exec("ALTER TABLE lost RENAME TO memberships");
      const mended = await whenItSays(/ok acknowledged/, "--event", "byTeam", "--key", "2");
      assert.deepEqual([mended.broken, (await why()).verdict.text], [null, "Nothing is broken."]);

      relay.hangs = true;
      relay.cut();
      await blamesHost(/did not answer in time|timeout/);
      assert.match((await why("--event", "byTeam", "--key", "1")).verdict.text, /It arrived/);
      relay.close();
      await blamesHost(/refused/i);
    });
  },
  ["postgres"],
);

test("why names a receiver's bad certificate, at the challenge and at a delivery", async (t) => {
  const [trusted, unknown] = [tempFolder(), tempFolder()];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=receiver";
  const files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
  for (const cwd of [trusted, unknown])
    execFileSync("openssl", `${request} ${files}`.split(" "), { cwd, stdio: "ignore" });
  const receiver = await startReceiver(t, { certificateIn: trusted });
  const present = (folder) => {
    const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(folder, `${name}.pem`)));
    receiver.server.setSecureContext({ key, cert });
    receiver.server.closeAllConnections();
  };
  const db = createDeskDatabase();
  t.after(() => db.close());
  const origin = receiver.origin.replace("http", "https");
  const env = { NODE_EXTRA_CA_CERTS: join(trusted, "cert.pem") };
  const { subscribe, whenItSays } = await watched(t, deskSource(db.name), { receiver, origin, env });

  present(unknown);
  await assert.rejects(subscribe());
  const refused = (await whenItSays(/verified: .*bad certificate/)).broken;
  present(trusted);
  await until(() => subscribe().catch(() => false));
  present(unknown);
  db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Printer', 0)");
  const failed = (await whenItSays(/attempts: .*bad certificate/)).broken;
  assert.deepEqual([refused.step, failed.step], ["verified", "attempts"]);
  for (const { remedy } of [refused, failed]) assert.match(remedy, /certificate/);
});

test("why says when the server runs another config than the file's, and stores nothing that the edit says", async (t) => {
  const db = createDeskDatabase();
  t.after(() => db.close());
  const { server, folder, config, subscribe, why } = await watched(t, deskSource(db.name));
  await subscribe();
  writeConfig(folder, {
    ...config,
    source: deskSource(db.name, "SELECT name AS since FROM users WHERE id = :subject"),
  });
  const edited = await why();
  assert.match(textOf(edited), /hint config: The server still runs.*wakeline reload/);
  assert.match(edited.verdict.text, /The server still runs/);

  writeConfig(folder, config);
  assert.equal((await why()).broken, null);
  assert.match((await server.cli("why")).stderr, /--subject ID, or --workspace/);
});

test("the page follows an item, keeps its form after a mistake, and fits a phone", {
  skip: withoutBrowser,
}, async (t) => {
  const db = createDeskDatabase();
  t.after(() => db.close());
  const { server, folder, config, subscribe, whenItSays } = await watched(t, deskSource(db.name));
  await subscribe();
  db.exec("INSERT INTO tickets VALUES (41, 1, 1, 'Printer', 0)");
  await whenItSays(/ok delivered/);
  writeConfig(folder, { ...config, retentionDays: 3 });

  const page = await openPage(t, { viewport: { width: 390, height: 800 } });
  await page.goto(`${server.url}/admin`);
  await page.locator("input[type=password]").fill(await server.key("--admin"));
  await Promise.all([page.waitForNavigation(), page.keyboard.press("Enter")]);
  await page.goto(`${server.url}/admin/why`);
  const find = () => page.getByRole("button", { name: "Find out" }).click();
  await page.getByLabel("User id").fill("1");
  await page.getByLabel("One item").fill("41");
  await find();
  await page.getByText("A key needs its event").waitFor();
  await page.getByLabel("Event").fill("byTeam");
  await find();
  await page.getByText("It arrived").waitFor();
  await page.getByText("The server still runs").first().waitFor();
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 390);
  await page.getByRole("button", { name: "workspace keys" }).click();
  await page.getByRole("heading", { name: "Workspace keys" }).waitFor();
});
