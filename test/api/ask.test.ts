import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { DAY, HOUR, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { callTool, openApiDesk, startApp, TOKENS } from "../support/app-api.ts";
import { follow, pass, passUntil, passUntilAsked } from "../support/follow.ts";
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
  await passUntilAsked(desk);
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["Hers", "Open"]);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His", "Open"]);
  const workspace = desk.keyFor({ role: "workspace", subject: null, acts: "all" });
  assert.deepEqual([await workspace.eventNames(), await workspace.toolNames()], [[], []]);
});

test("the app is not asked about an event that a filter on an id rules out, and another filter then gets a gap", async (t) => {
  const desk = await openApiDesk(t, ({ events }) => events.created.filters.push("id"));
  const bob = desk.as("2");
  const only = { arguments: { id: 2 } };
  const { cursor } = await bob.poll("created", null, only);
  await desk.run(ticket(1, 2, "One") + ticket(2, 2, "Two"));
  const page = await bob.poll("created", cursor, only);
  assert.deepEqual([titlesOf(page), page.truncated], [["Two"], false]);
  assert.ok(!desk.app.requests.some(({ url }) => url === "/tickets/1"));

  const all = await bob.poll("created", cursor);
  assert.deepEqual([titlesOf(all), all.truncated], [["Two"], true]);
  await desk.run(ticket(3, 2, "Three"));
  assert.deepEqual(titlesOf(await bob.poll("created", all.cursor)), ["Three"]);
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
  desk.app.requests.splice(0);
  await passUntil(desk, () => desk.app.requests.some(({ url }) => url === "/tickets/1"));
  assert.deepEqual((await bob.poll("created", cursor)).events, []);
  assert.ok(!desk.app.requests.some(({ url }) => url === "/tickets/5"));
});

test("a SQL scope narrows first, and one person's subscriptions share a request", async (t) => {
  const { desk, bob, asked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { scope: { team: "team" } }),
  );
  for (let i = 0; i < 5; i++) await bob.subscribe("created", desk.receiver.delivery(`/more/${i}`));
  await desk.clock.advance(250);
  await desk.run(ticket(1, 2, "His", 1));
  await desk.receiver.waitForEvents(6);
  assert.deepEqual(
    asked("/tickets/1").map(({ user }) => user),
    [2],
  );
});

test("the actor is asked first, so the others' refusals are not asked again", async (t) => {
  const { desk, whenHooked, asked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { actor: "team" }),
  );
  await desk.run(ticket(1, 2, "His"));
  await whenHooked("/bob", 1);
  await pass(desk, 10);
  assert.deepEqual(
    asked("/tickets/1").map(({ user }) => user),
    [2, 1],
  );
});

for (const [what, answer] of Object.entries({
  "a 500": () => 500,
  "a 429": () => 429,
  "a 200 that does not show the item": (response) => response.end('{"error":"No ticket 1"}'),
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
    await passUntilAsked(desk);
    assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
  });
}

test("one whoami settles the refusals before it, and a restart loses none of them", async (t) => {
  const desk = await openApiDesk(t);
  const [ada, bob] = ["1", "2"].map(desk.as);
  const [{ cursor }] = [await bob.poll("created"), await ada.poll("created")];
  const ids = Array.from({ length: 20 }, (_, n) => n + 1);
  await desk.run(ids.map((id) => ticket(id, 1, "Hers")).join(""));
  await passUntilAsked(desk);
  await desk.restart(() => desk.app.requests.splice(0));
  await desk.run(ticket(21, 2, "His"));
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
  const his = desk.app.requests.filter(({ user }) => user === 2).map(({ url }) => url);
  assert.deepEqual(
    his.filter((url) => url !== "/me"),
    ["/tickets/21"],
  );
  assert.ok(his.length <= 4, String(his));
});

test("a late poll costs one whoami, however many yeses stand between its refusals", async (t) => {
  const desk = await openApiDesk(t, ({ events }) => Object.assign(events.created, { actor: "team" }));
  const [ada, bob] = ["1", "2"].map(desk.as);
  let [{ cursor }] = [await bob.poll("created"), await ada.poll("created")];
  await desk.run([1, 2, 3, 4, 5, 6].map((id) => ticket(id, 1, "Hers", (id + 1) % 2)).join(""));
  await passUntilAsked(desk);
  await pass(desk, 1);
  await desk.clock.advance(MINUTE);
  desk.app.requests.splice(0);
  const got = [];
  await until(async () => {
    const page = await bob.poll("created", cursor);
    cursor = page.cursor;
    return got.push(...page.events.map(({ data }) => data.id)) === 3;
  });
  const whoamis = () => desk.app.requests.filter(({ url, user }) => url === "/me" && user === 2).length;
  await desk.clock.advance(2 * MINUTE);
  await sleep(200);
  assert.deepEqual([got, whoamis()], [[2, 4, 6], 1]);
});

test("refusals of a token that turns out dead after a restart are asked again", async (t) => {
  const desk = await openApiDesk(t);
  const bob = await follow(t, desk, desk.as("2"), "webhook", "created");
  desk.app.intercept = () => 503;
  await desk.run(Array.from({ length: 10 }, (_, n) => ticket(n + 1, 2, "His")).join(""));
  await desk.restart(() => {
    desk.stored(
      `UPDATE verdicts SET list = '[{"answer":"open","reason":"refused"}]', bySlot = '' RETURNING seq`,
    );
    desk.app.intercept = () => undefined;
    desk.app.tokens.delete(TOKENS[2]);
  });
  await passUntil(desk, () => desk.logged.some((line) => line.includes("the app refuses a linked token")));
  desk.app.tokens.set(TOKENS[2], 2);
  await desk.clock.advance(MINUTE);
  await pass(desk, 2);
  await desk.clock.advance(2 * MINUTE);
  await passUntil(desk, () => bob.got.length === 10);
});

test("a poller far behind, on an app that allows 60 requests at a time, gets everything in order", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  let { cursor } = await bob.poll("created");
  const used = new Map();
  desk.app.intercept = (_, response) => {
    const window = Math.floor(desk.clock.elapsed() / (10 * SECOND));
    used.set(window, (used.get(window) ?? 0) + 1);
    return used.get(window) > 60 && response.writeHead(429, { "retry-after": "10" }).end();
  };
  const ids = Array.from({ length: 200 }, (_, n) => n + 1);
  await desk.run(ids.map((id) => ticket(id, 1 + (id % 2), "Title")).join(""));
  const got = [];
  await until(async () => {
    await pass(desk, 2);
    const page = await bob.poll("created", cursor).catch(() => ({ events: [], cursor }));
    cursor = page.cursor;
    return got.push(...page.events.map(({ data }) => data.id)) >= 100;
  });
  assert.deepEqual(
    got,
    ids.filter((id) => id % 2),
  );
  assert.ok(desk.app.requests.length < 600, `${desk.app.requests.length} requests`);
});

for (const mode of ["poll", "webhook"]) {
  test(`a yes does not outlive its second while another answer hangs, by ${mode}`, async (t) => {
    const desk = await openApiDesk(t);
    const bob = desk.as("2");
    const { cursor } = await bob.poll("created");
    await desk.run(ticket(1, 2, "Slow") + ticket(2, 1, "Revoked", 1) + ticket(3, 2, "Last"));
    await desk.clock.advance(MINUTE);
    let release;
    const held = new Promise((resolve) => {
      release = resolve;
    });
    desk.app.intercept = ({ url }) => url === "/tickets/1" && held;
    desk.app.requests.splice(0);
    if (mode === "webhook") {
      await bob.subscribe("created", desk.receiver.delivery(), { cursor });
      await desk.clock.advance(250);
      assert.deepEqual(titlesOf({ events: await desk.receiver.waitForEvents(2) }).sort(), [
        "Last",
        "Revoked",
      ]);
      return release();
    }
    const polling = bob.poll("created", cursor);
    await until(() => desk.app.requests.some(({ url }) => url === "/tickets/3"));
    await sleep(50);
    desk.db.exec("UPDATE tickets SET isOpen = 0");
    await desk.clock.advance(8 * SECOND);
    release();
    const first = await polling;
    assert.deepEqual(
      [...titlesOf(first), ...titlesOf(await bob.poll("created", first.cursor))],
      ["Slow", "Last"],
    );
  });
}

test("a tool call is answered while questions hang in every place", async (t) => {
  const { desk, bob } = await watching(t);
  const hanging = new Set();
  desk.app.intercept = ({ url }, response) =>
    /^\/tickets\/[1-3]$/.test(url) && hanging.add(response.on("close", () => hanging.delete(response)));
  await desk.run([1, 2, 3, 4].map((id) => ticket(id, 1, "Open", 1)).join(""));
  await until(() => hanging.size === 4);
  const first = [...hanging];
  assert.equal((await callTool(bob, "get_ticket", { id: 4 })).structuredContent.ticket.id, 4);
  assert.deepEqual([...hanging], first, "it did not wait for any to be given up");
  for (const response of first) response.destroy();
});

test("a row that cannot be read is tried once a second, though a stream waits for it", async (t) => {
  const desk = await openApiDesk(t);
  desk.app.intercept = () => 503;
  const bob = await follow(t, desk, desk.as("2"), "stream", "created");
  await desk.run(ticket(1, 2, "His"));
  desk.db.exec("ALTER TABLE tickets RENAME TO away");
  desk.app.intercept = () => undefined;
  await pass(desk, 3);
  await sleep(50);
  desk.db.exec("ALTER TABLE away RENAME TO tickets");
  await sleep(200);
  assert.deepEqual(bob.got, [], "nothing is tried while the clock stands still");
  await passUntil(desk, () => bob.got.length === 1);
});

test("someone who is locked out for a moment, while the app answers others, loses nothing", async (t) => {
  const { desk, whenHooked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { actor: "team" }),
  );
  await desk.run(ticket(1, 1, "Hers"));
  await pass(desk, 6);
  desk.app.intercept = ({ user }, response) =>
    user === 2 && sleep(30).then(() => response.writeHead(403).end('{"message":"Locked"}'));
  for (let id = 2; id < 8; id++) await desk.run(ticket(id, 1, "Open", 1));
  await pass(desk, 8);
  desk.app.intercept = () => undefined;
  assert.equal((await whenHooked("/bob", 6)).length, 6);
});

test("nothing is lost to a lock that comes again within a minute", async (t) => {
  const { desk, hooked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { actor: "team" }),
  );
  for (const id of [1, 2, 3]) {
    // The lock lasts until whoami has met it, or Ada has had a yes after Bob's refusal.
    let [isLocked, wasRefused] = [true, false];
    desk.app.intercept = ({ url, user }, response) => {
      if (user !== 2 || !isLocked) return;
      [isLocked, wasRefused] = [url !== "/me", true];
      return response.writeHead(403).end('{"message":"Locked"}');
    };
    await desk.run(ticket(10 * id, 1, "Open", 1));
    await passUntil(desk, () => wasRefused);
    await desk.run(ticket(10 * id + 1, 1, "Open", 1));
    await passUntil(desk, () => hooked("/ada").length === 2 * id);
    isLocked = false;
    await passUntil(desk, () => hooked("/bob").length === 2 * id);
  }
});

test("two people lose nothing to a lock that ends while the first whoami is under way", async (t) => {
  const { desk, whenHooked } = await watching(t);
  desk.app.intercept = () => 503;
  await desk.run(ticket(1, 1, "Open", 1));
  await pass(desk, 6);
  const refused = new Set();
  const bothRefused = until(() => refused.size === 2);
  let isLocked = true;
  desk.app.intercept = async ({ url, user }, response) => {
    if (!isLocked || (url === "/me" && refused.size < 2)) return;
    if (url === "/me") {
      await sleep(300);
      isLocked = false;
    } else if (refused.add(user)) await bothRefused;
    return response.writeHead(403).end('{"message":"Locked"}');
  };
  await passUntil(desk, () => !isLocked);
  assert.deepEqual([await whenHooked("/ada", 1), await whenHooked("/bob", 1)], [["Open"], ["Open"]]);
});

test("one person's whoami that the app puts off holds up nobody who is refused in the same words", async (t) => {
  const desk = await openApiDesk(t);
  const [ada, bob] = ["1", "2"].map(desk.as);
  for (const client of [ada, bob]) await callTool(client, "get_me");
  await bob.poll("created");
  let isPutOff = false;
  desk.app.intercept = ({ url, user }, response) => {
    if (url !== "/me" || user !== 2) return;
    isPutOff = true;
    return response.writeHead(429, { "retry-after": "600" }).end();
  };
  await desk.run(ticket(1, 1, "Hers"));
  await until(() => isPutOff);
  const hers = await follow(t, desk, ada, "poll", "created");
  await desk.run(ticket(2, 2, "His") + ticket(3, 1, "Hers"));
  await pass(desk, 20);
  assert.deepEqual(hers.got, [{ id: 3, title: "Hers" }]);
});

test("a lock that has been met before is noticed again, though the app words no two refusals alike", async (t) => {
  const { desk, hooked } = await watching(t, ({ events }) =>
    Object.assign(events.created, { actor: "team" }),
  );
  let [isLocked, wasRefused] = [false, false];
  desk.app.intercept = ({ url, user }, response) => {
    if (user !== 2) return;
    const id = Number(url.split("/")[2]);
    if (!isLocked)
      return id > 11 && id < 20 && response.writeHead(403).end(`{"message":"N${"o".repeat(id)}"}`);
    [isLocked, wasRefused] = [url !== "/me", true];
    return response.writeHead(403).end('{"message":"Locked"}');
  };
  const lockBriefly = async (id) => {
    const [hers, his] = [hooked("/ada").length, hooked("/bob").length];
    [isLocked, wasRefused] = [true, false];
    await desk.run(ticket(id, 1, "Open", 1));
    await passUntil(desk, () => wasRefused);
    await desk.run(ticket(id + 1, 1, "Open", 1));
    await passUntil(desk, () => hooked("/ada").length === hers + 2);
    isLocked = false;
    await pass(desk, 10);
    assert.equal(hooked("/bob").length, his + 2);
  };
  await lockBriefly(10);
  for (const n of [1, 2, 3]) {
    await desk.run(ticket(11 + n, 1, "Hers"));
    await passUntil(desk, () => hooked("/ada").length === 2 + n);
  }
  await lockBriefly(20);
});

test("a host that is slower than a yes lasts does not keep an event from leaving", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run(ticket(1, 2, "His"));
  await desk.clock.advance(MINUTE);
  desk.isDown = () => void desk.clock.jump(SECOND);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
});

test("the app is not asked about events that were discarded", async (t) => {
  const { desk, whenHooked } = await watching(t);
  desk.app.intercept = () => 503;
  await desk.run(Array.from({ length: 100 }, (_, n) => ticket(n + 1, 2, "Import")).join(""));
  desk.stored("INSERT INTO discards VALUES ('created', 100, NULL, 0, 0) RETURNING name");
  await pass(desk, 2);
  desk.app.intercept = () => undefined;
  await desk.run(ticket(101, 2, "New"));
  assert.deepEqual(await whenHooked("/bob", 1), ["New"]);
  await pass(desk, 3);
  assert.ok(desk.app.requests.length < 60, `${desk.app.requests.length} requests`);
});

test("an app that fails on every item while whoami works is spared, and its return is seen at once", async (t) => {
  const { desk, hooked } = await watching(t);
  desk.app.intercept = ({ url }) => url !== "/me" && 503;
  await desk.run(Array.from({ length: 30 }, (_, n) => ticket(n + 1, 1, "Open", 1)).join(""));
  await until(() => desk.app.requests.filter(({ url }) => url !== "/me").length >= 60);
  await pass(desk, 20);
  desk.app.requests.splice(0);
  await pass(desk, 30);
  assert.ok(desk.app.requests.length < 30, `${desk.app.requests.length} requests in 30 seconds`);
  desk.app.intercept = () => undefined;
  await passUntil(desk, () => hooked("/ada").length + hooked("/bob").length === 60);
});

test("a token that is linked again is tried at once, however long it was refused", async (t) => {
  const { desk, bob } = await watching(t);
  desk.app.tokens.delete(TOKENS[2]);
  assert.equal((await callTool(bob, "get_me")).isError, true);
  desk.app.tokens.set(TOKENS[2], 2);
  desk.link("2");
  assert.equal((await callTool(bob, "get_me")).structuredContent.user.id, 2);
});

test("a yes that was asked before a proxy stepped in does not vouch for the proxy's refusals", async (t) => {
  const { desk, whenHooked } = await watching(t);
  await desk.run(ticket(1, 1, "Hers"));
  desk.app.intercept = () => 503;
  await desk.run(ticket(2, 1, "Slow") + ticket(3, 2, "His"));
  await desk.clock.advance(MINUTE);
  let isDeploying = false;
  desk.app.intercept = ({ url, user }, response) => {
    if (url === "/tickets/2" && user === 1) return sleep(150);
    if (url === "/tickets/3" && user === 2) isDeploying = true;
    return isDeploying && response.writeHead(403, { "content-type": "application/json" }).end();
  };
  await passUntil(desk, () => isDeploying);
  await sleep(700);
  desk.app.intercept = () => undefined;
  assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
});

test("a retry is confirmed again, and is dropped once access has ended", async (t) => {
  const { desk, asked } = await watching(t);
  desk.receiver.respond = () => 500;
  await desk.run(ticket(1, 1, "Open", 1));
  await desk.receiver.waitForEvents(2);
  await until(() => desk.stored("SELECT 1 FROM outbox").length === 2);
  desk.receiver.respond = () => 200;
  desk.db.exec("UPDATE tickets SET isOpen = 0");
  await until(() => desk.clock.advance(400).then(() => desk.stored("SELECT 1 FROM outbox").length === 0));
  assert.deepEqual(
    ["/ada", "/bob"].map((path) => desk.receiver.events(path).length),
    [2, 1],
  );
  assert.ok(asked("/tickets/1").length >= 4);
});

test("a token that is taken for a visitor's for one request loses no event", async (t) => {
  const desk = await openApiDesk(t);
  const bob = desk.as("2");
  const { cursor } = await bob.poll("created");
  await desk.run(ticket(1, 2, "His"));
  await desk.clock.advance(MINUTE);
  desk.app.tokens.delete(TOKENS[2]);
  desk.app.intercept = () => void desk.app.tokens.set(TOKENS[2], 2);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["His"]);
});

test("a revoked token is noticed within minutes while every item is public, and is then tried ever less often", async (t) => {
  const { desk, bob, whenHooked } = await watching(t);
  await desk.run(ticket(1, 1, "Open", 1));
  await whenHooked("/bob", 1);
  await pass(desk, 1);
  desk.app.tokens.delete(TOKENS[2]);
  await desk.run(ticket(2, 1, "Open", 1));
  await whenHooked("/bob", 2);
  await desk.clock.advance(2 * MINUTE);
  await until(() => desk.logged.some((line) => line.includes("the app refuses a linked token")));
  const { deliveryStatus } = await bob.subscribe("created", desk.receiver.delivery("/bob"));
  assert.deepEqual([deliveryStatus.active, deliveryStatus.reason], [false, "account_not_linked"]);

  desk.app.requests.splice(0);
  await desk.run(ticket(3, 1, "Open", 1));
  for (let n = 0; n < 60; n++) await desk.clock.advance(MINUTE).then(() => sleep(10));
  const failedLogins = desk.app.requests.filter(({ headers }) => headers["x-api-key"] === TOKENS[2]);
  assert.ok(failedLogins.length > 5 && failedLogins.length < 16, `${failedLogins.length} in an hour`);
  assert.deepEqual([...new Set(failedLogins.map(({ url }) => url))], ["/me"]);
});

test("a firewall's page does not make a token dead", async (t) => {
  const { desk, ada, cursor } = await watching(t);
  desk.app.intercept = (_, response) => response.writeHead(403).end("<html>Blocked</html>");
  await desk.run(ticket(1, 1, "Hers"));
  await pass(desk, 30);
  await assert.rejects(ada.poll("created", cursor), {
    data: { reason: "host_unavailable", retryable: true },
  });
  assert.deepEqual(
    desk.beside(({ accounts }) => accounts.list().map(({ state }) => state)),
    ["linked", "linked"],
  );
});

test("whoami's id is exact, however large", async (t) => {
  const desk = await openApiDesk(t);
  desk.db.exec(
    "INSERT INTO users VALUES (9007199254740992, 'Even', 'Monday'), (9007199254740993, 'Odd', 'Monday')",
  );
  desk.app.tokens.set("token-of-odd", 1);
  desk.app.intercept = ({ user }, response) =>
    user && response.end('{"user":{"id":9007199254740993,"note":"9007199254740993"}}');
  for (const subject of ["9007199254740992", "9007199254740993"]) desk.link(subject, "token-of-odd");
  assert.equal((await callTool(desk.as("9007199254740992"), "get_me")).isError, true);
  const { structuredContent } = await callTool(desk.as("9007199254740993"), "get_me");
  assert.deepEqual(structuredContent, { user: { id: "9007199254740993", note: "9007199254740993" } });
});

for (const [what, marks, cachesWhoami] of [
  ["marks its hits", { "x-cache": "HIT from edge" }, false],
  ["gives an age", { age: "3" }, false],
  ["says nothing", {}, true],
]) {
  test(`a page cache that ignores the token and ${what} proves nothing, and loses nothing`, async (t) => {
    const { desk, hooked, whenHooked } = await watching(t, ({ events }) =>
      Object.assign(events.created, { actor: "team" }),
    );
    const cached = new Map();
    desk.app.intercept = ({ url, user }, response) => {
      if (cached.has(url)) return response.writeHead(200, marks).end(cached.get(url));
      const path = url.split("?")[0];
      if (path === "/tickets/1" && user === 1) cached.set(url, '{"ticket":{"id":1,"title":"SECRET"}}');
      if (path !== "/me" || !user) return undefined;
      if (cachesWhoami) cached.set(url, JSON.stringify({ user: { id: user } }));
      return response.end(JSON.stringify({ user: { id: user } }));
    };
    await desk.run(ticket(1, 1, "SECRET") + ticket(2, 2, "His"));
    assert.deepEqual([await whenHooked("/ada", 1), await whenHooked("/bob", 1)], [["SECRET"], ["His"]]);
    await pass(desk, 6);
    assert.deepEqual(hooked("/bob"), ["His"]);
  });
}

test("a token goes only to the address that it was linked at, until the operator says that the app has moved", async (t) => {
  const { desk, bob, cursor, whenHooked } = await watching(t);
  const staging = await startApp(t, desk.db);
  const before = desk.config.api.url;
  await desk.restart(() => Object.assign(desk.config.api, { url: staging.url }));
  await desk.run(ticket(1, 2, "His"));
  await pass(desk, 3);
  await assert.rejects(bob.poll("created", cursor), { message: /linked at another address/ });
  assert.equal((await callTool(bob, "get_me")).isError, true);
  assert.deepEqual([staging.requests, desk.receiver.events()], [[], []]);
  assert.match(desk.logged.join(), /accounts move.*The events of 2 of 2 linked people wait/);

  assert.equal(
    desk.beside(({ accounts }) => accounts.move(before)),
    2,
  );
  assert.deepEqual(await whenHooked("/bob", 1), ["His"]);
});

test("a removal that is keyed by team and user arrives with both, to those whom the app shows the team", async (t) => {
  const desk = await openApiDesk(t, ({ tools, events }) => {
    tools.get_team = { description: "Read a team", input: { team: "integer" }, get: "/teams/{team}" };
    const detect = {
      mode: "diff",
      query: "SELECT user, team FROM memberships",
      key: ["team", "user"],
      changes: { left: "removed" },
    };
    events.left = {
      description: "Someone left",
      tool: "get_team",
      detect,
      payload: { team: "integer", user: "integer" },
    };
  });
  desk.app.intercept = ({ url, user }, response) =>
    url === "/teams/2" && (user === 1 ? response.end('{"id":2}') : 404);
  const [ada, bob] = ["1", "2"].map(desk.as);
  const [{ cursor }] = [await ada.poll("left"), await bob.poll("left")];
  await desk.run("DELETE FROM memberships WHERE user = 2");
  const { events } = await passUntil(desk, () =>
    ada.poll("left", cursor).then((page) => page.events[0] && page),
  );
  assert.deepEqual(
    events.map(({ data }) => data),
    [{ team: 2, user: 2, change: "left", tool: "get_team" }],
  );
  assert.deepEqual((await bob.poll("left", cursor)).events, []);
});

test("of pushed events that are coalesced, each reader gets the latest that they may see", async (t) => {
  const desk = await openApiDesk(t, ({ events }) =>
    Object.assign(events.created, { detect: undefined, filters: [], coalesce: { by: [], seconds: 10 } }),
  );
  desk.db.exec(ticket(1, 1, "Open", 1) + ticket(2, 2, "His") + ticket(3, 1, "Hers"));
  const [ada, bob] = ["1", "2"].map(desk.as);
  const [{ cursor }] = [await ada.poll("created"), await bob.poll("created")];
  for (const [id, title] of [
    [1, "Open"],
    [2, "His"],
    [3, "Hers"],
  ])
    await desk.wakeline.emit("created", { id, title });
  await desk.clock.advance(11 * SECOND);
  await passUntilAsked(desk);
  assert.deepEqual(titlesOf(await ada.poll("created", cursor)), ["Open", "Hers"]);
  assert.deepEqual(titlesOf(await bob.poll("created", cursor)), ["Open", "His"]);
});

test("an item that stays unanswered holds the cursor but no other event, and after an hour becomes a gap", async (t) => {
  const { desk, ada, cursor, whenHooked, asked } = await watching(t);
  desk.app.intercept = ({ url }) => url === "/tickets/2" && 500;
  await desk.run(ticket(1, 1, "Before") + ticket(2, 1, "Broken") + ticket(3, 1, "After"));
  assert.deepEqual(await whenHooked("/ada", 2), ["After", "Before"]);
  const page = await ada.poll("created", cursor);
  assert.deepEqual([titlesOf(page), page.truncated], [["Before"], false]);
  await assert.rejects(ada.poll("created", page.cursor), HELD);
  await sleep(50);
  const before = asked("/tickets/2").length;
  await desk.clock.advance(58 * MINUTE);
  for (let i = 0; i < 10; i++) await assert.rejects(ada.poll("created", page.cursor), HELD);
  assert.ok(asked("/tickets/2").length <= before + 2, "it is asked about after growing pauses");

  await desk.clock.advance(3 * MINUTE);
  const rest = await passUntil(desk, () => ada.poll("created", page.cursor).catch(() => undefined));
  assert.deepEqual([titlesOf(rest), rest.truncated], [["After"], true]);
  await until(() => desk.clock.advance(SECOND).then(() => desk.receiver.controls("gap", "/ada").length));
});

test("a clock set far back does not strand an event that waits for the app's answer", async (t) => {
  const { desk, whenHooked } = await watching(t);
  desk.app.intercept = ({ url }) => url === "/tickets/2" && 500;
  await desk.run(ticket(1, 1, "Before") + ticket(2, 1, "Late") + ticket(3, 1, "After"));
  await whenHooked("/ada", 2);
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
  assert.match(desk.logged.join(), /Put wakeline.key.*encrypted with another key/);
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
  await passUntilAsked(desk);
  const { detect } = desk.config.events.created;
  await desk.restart(() =>
    Object.assign(detect, { query: "SELECT id, id + 1 AS n, title FROM tickets", key: "n" }),
  );
  const idsFor = async (client) => (await client.poll("created", cursor)).events.map(({ data }) => data.id);
  assert.deepEqual([await idsFor(ada), await idsFor(bob)], [[2, 3], [1]]);
});

/** Ada's cursor, before tickets 2 and 3 are folded into one event. She may see 2, and not 3, which is its last row. */
async function folded(t, intercept = undefined) {
  const desk = await openApiDesk(t, ({ events }) => {
    events.created.payload.team = "integer";
    Object.assign(events.created, { filters: [], coalesce: { by: ["team"], seconds: 10 } });
  });
  const ada = desk.as("1");
  await ada.poll("created");
  await desk.run(ticket(1, 1, "First"));
  const { cursor } = await ada.poll("created");
  if (intercept) desk.app.intercept = intercept;
  await desk.run(`${ticket(2, 1, "Hers")} INSERT INTO tickets VALUES (3, 1, 2, 'His', 0)`);
  await pass(desk, 20);
  if (intercept) await passUntil(desk, () => desk.app.requests.some(({ url }) => url === "/tickets/2"));
  else await passUntilAsked(desk);
  return { desk, ada, cursor };
}

test("a coalesced event whose earlier row stays unanswered becomes a gap too", async (t) => {
  const { desk, ada, cursor } = await folded(t, ({ url }) => url === "/tickets/2" && 500);
  for (let i = 0; i < 2; i++) {
    await assert.rejects(ada.poll("created", cursor), HELD);
    await desk.clock.advance(31 * MINUTE);
  }
  assert.equal(
    (await passUntil(desk, () => ada.poll("created", cursor).catch(() => undefined))).truncated,
    true,
  );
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

test("a refusal that a failed whoami has voided is asked again at once, and not when the item has been opened", async (t) => {
  const { desk, bob, whenHooked, asked } = await watching(t);
  await desk.run(ticket(1, 1, "Hers"));
  await passUntilAsked(desk);
  await desk.run(ticket(2, 1, "Private then"));
  // Ada's yeses show that the app is there, so that Bob's whoami can wait.
  let id = 10;
  const isOpen = () => desk.stored("SELECT isOpen FROM verdicts WHERE seq = 2")[0].isOpen;
  const his = () => asked("/tickets/2").filter(({ user }) => user === 2).length;
  await until(() => desk.run(ticket(id++, 1, "Hers")).then(his));
  await passUntilAsked(desk);
  const [before, wasOpen] = [his(), isOpen()];

  desk.app.intercept = ({ url }) => url === "/me" && 502;
  await callTool(bob, "get_me").catch(() => {});
  desk.app.intercept = () => {};
  await pass(desk, 10);
  assert.ok(!wasOpen || his() > before);
  await desk.run(`UPDATE tickets SET isOpen = 1 WHERE id = 2; ${ticket(3, 1, "Open", 1)}`);
  assert.deepEqual(await whenHooked("/bob", 1), ["Open"]);
});

test("a coalesced event's rows are gone through although the app limits its requests", async (t) => {
  const { desk, whenHooked } = await watching(t, ({ events }) => {
    Object.assign(events.created, { coalesce: { by: [], seconds: 1 }, filters: [] });
  });
  let requests = 0;
  desk.app.intercept = ({ user, url }, response) =>
    user === 2 &&
    url !== "/me" &&
    ++requests % 4 === 0 &&
    response.writeHead(429, { "retry-after": "1" }).end();
  const hers = Array.from({ length: 8 }, (_, n) => ticket(n + 3, 1, "Hers")).join("");
  await desk.run(ticket(1, 1, "First", 1) + ticket(2, 1, "Visible", 1) + hers);
  assert.deepEqual(await whenHooked("/bob", 2), ["First", "Visible"]);
});
