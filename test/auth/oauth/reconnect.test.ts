import assert from "node:assert/strict";
import { test } from "node:test";
import { HOUR } from "../../../src/runtime/clock.ts";
import { endsIn } from "../../support/admin.ts";
import { registerClient } from "../../support/oauth.ts";
import { startSite } from "../../support/site.ts";
import { connectionsShown } from "../../web/shown.ts";

async function connected(t) {
  const site = await startSite(t);
  const [client, visitor] = [await registerClient(site), await site.signIn("ada")];
  const works = async ({ access_token }) => (await site.rpc(access_token, "events/list")).status === 200;
  const states = async () =>
    (await site.admin.subscriptions()).map(({ name, state }) => [name, state]).sort();
  const list = () => visitor.open(`${site.url}/connections`);
  return { site, client, visitor, works, states, list, laptop: await client.connect(visitor) };
}

test("a new consent leaves the person with what they just chose, on every install", async (t) => {
  const { site, client, visitor, states, laptop } = await connected(t);
  await site.subscribe(laptop.access_token);
  await site.mcp(laptop.access_token).subscribe("invoice.paid", site.receiver.delivery());
  assert.match(
    (await visitor.open(client.authorizeUrl())).text,
    /You connected Helper just now.*replaces what it may do/,
  );

  const phone = await client.connect(visitor, { choice: { tool: "get_ticket" } });
  assert.equal((await connectionsShown(site, visitor)).length, 1);
  assert.deepEqual(await states(), [
    ["invoice.paid", "tool removed"],
    ["ticket.created", "live"],
  ]);
  for (const { refresh_token } of [laptop, phone])
    assert.deepEqual(await site.eventsOf((await client.refresh(refresh_token)).access_token), [
      "ticket.created",
    ]);
  await site.expectDelivery();

  await site.mcp(phone.access_token).unsubscribe("ticket.created", site.receiver.delivery());
  assert.deepEqual((await states())[1], ["ticket.created", "unsubscribed"]);
  await client.connect(visitor);
  assert.deepEqual((await connectionsShown(site, visitor))[0].reads, ["Get ticket"]);
});

test("one install signs out alone, and the connection ends with the last", async (t) => {
  const { site, client, visitor, works, states, laptop } = await connected(t);
  const phone = await client.connect(visitor);
  await site.subscribe(phone.access_token);
  await client.revoke(laptop.refresh_token);
  assert.deepEqual([await works(laptop), await works(phone)], [false, true]);
  await site.expectDelivery();
  await client.revoke(phone.refresh_token);
  assert.deepEqual([await states(), endsIn(site.log)], [[["ticket.created", "revoked"]], ["revoked"]]);
});

test("a replayed refresh token ends the whole connection, since its thief may have subscribed", async (t) => {
  const { site, client, visitor, works, laptop } = await connected(t);
  await client.refresh(laptop.refresh_token);
  site.clock.jump(HOUR / 2);
  const phone = await client.connect(visitor);
  assert.equal((await client.refresh(laptop.refresh_token)).error, "invalid_grant");
  assert.ok(!(await works(phone)));
});

test("a client that registers anew is told apart, and can replace its namesake", async (t) => {
  const { site, visitor, works, list, laptop } = await connected(t);
  const second = await (await registerClient(site)).connect(visitor);
  assert.match((await list()).text, /Helper \(2\) Connected.*Helper Connected/);
  const bobs = await (await registerClient(site)).connect(await site.signIn("bob"));

  const [{ id: first }] = await connectionsShown(site, visitor);
  const [{ id: ofBob }] = await connectionsShown(site, await site.signIn("bob"));
  const third = await registerClient(site);
  assert.match((await visitor.open(third.authorizeUrl())).text, /connected under this name/);
  await third.connect(visitor, { choice: { end: [first, ofBob] } });
  assert.deepEqual(await Promise.all([laptop, second, bobs].map(works)), [false, true, true]);
  const { text } = await visitor.open(`${site.url}/connections?ended=${first}`);
  assert.match(text, /Another connection has the same name/);
  assert.doesNotMatch(text, /No more events/);
});

test("the next holder of an id gets a connection of their own, and sees nothing of the last one's", async (t) => {
  const { site, client, visitor, works, laptop } = await connected(t);
  site.host.members.delete("ada");
  await site.pass(HOUR / 2);
  site.host.members.add("ada");
  const next = await site.signIn("ada");
  assert.doesNotMatch((await next.open(client.authorizeUrl())).text, /You connected|under this name/);
  assert.ok(await works(await client.connect(next)));
  await assert.rejects(site.mcp(laptop.access_token).eventNames(), { data: { reason: "not_a_member" } });
  assert.equal((await connectionsShown(site, next)).length, 1);
  assert.doesNotMatch((await visitor.open(`${site.url}/connections`)).text, /Helper/);
});

test("a person changes a connection's tools, and can only take from a key", async (t) => {
  const { site, states, list, laptop } = await connected(t);
  const change = async (tool) =>
    (await (await list()).follow("Change")).submit("/connections/change", { tool });
  await site.subscribe(laptop.access_token);
  assert.match((await change([])).text, /Tick at least one/);
  assert.match((await change("get_invoice")).text, /May read: Get invoice May change: nothing/);
  assert.deepEqual(await states(), [["ticket.created", "tool removed"]]);
  await change(["get_invoice", "get_ticket", "get_payroll"]);
  assert.deepEqual((await connectionsShown(site, await site.signIn("ada")))[0].reads, [
    "Get ticket",
    "Get invoice",
  ]);

  await site.pass(1);
  const key = site.wakeline().createKey("ada", { tools: ["get_ticket"] });
  await change(["get_invoice", "get_ticket"]);
  assert.deepEqual(await site.eventsOf(key), ["ticket.created"]);
});

test("ending a connection that the host vouches for does not promise silence", async (t) => {
  const site = await startSite(t, { authenticate: () => ({ subject: "ada", client: "Mobile app" }) });
  await site.eventsOf("the-hosts-token");
  const list = await (await site.signIn("ada")).open(`${site.url}/connections`);
  const { text } = await (await list.follow("End connection")).submit("/connections/end");
  assert.match(text, /Mobile app was disconnected.*can connect again by itself/);
  assert.doesNotMatch(text, /No more events/);
});

test("a narrow token of the host's takes nothing from what a broad one started", async (t) => {
  const authenticate = ({ headers }) => ({
    subject: "ada",
    tools: headers.get("authorization") === "Bearer narrow" ? ["get_invoice"] : ["get_ticket"],
  });
  const site = await startSite(t, { authenticate });
  await site.subscribe("broad");
  assert.deepEqual(await site.eventsOf("narrow"), ["invoice.paid"]);
  await site.expectDelivery();
});

test("a key made before its user's row exists starts to work with it, and resume revives one", async (t) => {
  const site = await startSite(t);
  const key = site.wakeline().createKey("cy");
  await site.pass(HOUR);
  site.host.members.add("cy");
  assert.equal((await site.eventsOf(key)).length, 2);
  site.host.members.delete("cy");
  await site.pass(HOUR);
  assert.equal(await site.wakeline().resume("cy"), false);
  site.host.members.add("cy");
  await assert.rejects(site.mcp(key).eventNames(), { data: { reason: "not_a_member" } });
  assert.equal(await site.wakeline().resume("cy"), true);
  assert.equal((await site.eventsOf(key)).length, 2);
});
