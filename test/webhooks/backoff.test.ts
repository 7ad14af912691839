import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { HOUR, MINUTE, monotonic, SECOND } from "../../src/runtime/clock.ts";
import { verdictOn } from "../../src/webhooks/delivery/attempt.ts";
import { Pace } from "../../src/webhooks/delivery/pace.ts";
import { createTestClock } from "../support/clock.ts";
import { FIRST_RETRY_MS, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

const askToWait = (status, after) => (_, response) =>
  void response.writeHead(status, { "retry-after": after }).end();

for (const status of [429, 503]) {
  test(`a ${status} with Retry-After pauses that subscription for as long, across a restart, at no cost`, async (t) => {
    const desk = await openDesk(t, { webhooks: { retrySeconds: [] } });
    const ada = desk.as("ada");
    desk.receiver.respond = (post, response) =>
      post.path === "/hook" ? askToWait(status, "600")(post, response) : 200;
    await desk.subscribe(ada, { path: "/neighbour" });
    await desk.subscribe(ada);
    await desk.emit();
    await desk.outcomes(2);
    await desk.emit();
    await desk.outcomes(3);
    const { deliveryStatus, cursor } = await ada.subscribe(OPENED, desk.receiver.delivery());
    assert.deepEqual(deliveryStatus, {
      active: true,
      lastDeliveryAt: null,
      lastError: null,
      throttled: true,
      retryAfterMs: 600_000,
    });
    assert.deepEqual(idsOf((await ada.poll(OPENED, cursor)).events), ["1", "2"]);

    await desk.restart();
    await desk.clock.advance(599_000);
    await desk.emit();
    await desk.outcomes(4);
    assert.equal(desk.receiver.events("/hook").length, 1);
    desk.receiver.respond = () => 200;
    await desk.clock.advance(SECOND);
    assert.deepEqual(idsOf(await desk.receiver.waitForEvents(4, "/hook")).sort(), ["1", "1", "2", "3"]);
    assert.equal((await desk.subscribe(ada)).deliveryStatus.throttled, undefined);
  });
}

test("Retry-After is seconds or a date, between a second and an hour; a bare 429 backs off, and a bare 503 fails", () => {
  const now = Date.parse("2026-03-04T12:00:00Z");
  const verdict = (status, retryAfter, throttledInARow = 0) =>
    verdictOn({ status, failure: "http_4xx", retryAfter }, { retrySeconds: 60, throttledInARow, now });
  for (const [header, waitMs] of [
    ["120", 2 * MINUTE],
    ["0", SECOND],
    ["99999999999999999999", HOUR],
    ["Wed, 04 Mar 2026 12:05:00 GMT", 5 * MINUTE],
    ["Wednesday, 04-Mar-26 12:05:00 GMT", 5 * MINUTE],
    ["Wed Mar  4 12:05:00 2026", 5 * MINUTE],
    ["2026-03-04T12:05:00Z", 5 * MINUTE],
    ["Wed, 04 Mar 2026 11:00:00 GMT", SECOND],
  ])
    assert.deepEqual(verdict(503, header), { outcome: "throttled", waitMs }, header);
  for (const header of [undefined, "", "-5", "soon 1"]) assert.equal(verdict(503, header).outcome, "failed");
  assert.equal(verdict(500, "120").outcome, "failed");
  for (const [inARow, least] of [
    [0, SECOND],
    [3, 8 * SECOND],
    [2000, 5 * MINUTE],
  ]) {
    const { outcome, waitMs } = verdict(429, undefined, inARow);
    assert.ok(outcome === "throttled" && waitMs >= least && waitMs <= 1.1 * least);
  }
});

test("retries are spread over a tenth of their wait, and never early", () => {
  const failure = { status: 500, failure: "http_5xx" };
  const waits = Array.from({ length: 500 }, () => verdictOn(failure, { retrySeconds: 100 }).waitMs);
  assert.ok(Math.min(...waits) >= 100_000 && Math.min(...waits) < 101_000);
  assert.ok(Math.max(...waits) <= 110_000 && Math.max(...waits) > 109_000);
});

for (const [limit, total] of [
  [20, 400],
  [100, 1000],
  [1000, 10_000],
]) {
  test(`senders slow to an origin that takes ${limit} a second, and finish within twice its time`, async () => {
    const clock = createTestClock();
    const taken = new Map();
    let [posts, done] = [0, 0];
    const post = (sender) => {
      if (!pace.permits(sender)) return;
      pace.notePost(sender);
      posts++;
      const second = Math.floor((clock.elapsed() + 300) / SECOND);
      taken.set(second, (taken.get(second) ?? 0) + 1);
      if (taken.get(second) <= limit) {
        done++;
        return pace.noteAccepted();
      }
      pace.noteRefused(sender, SECOND);
      clock.after(SECOND, () => post(sender));
    };
    const pace = new Pace(clock, post);
    for (let sender = 0; sender < total; sender++) post(sender);
    assert.ok(pace.permits("one that was never turned away"));
    while (done < total && clock.elapsed() < (2 * SECOND * total) / limit) await clock.advance(20);
    assert.equal(done, total);
    assert.ok(posts < 2.2 * total, `${posts} POSTs`);
  });
}

test("subscriptions that an origin turned away come back a few at a time", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  for (let i = 0; i < 40; i++) await desk.subscribe(ada, { path: `/${i}` });
  desk.receiver.respond = () => 429;
  await desk.emit();
  await desk.outcomes(40);
  desk.receiver.respond = () => 200;
  await desk.clock.advance(1200);
  await desk.outcomes(50);
  await sleep(100);
  assert.equal(desk.receiver.events().length, 50);
  await until(() => desk.clock.advance(100).then(() => desk.receiver.events().length === 80));
});

test("after an hour's outage, everything goes as soon as the origin answers, also where nothing new came", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"), { path: "/busy" });
  await desk.subscribe(desk.as("ben"), { path: "/quiet" });
  desk.receiver.respond = () => 502;
  for (const team of ["red", "red", "blue", "blue"]) await desk.emit(team);
  for (const [i, minutes] of [2, 6, 34, 18].entries()) {
    await desk.outcomes(4 * (i + 1));
    await desk.clock.advance(minutes * MINUTE);
  }
  desk.receiver.respond = () => 200;
  await desk.emit("red");
  assert.deepEqual((await desk.outcomes(21)).slice(16), Array(5).fill("delivered"));
  assert.equal(await desk.admin.metric("backlog"), 0);
});

test("an event gets one early retry, which is one of its six", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"));
  desk.receiver.respond = ({ body }) => (body.data?.id === "1" ? 500 : 200);
  const triesOfFirst = async () => (await desk.admin.deliveries({ id: "1" })).map(({ outcome }) => outcome);
  await desk.emit();
  await desk.outcomes(1);
  await desk.emit();
  await desk.outcomes(3);
  await desk.restart();
  await desk.emit();
  await desk.outcomes(4);
  await desk.restart();
  assert.equal((await triesOfFirst()).length, 2);
  for (const [i, minutes] of [6, 34, 133, 400].entries()) {
    await desk.clock.advance(minutes * MINUTE);
    await desk.outcomes(5 + i);
  }
  assert.deepEqual(await triesOfFirst(), [...Array(5).fill("failed, tried again"), "lost"]);
  assert.match((await desk.admin.deliveries()).at(-1).details, /no retries left, attempt 6/);
});

test("a success brings forward no failure that came after it, however late the two are stored", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"));
  desk.receiver.respond = ({ body }) => (body.data.id === "2" ? 200 : 500);
  await desk.emit();
  await desk.outcomes(1);
  desk.query("CREATE TRIGGER full BEFORE INSERT ON attempts BEGIN SELECT raise(ABORT, 'disk full'); END");
  await desk.emit();
  await until(() => desk.logged.some(({ error }) => error === "disk full"));
  await desk.emit();
  await until(() => desk.logged.filter(({ error }) => error === "disk full").length > 1);
  desk.query("DROP TRIGGER full");
  await desk.outcomes(4);
  await desk.restart();
  const tries = await Promise.all(["1", "3"].map((id) => desk.admin.deliveries({ id })));
  assert.deepEqual(
    tries.map(({ length }) => length),
    [2, 1],
  );
});

test("an origin's return brings forward a failure that came before it, however late that is stored", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"), { path: "/busy" });
  await desk.subscribe(desk.as("ben"), { path: "/quiet" });
  desk.receiver.respond = () => 502;
  await desk.emit("red");
  await desk.outcomes(1);
  await desk.clock.advance(2 * MINUTE);
  await desk.outcomes(2);
  desk.query("CREATE TRIGGER full BEFORE INSERT ON attempts BEGIN SELECT raise(ABORT, 'disk full'); END");
  await desk.emit("blue");
  await until(() => desk.logged.some(({ error }) => error === "disk full"));
  desk.receiver.respond = () => 200;
  await desk.emit("red");
  await until(() => desk.logged.filter(({ error }) => error === "disk full").length > 1);
  desk.query("DROP TRIGGER full");
  assert.deepEqual((await desk.outcomes(6)).slice(3), Array(3).fill("delivered"));
});

test("a kept-alive connection that was just closed is tried again on a new one, as the same attempt", async (t) => {
  const desk = await openDesk(t, { webhooks: { retrySeconds: [] } });
  const used = new WeakSet();
  const { verify } = desk.receiver;
  let closings = 0;
  const onceEach = (answer) => (post, response) => {
    const { socket } = response;
    if (!used.has(socket)) return used.add(socket) && answer(post, response);
    if (closings++ % 2) socket.resetAndDestroy();
    else socket.end();
  };
  Object.assign(desk.receiver, { verify: onceEach(verify), respond: onceEach(() => 200) });
  const ada = desk.as("ada");
  await desk.subscribe(ada, { name: "ticket.found", path: "/first" });
  await desk.subscribe(ada);
  assert.equal(closings, 1);
  for (let i = 1; i <= 4; i++) await desk.emit().then(() => desk.outcomes(i));
  assert.deepEqual(await desk.outcomes(4), Array(4).fill("delivered"));
  assert.equal(closings, 3);

  desk.receiver.respond = (_, response) => void response.socket.resetAndDestroy();
  await desk.emit();
  assert.equal((await desk.outcomes(5))[4], "gave_up");
});

test("a result that the store cannot take changes nothing that a refresh reports", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.subscribe(ada);
  desk.query("CREATE TRIGGER full BEFORE INSERT ON attempts BEGIN SELECT raise(ABORT, 'disk full'); END");
  desk.receiver.respond = () => 500;
  await desk.emit();
  await until(() => desk.logged.some(({ error }) => error === "disk full"));
  const { deliveryStatus, cursor } = await desk.subscribe(ada);
  assert.equal(deliveryStatus.lastError, null);
  assert.deepEqual(idsOf((await ada.poll(OPENED, cursor)).events), ["1"]);

  desk.query("DROP TRIGGER full");
  await desk.outcomes(1);
  assert.equal((await desk.subscribe(ada)).deliveryStatus.lastError, "http_5xx");
  desk.receiver.respond = () => 200;
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual(await desk.outcomes(2), ["failed", "delivered"]);
});

test("a pause that a receiver asked for lasts as long when the wall clock is set", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.subscribe(ada);
  desk.receiver.respond = askToWait(429, "60");
  await desk.emit();
  await desk.outcomes(1);
  for (const step of [2 * HOUR, -5 * HOUR]) {
    desk.clock.jump(step);
    assert.equal((await ada.subscribe(OPENED, desk.receiver.delivery())).deliveryStatus.retryAfterMs, MINUTE);
  }
  await desk.restart();
  assert.equal((await ada.subscribe(OPENED, desk.receiver.delivery())).deliveryStatus.retryAfterMs, MINUTE);
  await desk.clock.advance(MINUTE);
  await desk.outcomes(2);
});

test("a clock with only now, after and every is paced by the forward steps of its time", () => {
  const { elapsed: _, ...released } = createTestClock();
  const clock = monotonic(released);
  const readings = [500, -HOUR, 250].map((step) => {
    released.jump(step);
    return clock.elapsed();
  });
  assert.deepEqual(readings, [500, 500, 750]);
});
