import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { endsIn } from "../support/admin.ts";
import { createSigner, serveDocuments } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { startSite } from "../support/site.ts";
import { until } from "../support/wait.ts";
import { connectionsShown } from "./shown.ts";

const TICKET = "ticket.created";
const STOPPED = { data: { reason: "watch_stopped" } };

async function connected(t) {
  const site = await startSite(t);
  const visitor = await site.signIn("ada");
  const agent = site.mcp((await (await registerClient(site)).connect(visitor)).access_token);
  /** Watches are written down a moment after they are asked for. */
  const list = () => site.pass(0).then(() => visitor.open(`${site.url}/connections`));
  const wait = (input) => agent.call("tools/call", { name: "wait_for_events", arguments: input });
  const emit = (title) => site.wakeline().emit(TICKET, { title, priority: "high" });
  return { site, agent, list, wait, emit };
}

const watchesShown = async (site) => (await connectionsShown(site, await site.signIn("ada")))[0].watches;

test("polls, streams and waits are shown in plain words, once each however they are spelled", async (t) => {
  const { site, agent, list, wait } = await connected(t);
  for (const priority of [
    ["low", "high"],
    ["high", "low"],
  ])
    await agent.poll(TICKET, null, { arguments: { priority } });
  await agent.send("events/stream", { name: "invoice.paid" });
  await wait({ event: TICKET, arguments: { priority: [..."abcdefg"] }, waitSeconds: 0 });
  const { text } = await list();
  assert.match(text, /An invoice is paidIt keeps a line openAsked just now/);
  assert.match(text, /A ticket is openedPriority: high, lowIt checks now and then/);
  assert.match(text, /Priority: a, b, c, d, e and 2 moreIt waits for the next one/);
  assert.equal((await watchesShown(site)).length, 3);
  assert.doesNotMatch((await (await site.signIn("bob")).open(`${site.url}/connections`)).text, /is opened/);
});

test("a stopped webhook ends, and its renewal is refused, also after a restart, until it is allowed again", async (t) => {
  const { site, agent, list } = await connected(t);
  const subscribe = () => agent.subscribe(TICKET, site.receiver.delivery());
  await subscribe();
  assert.match((await (await list()).submit("/connections/stop")).text, /Stopped by you/);
  await until(() => site.pass(100).then(() => site.receiver.controls("terminated").length));
  await site.restart();
  await assert.rejects(subscribe(), STOPPED);
  await agent.subscribe(TICKET, site.receiver.delivery("/another-watch"));
  await (await list()).submit("/connections/allow");
  await subscribe();
  await site.expectDelivery();
});

test("stopping a watch ends its open stream and wait, refuses its polls, and leaves other watches alone", async (t) => {
  const { site, agent, list, wait, emit } = await connected(t);
  const { cursor } = await agent.poll(TICKET);
  const stream = (await agent.send("events/stream", { name: TICKET })).text();
  const waiting = assert.rejects(wait({ event: TICKET }), STOPPED);
  const page = await list();
  await page.submit("/connections/stop");
  await emit("After the stop");
  await waiting;
  assert.match(await stream, /terminated.*watch_stopped/);
  assert.doesNotMatch(await stream, /After the stop/);
  await assert.rejects(agent.poll(TICKET, cursor), STOPPED);
  assert.equal((await agent.poll(TICKET, cursor, { arguments: { priority: "high" } })).events.length, 1);

  await list();
  await site.pass(8 * DAY);
  await until(async () => (await watchesShown(site)).length === 1);
  assert.match((await list()).text, /Stopped by you/);
});

test("nobody stops or allows another's watch", async (t) => {
  const { site, agent, list } = await connected(t);
  await agent.poll(TICKET);
  await (await list()).submit("/connections/stop");
  const [stopped] = await watchesShown(site);
  const { id: live } = await agent.subscribe(TICKET, site.receiver.delivery());

  await site.mcp(site.wakeline().createKey("bob")).poll(TICKET);
  await site.pass(0);
  const bobs = await (await site.signIn("bob")).open(`${site.url}/connections`);
  await bobs.submit("/connections/stop", { watch: live });
  await (await bobs.submit("/connections/stop")).submit("/connections/allow", { watch: stopped });
  await assert.rejects(agent.poll(TICKET), STOPPED);
  await site.expectDelivery();
});

test("a poll that is under way when its connection ends brings nothing", async (t) => {
  const { site, agent, list, emit } = await connected(t);
  const { cursor } = await agent.poll(TICKET);
  await emit("Secret");
  const question = await (await list()).follow("End connection");
  let release;
  site.host.delayNext = new Promise((resolve) => (release = resolve));
  const polling = assert.rejects(agent.poll(TICKET, cursor), { data: { reason: "connection_ended" } });
  await until(() => !site.host.delayNext);
  assert.match((await question.submit("/connections/end")).text, /No more events/);
  release();
  await polling;
});

test("a client that asks for something else each time leaves a bounded list", async (t) => {
  const { site, agent } = await connected(t);
  for (let n = 0; n < 120; n++) await agent.poll(TICKET, null, { arguments: { priority: String(n) } });
  await site.pass(0);
  assert.equal((await watchesShown(site)).length, 100);
});

const VOUCHERS = {
  async authenticate(t) {
    const authenticate = () => {
      if (site.host.down) throw new Error("the session store is down");
      return { subject: "ada" };
    };
    const site = await startSite(t, { authenticate });
    return [site, "the-hosts-token"];
  },
  async subjectQuery(t) {
    const [{ origin, documents }, signer] = [await serveDocuments(t), await createSigner()];
    documents.set("/keys", { keys: [signer.jwk] });
    const subjectQuery = "SELECT id AS subject FROM emails WHERE address = :claim";
    const outside = { issuer: origin, jwksUri: `${origin}/keys`, scopes: { mcp: "all" }, subjectQuery };
    const site = await startSite(t, { auth: { outside } });
    const claims = {
      iss: origin,
      aud: `${site.url}/mcp`,
      sub: "ada@example.com",
      scope: "mcp",
      exp: 2 ** 33,
    };
    return [site, await signer.sign(claims)];
  },
};

for (const [name, start] of Object.entries(VOUCHERS)) {
  test(`a lease that lapses while ${name} cannot answer loses nothing; one that is let lapse starts afresh`, async (t) => {
    const [site, token] = await start(t);
    const subscribe = () =>
      site.mcp(token).subscribe(TICKET, site.receiver.delivery(), { ttlMs: 10 * MINUTE });
    const emit = (title) => site.wakeline().emit(TICKET, { title, priority: "high" });
    const titles = () => site.receiver.events().map(({ data }) => data.title);
    await subscribe();
    await site.expectDelivery();
    await until(() => site.rows("SELECT 1 FROM attempts").length);

    site.host.down = true;
    await emit("Pending");
    await assert.rejects(subscribe(), { status: 503 });
    await site.pass(0);
    await site.pass(HOUR);
    await emit("After the lapse");
    await site.restart();
    site.host.down = false;
    await site.pass(MINUTE);
    assert.deepEqual(endsIn(site.log), ["lapsed"]);
    assert.equal((await subscribe()).truncated, false);
    await until(() => site.pass(100).then(() => titles().length === 3));

    await site.pass(HOUR);
    await emit("While nobody wanted it");
    await subscribe();
    await site.expectDelivery();
    assert.deepEqual(titles().sort(), ["After the lapse", "Help", "Help", "Pending"]);
  });
}
