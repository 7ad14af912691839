import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { test } from "node:test";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { FIRST_RETRY_MS, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";
import { isSignedBy } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

test("a delivery is one signed event, with the id that a poll shows", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { id, cursor } = await desk.subscribe(ada);
  await desk.emit("red", { title: 'Zażółć \u2028 "it"' });
  const [{ cursor: after, ...body }] = await desk.receiver.waitForEvents(1);
  const post = desk.receiver.posts.at(-1);
  assert.ok(isSignedBy(desk.receiver.secret, post));
  assert.equal(post.headers["x-mcp-subscription-id"], id);
  assert.match(body.eventId, /^[\w-]+$/);
  assert.deepEqual(body.data, { id: "1", team: "red", title: 'Zażółć \u2028 "it"', tool: "get_ticket" });
  assert.deepEqual((await ada.poll(OPENED, cursor)).events, [body]);
  assert.deepEqual((await ada.poll(OPENED, after)).events, []);
});

test("retries follow the schedule across restarts, then the event is given up and the gap announced", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada", { kind: "declaring" });
  desk.receiver.respond = () => 503;
  await desk.subscribe(ada);
  await desk.emit();
  await desk.outcomes(1);
  const failedSince = new Date(desk.clock.now()).toISOString();
  const refresh = () => ada.subscribe(OPENED, desk.receiver.delivery("/hook"));
  for (const [i, wait] of [MINUTE, 5 * MINUTE, 30 * MINUTE, 2 * HOUR, 6 * HOUR].entries()) {
    await desk.clock.advance(wait - 1);
    await desk.restart();
    assert.equal((await refresh()).deliveryStatus.failedSince, failedSince);
    assert.equal(desk.receiver.events().length, i + 1);
    await desk.clock.advance(0.1 * wait + 2);
    await desk.outcomes(i + 2);
  }
  assert.deepEqual(await desk.outcomes(6), [...Array(5).fill("failed"), "gave_up"]);
  const headers = desk.receiver.posts.slice(1).map((post) => post.headers);
  assert.equal(new Set(headers.map((header) => header["webhook-id"])).size, 1);
  assert.equal(new Set(headers.map((header) => header["webhook-signature"])).size, 6);
  // A refresh would show that it still stands, but would also take the place of the gap notice.
  assert.equal(keptIn(desk.options.dataDir, "/hook", String(Date.parse(failedSince))).length, 1);

  desk.receiver.respond = () => 200;
  await desk.emit();
  await until(() => desk.receiver.controls("gap")[0]?.cursor);
  const { deliveryStatus } = await desk.subscribe(ada);
  assert.deepEqual([deliveryStatus.lastError, "failedSince" in deliveryStatus], [null, false]);
});

test("a client that takes no gap bodies learns of a given-up event at its next refresh", async (t) => {
  const desk = await openDesk(t, { webhooks: { retrySeconds: [] } });
  const chatgpt = desk.as("ada", { kind: "chatgpt" });
  desk.receiver.respond = () => 503;
  await desk.subscribe(chatgpt);
  await desk.emit();
  await desk.outcomes(1);
  const failedSince = new Date(desk.clock.now()).toISOString();
  const { truncated, deliveryStatus } = await desk.subscribe(chatgpt);
  assert.deepEqual(
    [truncated, deliveryStatus],
    [true, { active: true, lastDeliveryAt: null, lastError: "http_5xx", failedSince }],
  );
  assert.equal((await desk.subscribe(chatgpt)).truncated, false);
});

test("a clock set far back does not strand a retry", async (t) => {
  const desk = await openDesk(t);
  desk.receiver.respond = () => 500;
  await desk.subscribe(desk.as("ada"));
  await desk.emit();
  await desk.outcomes(1);
  desk.clock.jump(-40 * DAY);
  await desk.clock.advance(30_000);
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.outcomes(2);
});

test("410 and 413 end one delivery, and a redirect is a failure that is not followed", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"));
  for (const [i, status] of [410, 413, 204, 308].entries()) {
    desk.receiver.respond = (_, response) => void response.writeHead(status, { location: "/moved" }).end();
    await desk.emit();
    await desk.outcomes(i + 1);
  }
  assert.deepEqual(await desk.outcomes(4), ["declined", "declined", "delivered", "failed"]);
  assert.deepEqual(desk.receiver.events("/moved"), []);
  assert.equal(await desk.admin.metric("backlog"), 1);
  assert.deepEqual(
    (await desk.admin.deliveries({ state: "retrying" })).map(({ item }) => item),
    ["4"],
  );
});

test("a failing event holds back no later one, and no cursor passes it", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  desk.receiver.respond = ({ body }) => (body.data.id === "2" ? 500 : 200);
  await desk.subscribe(ada);
  await Promise.all([desk.emit(), desk.emit(), desk.emit()]);
  await desk.outcomes(3);
  await desk.emit();
  // The fifth is the early retry, which a success after a failure brings.
  await desk.outcomes(5);
  const others = desk.receiver.events().filter(({ data }) => data.id !== "2");
  for (const { cursor } of [...others, await desk.subscribe(ada)]) {
    assert.ok(idsOf((await ada.poll(OPENED, cursor)).events).includes("2"));
  }

  desk.receiver.respond = () => 200;
  await desk.clock.advance(6 * MINUTE);
  await desk.outcomes(6);
  assert.deepEqual((await ada.poll(OPENED, (await desk.subscribe(ada)).cursor)).events, []);
});

test("an attempt cut off by a stop is made again, and uses up no retry", async (t) => {
  const desk = await openDesk(t);
  desk.receiver.respond = () => {};
  await desk.subscribe(desk.as("ada"));
  await desk.emit();
  await desk.receiver.waitForEvents(1);
  desk.receiver.respond = () => 200;
  await desk.restart();
  assert.deepEqual(await desk.outcomes(1), ["delivered"]);
});

test("an event that expires while the host is down is announced as a gap", async (t) => {
  const desk = await openDesk(t, { retentionDays: 0.25 });
  await desk.subscribe(desk.as("ada"));
  desk.host.isDown = true;
  await desk.emit();
  await desk.fannedOut();
  await desk.clock.advance(DAY / 2);
  await desk.restart(() => Object.assign(desk.host, { isDown: false }));
  await until(() => desk.receiver.controls("gap").length);
  assert.deepEqual(desk.receiver.events(), []);
});

test("an endless answer is cut off: a delivery counts once, a challenge fails", async (t) => {
  const desk = await openDesk(t, { webhooks: { timeoutSeconds: 300 } });
  let hangUps = 0;
  function* endless() {
    for (;;) yield "x".repeat(65_536);
  }
  const pour = (_, response) => void pipeline(Readable.from(endless()), response).catch(() => hangUps++);
  const ada = desk.as("ada");
  await desk.subscribe(ada);
  Object.assign(desk.receiver, { respond: pour, verify: pour });
  await desk.emit();
  assert.deepEqual(await desk.outcomes(1), ["delivered"]);
  await assert.rejects(desk.subscribe(ada, { path: "/other" }), { data: { reason: "challenge_failed" } });
  await until(() => hangUps === 2);
  assert.equal(desk.receiver.events().length, 1);
});

test("an answer that never ends its 200 is acknowledged at the deadline", async (t) => {
  const desk = await openDesk(t, { webhooks: { timeoutSeconds: 1 } });
  desk.receiver.respond = (_, response) => void response.write("drip");
  await desk.subscribe(desk.as("ada"));
  await desk.emit();
  assert.deepEqual(await desk.outcomes(1), ["delivered"]);
});

test("200 hung receivers with a backlog do not hold up a healthy one on the same host", async (t) => {
  const desk = await openDesk(t, {
    webhooks: { timeoutSeconds: 300 },
    limits: { subscriptionsPerSubject: 200 },
  });
  desk.receiver.respond = ({ path }) => (path === "/healthy" ? 200 : undefined);
  const ada = desk.as("ada");
  for (let i = 0; i < 200; i++) await desk.subscribe(ada, { path: `/hung/${i}` });
  await desk.subscribe(desk.as("ben"), { path: "/healthy" });
  await Promise.all(Array.from({ length: 20 }, () => desk.emit("red")));
  await desk.receiver.waitForEvents(512);

  await Promise.all(Array.from({ length: 50 }, () => desk.emit("blue")));
  // No hung attempt has timed out, so the healthy receiver waited for none of them.
  assert.deepEqual(await desk.outcomes(50), Array(50).fill("delivered"));
  assert.ok(desk.receiver.events().length <= 50 + 800);
});

test("50,000 overdue deliveries go out a few at a time, and new events overtake them", async (t) => {
  const desk = await openDesk(t, { limits: { subscriptionsPerSubject: 100 } });
  const ada = desk.as("ada");
  // Events from before she was a reader would be skipped, and not sent.
  await ada.poll(OPENED);
  await Promise.all(Array.from({ length: 500 }, () => desk.emit()));
  for (let i = 0; i < 100; i++) await desk.subscribe(ada, { path: `/${i}` });
  let open = 0;
  let mostOpen = 0;
  desk.receiver.respond = async () => {
    mostOpen = Math.max(mostOpen, ++open);
    await new Promise((resolve) => setTimeout(resolve, 20));
    open--;
    return 200;
  };
  await desk.restart(() => {
    desk.query(
      "INSERT INTO outbox SELECT s.id, 'event', e.seq, NULL, NULL, 1, 1, 0 FROM subscriptions s, events e",
    );
  });

  const fresh = await desk.emit();
  await until(() => desk.receiver.events().filter(({ data }) => data.id === fresh).length === 100);
  // The fresh event's own deliveries may still be counted.
  const left = (await desk.admin.metric("backlog")) - 100;
  t.diagnostic(`${left} are left`);
  assert.ok(left > 25_000, `${left} are left`);
  assert.ok(mostOpen <= 400, `${mostOpen} at once`);
});

test("a gap that arises while another is on its way is announced too", async (t) => {
  const desk = await openDesk(t, { webhooks: { retrySeconds: [] } });
  const held = [];
  desk.receiver.respond = ({ body }, response) =>
    body.type ? void held.push(response) : body.data.title ? 500 : 200;
  await desk.subscribe(desk.as("ada"));
  for (const [i, title] of ["lost", undefined, "lost", undefined].entries()) {
    await desk.emit("red", { title });
    await desk.outcomes(i + 1);
  }
  await until(() => held.length === 1);
  held[0].end();
  await until(() => held.length === 2);
  held[1].end();
});

test("a subscription made anew under an id with attempts under way does not wait for the sweep", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const held = [];
  desk.receiver.respond = (_, response) => void held.push(response);
  const { cursor } = await desk.subscribe(ada);
  await Promise.all(Array.from({ length: 5 }, () => desk.emit()));
  await desk.receiver.waitForEvents(4);
  await ada.unsubscribe(OPENED, desk.receiver.delivery());
  await desk.subscribe(ada, { cursor: (await ada.poll(OPENED, cursor, { maxEvents: 4 })).cursor });
  desk.receiver.respond = () => 200;
  for (const response of held) response.end();
  assert.equal((await desk.receiver.waitForEvents(5))[4].data.id, "5");
});
