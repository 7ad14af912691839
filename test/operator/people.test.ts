import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { MINUTE } from "../../src/runtime/clock.ts";
import { endsIn } from "../support/admin.ts";
import { TOKENS } from "../support/app-api.ts";
import { tempFolder } from "../support/folder.ts";
import { registerClient } from "../support/oauth.ts";
import { runCli, startServer } from "../support/server.ts";
import { startApiSite, startSite } from "../support/site.ts";
import { createVisitor } from "../support/visitor.ts";
import { openAdmin, rowsOf, signInAsAdmin } from "./admin-rig.ts";

const CODE = /(\w{5}-){3}\w{5}/;

test("offboarding ends all that a person has, and nothing of anyone else's", async (t) => {
  const site = await startSite(t);
  const { open } = await signInAsAdmin({ ...site, home: site.url });
  const client = await registerClient(site);
  const [ada, bob] = [await site.signIn("ada"), await site.signIn("bob")];
  const tokens = [(await client.connect(ada)).access_token, (await client.connect(bob)).access_token];
  await site.subscribe(tokens[0]);
  const unused = site.invite("ada");

  const page = await open("/admin/person?subject=ada");
  assert.equal(rowsOf(await open("/admin/people")), 2);
  assert.match(page.text, /They have 1 connection, 1 subscription, 1 signed-in browser and 1 unused code/);
  assert.match((await page.submit("/admin/offboard")).text, /Offboarded "ada".*They have no way in/);

  const statuses = await Promise.all(
    tokens.map(async (token) => (await site.rpc(token, "tools/list")).status),
  );
  assert.deepEqual(statuses, [401, 200]);
  assert.match((await open("/admin/person?subject=ada")).text, /They have no way in/);
  assert.match((await open("/admin/person?subject=bob")).text, /1 signed-in browser/);
  assert.deepEqual(endsIn(site.log), ["revoked"]);
  const signIn = await ada.open(`${site.url}/connections`);
  assert.notEqual((await signIn.submit("/sign-in", { code: unused })).status, 200);
  assert.match((await page.submit("/admin/offboard")).text, /has nothing to end/);
});

test("an invitation comes with its address, and a reload makes no second one", async (t) => {
  const site = await startSite(t);
  const { open } = await signInAsAdmin({ ...site, home: site.url });
  const { text } = await (await open("/admin/people")).submit("/admin/invite", { subject: "ada" });
  assert.doesNotMatch((await open("/admin/person?subject=ada")).text, CODE);
  assert.match((await open("/admin/person?subject=ada")).text, /They have 1 unused code\./);

  const signIn = await site.visitor().open(text.match(/Open (\S+)/)[1]);
  assert.equal((await signIn.submit("/sign-in", { code: text.match(CODE)[0] })).status, 200);
  assert.ok(!JSON.stringify(site.log).includes(text.match(CODE)[0]));
});

test("revoking your own key takes a warning first", async (t) => {
  const { key, connection, open, bearing } = await openAdmin(t);
  const post = { method: "POST", body: `connection=${connection.id}` };
  assert.equal((await bearing(key, "/admin/revoke", post)).status, 400);
  const page = await open("/admin/connections");
  assert.match(page.text, /You are signed in with this key/);
  assert.equal((await page.submit("/admin/revoke")).status, 401);
});

test("suspended credentials are shown, and can be ended while the host is down", async (t) => {
  const { desk, open } = await openAdmin(t);
  for (const subject of ["ada", "ben"]) await desk.as(subject).rows("list_tickets");
  desk.host.members.delete("ada");
  await desk.clock.advance(2 * MINUTE);
  await assert.rejects(desk.as("ada").rows("list_tickets"));
  assert.equal(rowsOf(await open("/admin/people?state=suspended")), 1);
  assert.equal(rowsOf(await open("/admin/connections?state=suspended")), 1);
  assert.match((await open("/admin/person?subject=ada")).text, /Not a member.*suspended 1 credential/);

  desk.host.isDown = true;
  const page = await open("/admin/person?subject=ada");
  assert.match((await page.submit("/admin/offboard")).text, /cannot say.*They have no way in/);
});

test("a linked account is shown without its token, and offboarding says that they can come back", async (t) => {
  const site = await startApiSite(t);
  const { open } = await signInAsAdmin({ ...site, home: site.url });
  const signIn = await site.visitor().open(`${site.url}/connections`);
  await signIn.submit("/sign-in/token", { token: TOKENS[1] });
  const page = await open("/admin/person?subject=1");
  assert.match(page.text, /1 linked account.*linked Account/);
  assert.ok(!page.source.includes(TOKENS[1]));
  assert.match((await open("/admin")).text, /Everything works/);
  assert.match((await page.submit("/admin/offboard")).text, /they can sign in again/);
  assert.deepEqual(await site.admin.people({ state: "linked" }), []);
});

test("offboarding says that an embedding host's own sign-in lets the person back in", async (t) => {
  const signIn = { user: () => "ada", url: () => "https://app.example/login" };
  const site = await startSite(t, { signIn });
  const { open } = await signInAsAdmin({ ...site, home: site.url });
  const client = await registerClient(site);
  await client.connect(site.visitor());
  const { text } = await (await open("/admin/person?subject=ada")).submit("/admin/offboard");
  assert.match(text, /they can sign in again.*Acme Desk's own sign-in/);
  await client.connect(site.visitor());
});

test("the command offboards beside a running server", async (t) => {
  const folder = tempFolder();
  await runCli(["init"], { cwd: folder });
  const server = await startServer(t, folder);
  const headers = { authorization: `Bearer ${await server.key("--subject", "1")}` };
  const invited = await server.cli("invite", "--subject", "1");
  assert.match(invited.stderr, /http:\S+\/connections/);

  const done = await server.cli("offboard", "--subject", "1");
  assert.match(done.stderr, /ended 1 connection and 1 unused code/);
  assert.equal((await fetch(server.endpoint, { method: "POST", headers })).status, 401);
  const signIn = await createVisitor(fetch, server.url).open(`${server.url}/connections`);
  assert.notEqual((await signIn.submit("/sign-in", { code: invited.stdout.trim() })).status, 200);
  assert.equal((await server.cli("offboard", "--subject", "1")).code, 1);
});

test("a consent that is under way when its person is offboarded makes no connection", async (t) => {
  let whenAsked = () => {};
  const openSource = () => ({
    isMember() {
      whenAsked();
      return true;
    },
    events: { ping: { description: "Ping", tool: "none", scope: "everyone", payload: z.object({}) } },
  });
  const site = await startSite(t, { openSource });
  const client = await registerClient(site);
  const consent = await (await site.signIn("ada")).open(client.authorizeUrl());
  whenAsked = () => site.disconnect("ada");
  assert.match((await consent.submit("/oauth/consent", { decision: "allow" })).text, /Sign in to connect/);
  assert.deepEqual(await site.admin.connections(), []);
});

test("an admin key that is revoked while its form is arriving does nothing", async (t) => {
  const site = await startSite(t);
  const connections = new Connections(site.store, site.clock);
  const { key, connection } = createKey(connections, { role: "admin", subject: null });
  const pull = (controller) => {
    connections.revoke(connection.id);
    controller.enqueue(Buffer.from("subject=ada"));
    controller.close();
  };
  const response = await site.wakeline().fetch(
    new Request(`${site.url}/admin/invite`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, "content-type": "application/x-www-form-urlencoded" },
      body: new ReadableStream({ pull }, { highWaterMark: 0 }),
      duplex: "half",
    }),
  );
  assert.deepEqual([response.status, await site.admin.people({ state: "invited" })], [401, []]);
});
