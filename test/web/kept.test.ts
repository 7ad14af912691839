// What outlasts a sign-in, a firewall and a lapse, on two teams and an app that is asked by its API.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { endsIn } from "../support/admin.ts";
import { callTool, reply, TOKENS } from "../support/app-api.ts";
import { serveTeams } from "../support/teams.ts";
import { until } from "../support/wait.ts";

async function signIn(site, token) {
  const visitor = site.visitor();
  const open = () => visitor.open(`${site.url}/connections`);
  const { text } = await (await open()).submit("/sign-in/token", { token });
  return { isKept: /go on using/.test(text), reload: async () => (await open()).text };
}

async function tokenInUse(site) {
  await site.pass(MINUTE);
  await callTool(site.as("1"), "get_me");
  return site.app.requests.findLast(({ user }) => user).headers["x-api-key"];
}

test("signing in replaces a token that the app takes for a visitor, or that an earlier holder of the id left", async (t) => {
  const site = await serveTeams(t);
  site.app.tokens.set("second", 1).set("third", 1);
  site.app.intercept = ({ headers }, response) => headers["x-api-key"] === TOKENS[1] && reply(response, {});
  assert.equal((await signIn(site, "second")).isKept, false);
  assert.equal(await tokenInUse(site), "second");

  site.db.exec("UPDATE users SET joined = '2030-01-01' WHERE id = 1");
  site.app.requests.length = 0;
  assert.equal((await signIn(site, "third")).isKept, false);
  assert.ok(site.app.requests.every(({ headers }) => headers["x-api-key"] !== "second"));
});

test("signing in keeps a token on which the app is silent", async (t) => {
  const site = await serveTeams(t);
  site.app.tokens.set("second", 1);
  site.app.intercept = ({ headers }) => headers["x-api-key"] === TOKENS[1] && 502;
  assert.equal((await signIn(site, "second")).isKept, true);
});

test("a firewall's 403 in JSON costs no token and no event", async (t) => {
  const site = await serveTeams(t);
  site.app.tokens.set("read-only", 1);
  const [ada, bob] = [await signIn(site, TOKENS[1]), await signIn(site, TOKENS[2])];
  async function behindFirewall(work) {
    site.app.intercept = (_, response) => reply(response, { message: "Blocked" }, 403);
    await work();
    site.app.intercept = () => undefined;
    await site.pass(MINUTE);
  }

  await behindFirewall(() => Promise.all([ada.reload(), bob.reload()]));
  assert.equal((await signIn(site, "read-only")).isKept, true);
  assert.equal(await tokenInUse(site), TOKENS[1]);
  await until(async () => /Linked/.test(await bob.reload()), "Bob's page finds that his token works");

  for (const subject of ["1", "2"])
    await site.as(subject).subscribe("created", site.receiver.delivery(`/${subject}`));
  await behindFirewall(async () => {
    await site.open(1, 2);
    await site.passUntil(() => site.rows("SELECT 1 FROM accounts WHERE refusedAt").length === 2);
  });
  await site.settle();
  for (const subject of ["1", "2"]) {
    const events = await site.receiver.waitForEvents(1, `/${subject}`);
    assert.deepEqual(
      events.map(({ data }) => data.title),
      [`Of user ${subject}`],
    );
  }
});

/** Ada's webhook fails while an event is owed. `lapse` lets its lease run out, and mends the receiver. */
async function owing(t) {
  const site = await serveTeams(t, { edit: ({ events }) => Object.assign(events.byTeam, { holdOver: 5 }) });
  const ada = site.as("1");
  const subscribe = () => ada.subscribe("byTeam", site.receiver.delivery(), { ttlMs: 10 * MINUTE });
  await subscribe();
  site.receiver.respond = () => 500;
  return {
    ...{ site, subscribe },
    async owe() {
      await site.open(1, 2);
      await site.passUntil(() => site.rows("SELECT 1 FROM outbox").length);
    },
    async lapse() {
      await site.pass(HOUR);
      await site.passUntil(() => endsIn(site.log).includes("lapsed"));
      site.receiver.respond = () => 200;
      site.receiver.posts.length = 0;
    },
  };
}

test("a lapsed lease is not sent what its person may no longer see", async (t) => {
  const { site, subscribe, owe, lapse } = await owing(t);
  await owe();
  await lapse();
  site.db.exec("UPDATE memberships SET team = 2 WHERE user = 1");
  await subscribe();
  await site.settle();
  assert.deepEqual(
    (await site.admin.deliveries()).filter(({ details }) => details?.includes("HTTP 200")),
    [],
  );
  assert.deepEqual(site.receiver.events(), []);
  assert.match(await site.admin.text("/why?subject=1"), /1 they could no longer see at their turn/);

  site.clock.jump(9 * DAY);
  await site.restart();
  await site.passUntil(() => site.pass(HOUR).then(() => site.rows("SELECT 1 FROM withheld").length === 0));
});

test("a lapsed lease hears of a gap once what it was owed has expired", async (t) => {
  const { site, subscribe, owe, lapse } = await owing(t);
  await owe();
  await lapse();
  await site.pass(9 * DAY);
  assert.equal((await subscribe()).truncated, true);
});
