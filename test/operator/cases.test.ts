// What an operator reads in Chromium when something is amiss, on two busy teams and an app that is asked by its API.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { reply } from "../support/app-api.ts";
import { openPage, withoutBrowser as skip } from "../support/browser.ts";
import { handsOn, serveTeams } from "../support/teams.ts";
import { until } from "../support/wait.ts";

/** Bob always has a webhook that works. `answers` is what the receiver says to Ada's. */
async function operate(t, name, { request = {}, edit = undefined } = {}) {
  const site = await serveTeams(t, { edit });
  const { key } = createKey(new Connections(site.store, site.clock), { role: "admin", subject: null });
  const page = await openPage(t, { extraHTTPHeaders: { authorization: `Bearer ${key}` } });
  const hands = handsOn(page);
  const ada = site.as("1");
  const subscribe = () => ada.subscribe(name, site.receiver.delivery("/ada"), request);
  const { id } = await subscribe();
  await site.as("2").subscribe(name, site.receiver.delivery("/bob"));
  // The overview waits for its check only briefly.
  const read = (path) =>
    until(async () => {
      const text = await page.goto(`${site.url}/admin${path}`).then(hands.text);
      return !text.includes("The check is still waiting") && text;
    }, "the check has ended");
  return {
    ...{ site, page, ada, id, subscribe, read, ...hands },
    answer(status, headers = {}) {
      site.receiver.respond = ({ path }, response) =>
        path === "/ada" ? response.writeHead(status, headers).end() : 200;
    },
    happen: (...authors) => site.open(...authors).then(site.settle),
    /** The verdict on Ada, after its colour. */
    async why() {
      await read("/why?subject=1");
      const verdict = page.locator(".notice").first();
      return `${await verdict.getAttribute("class")}: ${await verdict.innerText()}`;
    },
    async find(path, label, text) {
      await read(path);
      await page.getByLabel(label).fill(text);
      await Promise.all([page.waitForNavigation(), hands.press("Find")]);
      return page.locator("tbody tr").count();
    },
  };
}

test("an app that has come to refuse someone everything is not green, and one that is down is named", {
  skip,
}, async (t) => {
  const { site, happen, why, text, read } = await operate(t, "created");
  await happen(1, 2, 2, 1);
  assert.match(await why(), /good: Nothing is broken/);
  assert.match(await text(), /Of the last 4 events: 2 they may not see, 2 sent/);

  site.app.intercept = ({ url, user }, response) => user === 1 && url !== "/me" && reply(response, {}, 403);
  await happen(1, 2, 1, 1);
  assert.match(await why(), /warn: No cause is certain.*last 4 events.*the app refused them get_ticket/);
  assert.match(await text(), /6 they may not see \(the last 4 in a row\), 2 sent/);

  const webPage = (status) => (_, response) =>
    response.writeHead(status, { "content-type": "text/html" }).end("Later");
  for (const outage of [() => 502, webPage(200), webPage(403)]) {
    site.app.intercept = outage;
    await site.open(1);
    await site.pass(11 * MINUTE);
    assert.match(await why(), /bad: Cause: host. The app's API does not answer/);
    assert.doesNotMatch(await text(), /link a token/i);
    assert.match(await read(""), /Something is wrong\s+The app's API/);
    assert.doesNotMatch(await text(), /link a (token|new one)/i);
  }
});

test("tokens that are all refused at once are not blamed on one person", { skip }, async (t) => {
  const { site, why } = await operate(t, "created");
  site.app.intercept = (_, response) => reply(response, { message: "Blocked" }, 403);
  await site.open(1, 2);
  await site.passUntil(() => site.rows("SELECT 1 FROM accounts WHERE refusedAt").length === 2);
  assert.match(await why(), /Cause: account. All 2 linked tokens are refused, by the app or by something/);
});

test("a team that was lost before the first event is not green, and is no cause of a receiver's failure", {
  skip,
}, async (t) => {
  const { site, happen, why, answer } = await operate(t, "byTeam");
  site.db.exec("DELETE FROM memberships WHERE team = 1");
  await happen(2, 1);
  assert.match(await why(), /warn: No cause is certain.*it needs team 1/);

  site.db.exec("INSERT INTO memberships VALUES (1, 1)");
  await happen(1);
  site.db.exec("UPDATE memberships SET team = 2");
  await happen(1);
  assert.match(await why(), /bad: Cause: scope. They held team 1/);
  answer(500);
  await site.open(2, 1);
  await site.passUntil(() => site.rows("SELECT 1 FROM attempts WHERE status = 500").length);
  assert.match(await why(), /bad: Cause: attempts. 1 event being retried.*HTTP 500/);
});

test("a test does not hide a wrong filter, and every id on a page can be searched for", {
  skip,
}, async (t) => {
  const edit = ({ events }) => {
    events.byTeam.detect = { ...events.byTeam.detect, key: ["team", "id"] };
  };
  const request = { arguments: { title: "Of user one" } };
  const { site, page, id, happen, why, press, find } = await operate(t, "byTeam", { request, edit });
  await happen(1, 2, 2);
  assert.equal(await find("/subscriptions", "Subscription id", id), 1);
  await page.getByRole("cell").getByText(id).waitFor();
  await press("Send test");
  await site.passUntil(() => site.rows("SELECT 1 FROM attempts WHERE kind = 'test'").length);
  assert.match(await why(), /bad: Cause: filter.*has title "Of user 1"/);

  await find("/deliveries", "User id", "1");
  assert.equal(
    await find("/deliveries", "Item or event id", await page.getByText("evt_test_").innerText()),
    1,
  );
  await find("/deliveries", "User id", "2");
  const key = await page.locator("td strong").first().innerText();
  assert.match(key, /^2, \d$/);
  for (const path of ["/deliveries", "/events"]) assert.equal(await find(path, "Item or event id", key), 1);
});

test("a 429 is a retry, Friday's loss still shows on Monday, and lapsed leases are not green", {
  skip,
}, async (t) => {
  const { site, page, subscribe, happen, answer, why, read, press, see } = await operate(t, "created");
  answer(429, { "retry-after": "3600" });
  await site.open(1, 2);
  await site.passUntil(() => site.rows("SELECT 1 FROM attempts WHERE status = 429").length);
  assert.match(await read("/deliveries?subject=1"), /retrying\s+HTTP 429, asked to wait/);
  assert.match(await read(""), /Needs a look\s+The receiver has asked for a pause for 1 subscription/);
  assert.match(await why(), /Cause: attempts.*HTTP 429.*The next attempt is in \d/);
  answer(410);
  await site.pass(HOUR);
  await site.passUntil(() => site.rows("SELECT 1 FROM attempts WHERE status = 410").length);
  assert.match(await read(""), /Something is wrong\s+1 lost event can be redelivered/);

  answer(200);
  for (let halfDays = 0; halfDays < 6; halfDays++) {
    site.clock.jump(DAY / 2);
    await subscribe();
  }
  await happen(1);
  assert.match(await why(), /Cause: attempts. 1 event lost/);
  assert.match(await read(""), /Needs a look\s+1 lost event can be redelivered/);
  await page.getByRole("link", { name: "Show" }).first().click();
  await press("Redeliver 1 lost event");
  await site.passUntil(() => site.rows("SELECT 1 FROM outbox").length === 0);
  assert.match(await why(), /Nothing is broken/);

  site.clock.jump(2 * DAY);
  await site.wakeline().sweep();
  assert.match(await read(""), /Needs a look\s+No webhook for created is left/);
  assert.match(await why(), /Cause: lease/);
  await read("/person?subject=1");
  await page.getByText("Offboard…").click();
  await press("Yes, offboard");
  await see("Offboarded");
  assert.match(await why(), /They were offboarded just now. Nothing is to be mended/);
});

test("discarding a held import says how many go, and keeps another team's retry", { skip }, async (t) => {
  const edit = ({ events }) => Object.assign(events.byTeam, { holdOver: 5 });
  const { site, page, ada, answer, read, press, see } = await operate(t, "byTeam", { edit });
  const { cursor } = await ada.poll("byTeam");
  answer(500);
  await site.open(1);
  await site.passUntil(() => site.rows("SELECT 1 FROM outbox").length);
  await site.open(...Array(30).fill(2));
  await read("");
  const row = page.getByRole("row", { name: "byTeam" });
  await row.getByText("Discard all…").click();
  await see(/drops 30 held events and all else.*up to 1 queued webhook/);
  await row.getByText("Discard held…").click();
  await press("Yes, discard held");
  await see("Dropped 30 held events. Those who");

  answer(200);
  await site.pass(2 * MINUTE);
  await site.passUntil(
    () => site.rows("SELECT 1 FROM attempts WHERE kind = 'event' AND status = 200").length,
  );
  const polled = await ada.poll("byTeam", cursor);
  assert.deepEqual([polled.events.length, polled.truncated], [1, true]);
  assert.equal((await ada.poll("byTeam", polled.cursor)).truncated, false);
  assert.equal((await site.admin.events({ event: "byTeam" })).length, 1);
  await site.passUntil(() =>
    site.receiver.posts.some(({ path, body }) => path === "/bob" && body.type === "gap"),
  );
});

test("no code is made while the host cannot say who is a member", { skip }, async (t) => {
  const { site, page, read, press, see } = await operate(t, "byTeam");
  site.db.exec("ALTER TABLE users RENAME TO lost");
  await read("/people");
  await page.getByLabel("User id in").fill("99");
  await press("Make a sign-in code");
  await see("No code was made");
  assert.deepEqual(await site.admin.people({ state: "invited" }), []);
});
