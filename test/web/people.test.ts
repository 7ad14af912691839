// A person's pages in Chromium, on two teams and an app that is asked by its API.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { endsIn } from "../support/admin.ts";
import { callTool, reply, TOKENS } from "../support/app-api.ts";
import { withoutBrowser as skip } from "../support/browser.ts";
import { listen } from "../support/identity.ts";
import { serveTeams } from "../support/teams.ts";
import { until } from "../support/wait.ts";
import { onPhone } from "./phone.ts";

test("a second token signs in, and replaces only a dead one, or when the person chooses", {
  skip,
}, async (t) => {
  const site = await serveTeams(t);
  site.app.tokens.set("read-only", 1).set("the-third", 1);
  const ada = site.as("1");
  const tokenInUse = async () => {
    await callTool(ada, "get_me");
    return site.app.requests.findLast(({ user }) => user).headers["x-api-key"];
  };
  const { page, see, typeToken } = await onPhone(t, site, "read-only");
  await see("go on using the token that you linked before");
  assert.equal(await tokenInUse(), TOKENS[1]);

  await page.locator("summary", { hasText: "Replace the token" }).click();
  await typeToken("read-only", "Link token");
  await see("Your token is linked");
  assert.equal(await tokenInUse(), "read-only");

  site.app.tokens.delete("read-only");
  assert.doesNotMatch(await (await onPhone(t, site, "the-third")).text(), /go on using/);
  assert.equal(await tokenInUse(), "the-third");
});

test("a revoked token, a silent app, a closed stream and a lost account all show", { skip }, async (t) => {
  const site = await serveTeams(t);
  const stream = await site.as("1").send("events/stream", { name: "byTeam" });
  const { page, text } = await onPhone(t, site);
  const reloaded = () => page.reload().then(text);
  assert.match(await reloaded(), /keeps a line open.*Linked as user1/s);

  await stream.body.cancel();
  site.clock.jump(2 * DAY);
  site.app.tokens.clear();
  // The page waits for the app only briefly.
  await until(async () => /no longer accepts/.test(await reloaded()), "the app's word has come");
  assert.match(await text(), /no longer accepts your token.*Its line is closed\s+Asked 2 days ago/s);

  site.db.exec("DELETE FROM users WHERE id = 1");
  assert.match(await reloaded(), /Your account has no access to Acme Desk now/);

  site.app.tokens.set(TOKENS[2], 2);
  const bob = await onPhone(t, site, TOKENS[2]);
  site.app.intercept = () => 502;
  assert.match(await bob.page.reload().then(bob.text), /not answering, so your token could not be checked/);
});

test("events that wait for a token outlast the lease, or are a gap at another address", {
  skip,
}, async (t) => {
  const site = await serveTeams(t);
  const [ada, moved] = [site.as("1"), site.as("1")];
  const subscribe = (client, path) =>
    client.subscribe("created", site.receiver.delivery(path), { ttlMs: 10 * MINUTE });
  await subscribe(ada, "/same");
  await subscribe(moved, "/old");
  site.app.tokens.delete(TOKENS[1]);
  site.app.tokens.set("a-new-token", 1);
  await site.open(1, 2);
  await site.passUntil(() => site.rows("SELECT 1 FROM accounts WHERE refusedAt").length);
  await site.pass(HOUR);
  await site.passUntil(() => endsIn(site.log).filter((reason) => reason === "lapsed").length === 2);

  const { see, text } = await onPhone(t, site, "a-new-token");
  await see("Your assistant did not renew it");
  assert.doesNotMatch(await text(), /\d+ (events?|queued|waiting)/);
  assert.equal((await subscribe(ada, "/same")).truncated, false);
  assert.equal((await subscribe(moved, "/new")).truncated, true);
  await site.settle();
  assert.deepEqual(
    site.receiver.events().map(({ data }) => data.title),
    ["Of user 1"],
  );
});

test("Stop, Allow again and Save say what they did, where it was done", { skip }, async (t) => {
  const site = await serveTeams(t);
  const ada = site.as("1");
  for (const path of ["/one", "/two"]) await ada.subscribe("created", site.receiver.delivery(path));
  // Newer connections stand above it.
  for (let count = 0; count < 3; count++) await site.as("1").eventNames();
  const { page, press } = await onPhone(t, site);
  async function seeInView(words) {
    const { y } = await page.getByRole("status").filter({ hasText: words }).boundingBox();
    assert.ok(y >= 0 && y < 600 && (await page.evaluate("scrollY")) > 0, `${words} at ${y}`);
  }
  const { width, height } = await page.getByRole("button", { name: "Stop" }).first().boundingBox();
  assert.ok(width >= 44 && height >= 44, `${width} × ${height}`);

  for (const _ of ["/one", "/two"]) {
    await Promise.all([page.waitForNavigation(), press("Stop")]);
    await seeInView("Stopped. It gets nothing more");
  }
  const rows = await page.getByRole("row").filter({ hasText: "Stopped by you" }).allInnerTexts();
  assert.equal(new Set(rows).size, 2);
  for (const row of rows) assert.match(row, /Sent to 127\.0\.0\.1/);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);

  await press("Allow again");
  await seeInView(
    /ask your assistant to watch for it again.*also gets what happened while the watch was stopped/,
  );
  await page.getByRole("link", { name: "Change" }).last().click();
  await press("Save");
  await seeInView("Saved.");
});

test("a token with too few permissions is told so, and the page of a wrong one can be opened again", {
  skip,
}, async (t) => {
  const site = await serveTeams(t, {
    edit: ({ api }) => Object.assign(api.whoami, { alsoGet: ["/search"] }),
  });
  site.app.tokens.set("no-search", 1).set("no-account", 1);
  site.app.intercept = ({ url, headers: { "x-api-key": token } }, response) => {
    if (token === (url === "/me" ? "no-account" : "no-search"))
      return reply(response, { error: "scope" }, 403);
    return url === "/search" && reply(response, [{ id: 1 }]);
  };
  const { page, see, text, typeToken } = await onPhone(t, site, null);
  for (const token of ["no-search", "no-account"]) {
    await typeToken(token);
    assert.match(await text(), /too few permissions/);
    assert.doesNotMatch(await text(), /Copy it again/);
  }
  await page.goto(page.url());
  await typeToken(TOKENS[1]);
  await page.getByText("Replace the token").click();
  await typeToken("mistyped", "Link token");
  await see("Copy it again");
  assert.equal((await page.goto(`${site.url}/account/link`)).status(), 200);
  await typeToken(TOKENS[1], "Link token");
  await see("Your token is linked");
});

test("a browser at localhost is taken to the address at which the forms work", { skip }, async (t) => {
  const site = await serveTeams(t);
  const { page, see, typeToken } = await onPhone(
    t,
    { url: site.url.replace("127.0.0.1", "localhost") },
    null,
  );
  assert.equal(page.url(), `${site.url}/connections`);
  await typeToken(TOKENS[1]);
  await see("Signed in as Ada");
});

test("a provider's page of maintenance is no refusal, whatever its status", { skip }, async (t) => {
  let status: number;
  const provider = createServer((_, response) =>
    response.writeHead(status, { "content-type": "text/html", location: "/later" }).end("<h1>Back soon</h1>"),
  );
  const openid = { issuer: await listen(t, provider), clientId: "wakeline", label: "Acme ID" };
  const { page, press, text } = await onPhone(t, await serveTeams(t, { auth: { openid } }), null);
  for (status of [200, 302, 403, 404, 503]) {
    await Promise.all([page.waitForNavigation(), press("Sign in with Acme ID")]);
    assert.match(await text(), /Acme ID is not answering/, String(status));
  }
});
