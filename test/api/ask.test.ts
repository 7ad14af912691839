import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { callTool, openApiDesk, TOKENS } from "../support/app-api.ts";
import { titlesOf } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";

const ticket = (id, author, title, isOpen = 0) =>
  `INSERT INTO tickets VALUES (${id}, ${author}, ${author}, '${title}', ${isOpen});`;
const HELD = { code: -32603 };

/** Ada and Bob, each with a webhook and a cursor. */
async function watching(t, edit?, settings?) {
  const desk = await openApiDesk(t, edit, settings);
  const [ada, bob] = ["1", "2"].map(desk.as);
  await ada.subscribe("created", desk.receiver.delivery("/ada"));
  const { cursor } = await bob.subscribe("created", desk.receiver.delivery("/bob"));
  await desk.clock.advance(250);
  const hooked = (path) => titlesOf({ events: desk.receiver.events(path) }).sort();
  const whenHooked = (path, count) =>
    until(() => desk.clock.advance(SECOND).then(() => hooked(path).length >= count && hooked(path)));
  const asked = (url) => desk.app.requests.filter((request) => request.url === url);
  return { desk, ada, bob, cursor, hooked, whenHooked, asked };
}

test("an event reaches those for whom its tool's request succeeds, and no workspace key", async (t) => {
  const { desk, ada, bob, cursor, whenHooked } = await watching(t);
  await desk.run(ticket(1, 1, "Hers") + ticket(2, 2, "His") + ticket(3, 1, "Open", 1));
  assert.deepEqual(
    [await whenHooked("/ada", 2), await whenHooked("/bob", 2)],
    [
      ["Hers", "Open"],
      ["His", "Open"],
    ],
  );
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["Hers", "Open"]);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His", "Open"]);
  const workspace = desk.keyFor({ role: "workspace", subject: null, acts: "all" });
  assert.deepEqual([await workspace.eventNames(), await workspace.toolNames()], [[], []]);
});

test("the app is not asked about a poller until they poll, and they then get the row as it is", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run(ticket(1, 1, "SECRET") + ticket(2, 2, "Deleted"));
  assert.deepEqual(desk.app.requests, []);
  desk.db.exec("UPDATE tickets SET title = 'Public', isOpen = 1; DELETE FROM tickets WHERE id = 2");
  assert.deepEqual(titlesOf(await bob.poll("created", cursor, { arguments: { title: "SECRET" } })), []);
  assert.deepEqual(desk.app.requests, [], "filters go first");
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["Public"]);
});

test("the answer that a live webhook got is kept: a yes vouches for the recorded values, and a no stands", async (t) => {
  const { desk, ada, bob, cursor } = await watching(t);
  await desk.run(ticket(1, 1, "SECRET") + ticket(2, 1, "Open", 1));
  await Promise.all([desk.receiver.waitForEvents(2, "/ada"), desk.receiver.waitForEvents(1, "/bob")]);
  await desk.restart(() => desk.db.exec("UPDATE tickets SET title = 'Renamed', isOpen = 1"));
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["SECRET", "Open"]);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["Open"]);
});

test("arguments come from the row as it is, so a name that is used again does not answer for it", async (t) => {
  const desk = await openApiDesk(t, ({ events, tools }) => {
    events.created.detect.query = "SELECT id, title, team AS ALIAS FROM tickets";
    Object.assign(tools.get_ticket, { input: { alias: "integer" }, get: "/tickets/{alias}" });
  });
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run("INSERT INTO tickets VALUES (1, 5, 1, 'SECRET', 0)");
  desk.db.exec("UPDATE tickets SET team = 1; INSERT INTO tickets VALUES (5, NULL, 2, 'His', 0)");
  await desk.wakeline.sweep();
  assert.deepEqual((await bob.poll("created", cursor)).events, []);
  assert.deepEqual([...new Set(desk.app.requests.map(({ url }) => url))], ["/tickets/1", "/me"]);
});

test("a SQL scope narrows first, and one person's subscriptions share a request and a whoami", async (t) => {
  const { desk, bob, whenHooked, asked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { scope: { team: "team" } }),
  );
  for (let i = 0; i < 5; i++) await bob.subscribe("created", desk.receiver.delivery(`/more/${i}`));
  await desk.clock.advance(250);
  await desk.run(
    `${ticket(1, 2, "His", 1)} INSERT INTO tickets VALUES (2, 2, 1, 'No', 0), (3, 2, 1, 'No', 0)`,
  );
  await desk.receiver.waitForEvents(6);
  assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
  assert.deepEqual(
    asked("/tickets/1").map(({ user }) => user),
    [2],
  );
  assert.deepEqual([asked("/tickets/2").length, asked("/me").length], [2, 2], "a first refusal is repeated");
});

for (const [what, answer] of Object.entries({
  "a 500": () => 500,
  "a 429": () => 429,
  "a redirect": (response) => response.writeHead(302, { location: "/tickets/2" }).end(),
  "a page that is not JSON": (response) => response.end("<html>Sign in</html>"),
  "a dropped connection": (response) => response.destroy(),
  "an endless answer": (response) => response.end(`"${"x".repeat(5_000_000)}"`),
})) {
  test(`${what} is no answer: that event waits, and arrives once there is one`, async (t) => {
    const { desk, ada, cursor, whenHooked } = await watching(t);
    desk.app.intercept = ({ url }, response) => url === "/tickets/1" && answer(response);
    await desk.run(ticket(1, 1, "First"));
    await assert.rejects(ada.poll("created", cursor), HELD);
    assert.deepEqual(desk.receiver.events(), []);
    desk.app.intercept = () => undefined;
    assert.deepEqual(await whenHooked("/ada", 1), ["First"]);
    assert.deepEqual(
      [desk.receiver.controls("gap"), desk.app.requests.filter(({ url }) => url === "/tickets/2")],
      [[], []],
    );
  });
}

for (const [what, [status, type, body]] of Object.entries({
  "a bare 404": [404],
  "a 404 in plain text": [404, "text/plain", "404 page not found"],
  "a 404 in JSON": [404, "application/json", '{"message":"no route"}'],
  "a 403 page": [403, "text/html", "<html>Back soon</html>"],
})) {
  test(`${what} from a proxy loses no event, though the app is back in time for whoami`, async (t) => {
    const { desk, bob, cursor, whenHooked } = await watching(t);
    await desk.run(ticket(1, 1, "Hers"));
    assert.deepEqual((await bob.poll("created", cursor)).events, []);

    let isDeploying = true;
    desk.app.intercept = ({ url, user }, response) => {
      if (user !== 2) return undefined;
      isDeploying &&= url !== "/me";
      return isDeploying && response.writeHead(status, type && { "content-type": type }).end(body);
    };
    await desk.run(ticket(2, 2, "His"));
    assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
    assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
  });
}

/** `pollOver(id)` has Bob poll past a new ticket of Ada's, and returns the requests that this took. */
async function refusing(t) {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  let { cursor } = await bob.poll("created");
  async function pollOver(id) {
    await desk.run(ticket(id, 1, "Hers"));
    const page = await bob.poll("created", cursor);
    assert.deepEqual(page.events, []);
    cursor = page.cursor;
    return desk.app.requests.splice(0).map(({ url }) => url);
  }
  return { desk, pollOver };
}

test("a refusal in the app's own words is asked about twice only once an hour", async (t) => {
  const { desk, pollOver } = await refusing(t);
  assert.deepEqual(await pollOver(1), ["/tickets/1", "/me", "/tickets/1", "/me"]);
  assert.deepEqual(await pollOver(2), ["/tickets/2", "/me"]);
  await desk.clock.advance(HOUR);
  assert.equal((await pollOver(3)).length, 4);
});

test("a refusal that is not JSON, or that came only once, is not taken for the app's own words", async (t) => {
  const { desk, pollOver } = await refusing(t);
  desk.app.intercept = ({ url }) => url !== "/me" && 404;
  for (const id of [1, 2]) assert.equal((await pollOver(id)).length, 4);

  const gateway = (response) => response.writeHead(404, { "content-type": "application/json" }).end("{}");
  for (const [id, nth] of [
    [3, 1],
    [4, 3],
    [5, 1],
  ]) {
    desk.app.intercept = (_, response) => desk.app.requests.length === nth && gateway(response);
    assert.equal((await pollOver(id)).length, 4);
  }
});

test("a token that is taken for a visitor's for one request loses no event", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run(ticket(1, 2, "His"));
  desk.app.tokens.delete(TOKENS[2]);
  desk.app.intercept = () => void desk.app.tokens.set(TOKENS[2], 2);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
});

test("a dead token that nobody has noticed gets only what a visitor may see, and loses nothing", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  desk.app.tokens.delete(TOKENS[2]);
  await desk.run(ticket(1, 1, "Open", 1));
  const page = await bob.poll("created", cursor);
  assert.deepEqual(titlesOf(page), ["Open"]);
  await desk.run(ticket(2, 1, "Hers") + ticket(3, 2, "His"));
  await assert.rejects(bob.poll("created", page.cursor), HELD);
  desk.app.tokens.set("a-new-token-of-bobs", 2);
  desk.link("2", "a-new-token-of-bobs");
  assert.deepEqual(titlesOf(await bob.poll("created", page.cursor)), ["His"]);
});

test("an item that stays unanswered holds the cursor but no other event, and after an hour becomes a gap", async (t) => {
  const { desk, ada, cursor, whenHooked, asked } = await watching(t);
  desk.app.intercept = ({ url }) => url === "/tickets/2" && 500;
  await desk.run(ticket(1, 1, "Before") + ticket(2, 1, "Broken") + ticket(3, 1, "After"));
  assert.deepEqual(await whenHooked("/ada", 2), ["After", "Before"]);
  const page = await ada.poll("created", cursor);
  assert.deepEqual([titlesOf(page), page.truncated], [["Before"], false]);
  const before = asked("/tickets/2").length;
  await desk.clock.advance(58 * MINUTE);
  for (let i = 0; i < 10; i++) await assert.rejects(ada.poll("created", page.cursor), HELD);
  assert.ok(asked("/tickets/2").length <= before + 2, "it is asked about after growing pauses");

  await desk.clock.advance(3 * MINUTE);
  const rest = await ada.poll("created", page.cursor);
  assert.deepEqual([titlesOf(rest), rest.truncated], [["After"], true]);
  await until(() => desk.clock.advance(SECOND).then(() => desk.receiver.controls("gap", "/ada").length));
});

test("a clock set far back does not strand an event that waits for the app's answer", async (t) => {
  const { desk, whenHooked } = await watching(t);
  desk.app.intercept = ({ url }) => url === "/tickets/2" && 500;
  await desk.run(ticket(1, 1, "Before") + ticket(2, 1, "Late") + ticket(3, 1, "After"));
  await whenHooked("/ada", 2);
  await until(() => desk.stored("SELECT 1 FROM outbox WHERE attempts = 0").length > 0);
  desk.app.intercept = () => undefined;
  desk.clock.jump(-400 * DAY);
  assert.deepEqual(await whenHooked("/ada", 3), ["After", "Before", "Late"]);
});

test("an app that is down for hours makes no gap", async (t) => {
  const { desk, ada, cursor, whenHooked } = await watching(t);
  desk.app.intercept = () => 502;
  await desk.run(ticket(1, 1, "First"));
  for (let hour = 0; hour < 3; hour++) {
    await assert.rejects(ada.poll("created", cursor), HELD);
    await desk.clock.advance(HOUR);
  }
  desk.app.intercept = () => undefined;
  assert.deepEqual([await whenHooked("/ada", 1), desk.receiver.controls("gap")], [["First"], []]);
});

test("a dead token holds that person's events and nobody else's, until they link again", async (t) => {
  const { desk, bob, cursor, hooked, whenHooked } = await watching(t);
  desk.app.tokens.delete(TOKENS[2]);
  await desk.run(ticket(1, 1, "Hers") + ticket(2, 2, "His"));
  assert.deepEqual(await whenHooked("/ada", 1), ["Hers"]);
  await assert.rejects(bob.poll("created", cursor), {
    message: /no longer accepts.*\/connections/,
    data: { reason: "account_not_linked", retryable: true },
  });
  const { isError, content } = await callTool(bob, "get_ticket", { id: 2 });
  assert.deepEqual([isError, /link their account/.test(content[0].text), hooked("/bob")], [true, true, []]);

  desk.app.tokens.set("a-new-token-of-bobs", 2);
  desk.link("2", "a-new-token-of-bobs");
  assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
});

test("a token that the app refused only for a while works again by itself", async (t) => {
  const { desk, bob, cursor, whenHooked } = await watching(t);
  desk.app.intercept = () => 401;
  await desk.run(ticket(1, 2, "His"));
  await assert.rejects(bob.poll("created", cursor), HELD);
  desk.app.intercept = () => undefined;
  await desk.clock.advance(10 * MINUTE);
  assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
});

test("a linked token is not the next holder's of its id", async (t) => {
  const { desk } = await watching(t);
  await desk.clock.advance(30 * SECOND);
  await desk.run(`${ticket(1, 2, "His")} UPDATE users SET name = 'Carol', joined = 'Friday' WHERE id = 2`);
  const { content } = await callTool(desk.as("2"), "get_ticket", { id: 1 });
  assert.match(content[0].text, /No token for the app is linked/);
  assert.ok(desk.app.requests.every(({ user }) => user !== 2));
});

test("tokens are in no file but under the key, in no log and in no answer; without the key, events wait", async (t) => {
  const { desk, bob, cursor } = await watching(t);
  await desk.run(ticket(1, 2, "His"));
  const me = JSON.stringify(await callTool(bob, "get_me"));
  const files = readdirSync(desk.dataDir)
    .filter((name) => name.includes(".db"))
    .map((name) => readFileSync(join(desk.dataDir, name), "latin1"));
  assert.match(me, /user2/);
  assert.deepEqual(
    [me, ...files, ...desk.logged].filter((text) => text.includes("token-of-")),
    [],
  );
  assert.equal(statSync(join(desk.dataDir, "wakeline.key")).mode & 0o777, 0o600);

  await desk.restart(() => rmSync(join(desk.dataDir, "wakeline.key")));
  await assert.rejects(bob.poll("created", cursor), {
    data: { reason: "account_not_linked", retryable: true },
  });
});

test("with {subject}, nobody links anything, and an app that ignores the header is not believed", async (t) => {
  const headers = { "X-Api-Key": TOKENS[1], "X-As": "{subject}" };
  const desk = await openApiDesk(t, ({ api }) => Object.assign(api, { headers }));
  const [ada, bob] = ["1", "2"].map(desk.as);
  const [{ cursor }] = [await ada.poll("created"), await bob.poll("created")];
  await desk.run(ticket(1, 1, "Hers"));
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["Hers"]);
  await assert.rejects(bob.poll("created", cursor), HELD);
  assert.doesNotMatch(JSON.stringify(await callTool(ada, "get_me")), /token-of-/);
});

test("after an edit of the key, an older event is neither lost nor judged by another row", async (t) => {
  const { desk, ada, bob, cursor } = await watching(t);
  await desk.run(`${ticket(1, 2, "His")} ${ticket(2, 1, "Hers")} ${ticket(3, 1, "Also hers")}`);
  await desk.clock.advance(SECOND);
  const { detect } = desk.config.events.created;
  await desk.restart(() =>
    Object.assign(detect, { query: "SELECT id, id + 1 AS n, title FROM tickets", key: "n" }),
  );
  const idsFor = async (client) => (await client.poll("created", cursor)).events.map(({ data }) => data.id);
  assert.deepEqual([await idsFor(ada), await idsFor(bob)], [[2, 3], [1]]);
});

/** Ada's cursor, before tickets 2 and 3 are folded into one event. She may see 2, and not 3, which is its last row. */
async function folded(t) {
  const desk = await openApiDesk(t, ({ events }) => {
    events.created.payload.team = "integer";
    Object.assign(events.created, { filters: [], coalesce: { by: ["team"], seconds: 10 } });
  });
  const ada = desk.as("1");
  await ada.poll("created");
  await desk.run(ticket(1, 1, "First"));
  const { cursor } = await ada.poll("created");
  await desk.run(`${ticket(2, 1, "Hers")} INSERT INTO tickets VALUES (3, 1, 2, 'His', 0)`);
  await desk.clock.advance(11 * SECOND);
  await desk.wakeline.sweep();
  return { desk, ada, cursor };
}

test("a coalesced event whose earlier row stays unanswered becomes a gap too", async (t) => {
  const { desk, ada, cursor } = await folded(t);
  desk.app.intercept = ({ url }) => url === "/tickets/2" && 500;
  for (let i = 0; i < 2; i++) {
    await assert.rejects(ada.poll("created", cursor), HELD);
    await desk.clock.advance(31 * MINUTE);
  }
  assert.equal((await ada.poll("created", cursor)).truncated, true);
});

test("after an edit of the key, the rows of a coalesced event do not answer for each other", async (t) => {
  const { desk, ada, cursor } = await folded(t);
  const { detect } = desk.config.events.created;
  await desk.restart(() =>
    Object.assign(detect, { query: "SELECT id, id + 1 AS n, team, title FROM tickets", key: "n" }),
  );
  assert.deepEqual(
    (await ada.poll("created", cursor)).events.map(({ data }) => data.id),
    [2],
  );
});
