import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { endsIn } from "../support/admin.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { registerClient } from "../support/oauth.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { createDeskDatabase, deskSource, openSqlDesk, titlesOf } from "../support/sql-desk.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";

const HOME = "https://events.example";
const WITHOUT_SINCE = "SELECT 1 FROM users WHERE id = :subject";
const BOB_LEAVES = "DELETE FROM users WHERE id = 2;";
const CAROL_JOINS = "INSERT INTO users (name, joined) VALUES ('Carol', 'Friday');";
const BOB_RETURNS = `${BOB_LEAVES} INSERT INTO users VALUES (2, 'Bob', 'Tuesday');`;
const TICKET = "INSERT INTO tickets (team, title) VALUES (2, 'Hers');";
const FORBIDDEN = { code: -32024, data: { reason: "not_a_member" } };

/** Bob with one credential of each kind. */
async function withBob(t, options) {
  const desk = await openSqlDesk(t, { publicUrl: HOME, ...options });
  const site = { url: HOME, send: (url, init) => desk.wakeline.fetch(new Request(url, init)) };
  const invite = () => {
    const store = openStore(desk.dataDir);
    const code = new Invites(store, desk.clock).create("2");
    store.close();
    return code;
  };
  const signIn = async (code = invite()) => {
    const visitor = createVisitor(site.send, HOME);
    const page = await (await visitor.open(`${HOME}/connections`)).submit("/sign-in", { code });
    return { visitor, page };
  };
  const { visitor } = await signIn();
  const oauth = await registerClient(site);
  const tokens = await oauth.connect(visitor);
  const bob = { key: desk.as("2"), grant: desk.clientFor(tokens.access_token), code: invite() };
  await bob.key.subscribe("byTeam", desk.receiver.delivery());
  await desk.clock.advance(30 * SECOND);

  async function assertNothingWorks() {
    for (const client of [bob.key, bob.grant]) await assert.rejects(client.rows("get_ticket"), FORBIDDEN);
    assert.equal((await oauth.refresh(tokens.refresh_token)).error, "invalid_grant");
    assert.equal((await signIn(bob.code)).page.status, 403);
    assert.match((await visitor.open(`${HOME}/connections`)).text, /Sign in to see/);
    await until(() => desk.clock.advance(SECOND).then(() => desk.receiver.controls("terminated").length));
    assert.deepEqual(desk.receiver.events(), []);
  }
  return { desk, bob, signIn, assertNothingWorks };
}

test("with since, nothing of Bob's works for the next holder of his id, and it works when he is back", async (t) => {
  const { desk, bob, signIn, assertNothingWorks } = await withBob(t);
  await desk.run(BOB_LEAVES + CAROL_JOINS + TICKET);
  await assertNothingWorks();
  assert.equal((await desk.as("2").rows("get_ticket")).length, 1);
  assert.doesNotMatch((await signIn()).page.text, /Helper/, "Carol does not see Bob's connections");

  await desk.run(BOB_RETURNS);
  for (const client of [bob.key, bob.grant]) assert.equal((await client.rows("get_ticket")).length, 1);
  assert.match((await signIn(bob.code)).page.text, /Helper/);
});

test("without since, whoever was seen to leave is suspended, and a fresh sign-in revives nothing", async (t) => {
  const { desk, signIn, assertNothingWorks } = await withBob(t, { member: WITHOUT_SINCE });
  desk.db.exec(BOB_LEAVES);
  await desk.clock.advance(30 * SECOND);
  await desk.restart(() => desk.db.exec(CAROL_JOINS + TICKET));
  assert.doesNotMatch((await signIn()).page.text, /Helper/);
  assert.equal((await desk.as("2").rows("get_ticket")).length, 1);
  await assertNothingWorks();
});

for (const member of [undefined, WITHOUT_SINCE]) {
  test(`remembered answers do not pass on with an id, ${member ? "without" : "with"} since`, async (t) => {
    const desk = await openSqlDesk(t, { member });
    const { cursor } = await desk.as("2").poll("byTeam");
    await desk.run(TICKET);
    desk.db.exec(BOB_LEAVES);
    await desk.clock.advance(30 * SECOND);
    desk.db.exec(CAROL_JOINS);
    const page = await desk.as("2").poll("byTeam", cursor);
    assert.deepEqual([page.events, page.truncated], [[], true]);
  });
}

test("a key made while since was NULL does not pass to the next holder, whether or not theirs is", async (t) => {
  const desk = await openSqlDesk(t);
  desk.db.exec("UPDATE users SET joined = NULL");
  const [ada, bob] = ["1", "2"].map(desk.as);
  await Promise.all([ada.eventNames(), bob.eventNames()]);
  desk.db.exec(`${BOB_LEAVES + CAROL_JOINS} DELETE FROM users WHERE id = 1`);
  await desk.clock.advance(30 * SECOND);
  desk.db.exec("INSERT INTO users (id) VALUES (1)");
  for (const client of [ada, bob]) await assert.rejects(client.eventNames(), FORBIDDEN);
});

test("an embedding host's next holder of an id gets a connection of their own", async (t) => {
  const desk = await openSqlDesk(t, { authenticate: () => ({ subject: 2 }) });
  const caller = desk.clientFor("the host's token");
  await caller.subscribe("byTeam", desk.receiver.delivery());
  desk.db.exec(BOB_LEAVES);
  for (let i = 0; i < 3; i++) await assert.rejects(caller.eventNames(), FORBIDDEN);
  await desk.run(CAROL_JOINS + TICKET);
  assert.equal((await caller.rows("get_ticket")).length, 1);
  assert.deepEqual(
    (await desk.admin.connections()).map(({ state }) => state),
    ["suspended", "active"],
  );
  assert.deepEqual(endsIn(desk.logged), ["left"]);

  // The new one is bound to Carol in its turn.
  await desk.run("UPDATE users SET joined = 'Sunday' WHERE id = 2");
  await assert.rejects(caller.eventNames(), FORBIDDEN);
  assert.deepEqual(
    (await desk.admin.connections()).map(({ state }) => state),
    ["suspended", "suspended"],
  );
});

async function withEmptiedUsers(t) {
  const desk = await openSqlDesk(t, { member: WITHOUT_SINCE });
  desk.db.exec(
    "INSERT INTO users (id) VALUES (3); UPDATE memberships SET team = 2; INSERT INTO memberships VALUES (3, 2)",
  );
  const clients = ["1", "2", "3"].map(desk.as);
  for (const [i, client] of clients.entries())
    await client.subscribe("byTeam", desk.receiver.delivery(`/${i}`));
  const { cursor } = await clients[2].poll("byTeam");
  await desk.run(`DELETE FROM users; ${TICKET}`);
  await desk.clock.advance(35 * SECOND);
  const live = async () => (await desk.admin.subscriptions({ state: "live" })).length;
  return { desk, clients, cursor, live };
}

test("a users table that is reloaded in pieces, across a restart, ends nothing and loses nothing", async (t) => {
  const { desk, clients, cursor, live } = await withEmptiedUsers(t);
  await desk.restart(() => desk.db.exec("INSERT INTO users (id) VALUES (1)"));
  await desk.clock.advance(8 * MINUTE);
  await assert.rejects(clients[2].poll("byTeam", cursor), { code: -32603 });
  desk.db.exec("INSERT INTO users (id) VALUES (2), (3)");
  await until(() => desk.clock.advance(SECOND).then(() => desk.receiver.events().length === 3));
  assert.deepEqual([await live(), titlesOf(await clients[2].poll("byTeam", cursor))], [3, ["Hers"]]);

  // With everyone back, the next absence counts at once.
  await desk.clock.advance(30 * SECOND);
  desk.db.exec(BOB_LEAVES);
  await assert.rejects(clients[1].eventNames(), FORBIDDEN);
});

test("those who are not back after ten minutes have left", async (t) => {
  const { desk, clients, live } = await withEmptiedUsers(t);
  await desk.clock.advance(10 * MINUTE);
  await desk.clock.advance(30 * SECOND);
  assert.deepEqual([await live(), endsIn(desk.logged)], [0, ["left", "left", "left"]]);
  await assert.rejects(clients[0].eventNames(), FORBIDDEN);
});

test("the operator sees a suspension and resumes it, and a restore does not", async (t) => {
  const folder = tempFolder();
  const db = createDeskDatabase(folder);
  t.after(() => db.close());
  const configure = (member) =>
    writeConfig(folder, { sweepSeconds: 1, source: deskSource("app.db", member) });
  configure(WITHOUT_SINCE);
  let server = await startServer(t, folder);
  const { cli } = server;
  const [key, early] = [await server.key("--subject", "2"), await server.key("--subject", "3")];
  const works = (bearer) =>
    mcpClient(server.endpoint, bearer)
      .eventNames()
      .then(Boolean, () => false);
  assert.match((await cli("check")).stdout, /hint +since: It is missing.*\n.*AS since/);
  const { cursor } = await mcpClient(server.endpoint, key).poll("byTeam");
  await cli("backup", join(folder, "backup.db"));

  db.exec(BOB_LEAVES);
  await until(() => server.log().includes("suspended"));
  assert.match((await cli("resume", "--subject", "2")).stderr, /not a member/);
  db.exec(BOB_RETURNS + CAROL_JOINS);
  await server.stop();
  assert.equal((await runCli(["restore", "backup.db"], { cwd: folder })).code, 0);
  configure(undefined);
  server = await startServer(t, folder);
  assert.deepEqual([await works(key), await works(early)], [false, true]);
  assert.ok(JSON.parse((await cli("keys", "list", "--json")).stdout)[0].suspendedAt);
  assert.equal(JSON.parse((await cli("why", "--subject", "2", "--json")).stdout).broken.step, "suspended");
  db.exec(TICKET);
  await mcpClient(server.endpoint, early).call("tools/call", {
    name: "wait_for_events",
    arguments: { event: "byTeam", waitSeconds: 0.5 },
  });
  assert.equal((await cli("resume", "--subject", "2")).code, 0);
  assert.equal((await mcpClient(server.endpoint, key).poll("byTeam", cursor)).truncated, true);
  assert.equal(await works(key), true);

  db.exec("UPDATE users SET joined = 'Sunday' WHERE id = 2");
  assert.equal(await works(key), false);
  assert.match((await cli("resume", "--subject", "2")).stderr, /--rebind/);
  await cli("resume", "--subject", "2", "--rebind");
  assert.equal(await works(key), true);
  assert.match((await cli("check")).stdout, /ok +since/);
});

test("a metrics key reads /metrics and nothing else", async (t) => {
  const folder = tempFolder();
  await runCli(["init"], { cwd: folder });
  const server = await startServer(t, folder);
  const headers = { authorization: `Bearer ${await server.key("--metrics")}` };
  const statusOf = async (path, method = "GET") =>
    (await fetch(server.url + path, { method, headers })).status;
  assert.deepEqual(
    [
      await statusOf("/metrics"),
      await statusOf("/admin"),
      await statusOf("/mcp", "POST"),
      await statusOf("/ingest", "POST"),
    ],
    [200, 401, 401, 403],
  );
});
