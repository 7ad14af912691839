import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { z } from "zod";
import { DAY, MINUTE } from "../../src/runtime/clock.ts";
import { endsIn } from "../support/admin.ts";
import { FIRST_RETRY_MS, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { isSignedBy, newSecret, startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

test("a callback is verified once per connection, with a delivery's headers", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { id, truncated, deliveryStatus } = await desk.subscribe(ada);
  assert.deepEqual([truncated, deliveryStatus], [false, undefined]);
  const [challenge] = desk.receiver.posts;
  assert.ok(isSignedBy(desk.receiver.secret, challenge));
  assert.match(challenge.headers["webhook-id"], /^msg_verification_[\w-]+$/);
  assert.equal(challenge.headers["x-mcp-subscription-id"], id);

  await desk.subscribe(ada, { arguments: { team: "red" } });
  assert.equal(desk.receiver.controls("verification").length, 1);
  await desk.subscribe(desk.as("ada"));
  assert.equal(desk.receiver.controls("verification").length, 2);
});

test("a failed verification gives its reason and nothing of the answer", async (t) => {
  const closed = await startReceiver(t);
  closed.server.close();
  const desk = await openDesk(t, { webhooks: { timeoutSeconds: 1 } });
  const wrongProtocol = desk.receiver.origin.replace("http:", "https:");
  await desk.restart(() => desk.options.webhooks.trustedOrigins.push(closed.origin, wrongProtocol));
  const ada = desk.as("ada");
  const failsWith = (reason, url = desk.receiver.origin) =>
    assert.rejects(ada.subscribe(OPENED, { ...desk.receiver.delivery(), url }), (error) => {
      assert.deepEqual([error.code, error.data], [-32027, { reason }]);
      return !error.message.includes("private");
    });

  const answers = [
    [200, "challenge_failed"],
    [404, "http_4xx"],
    [307, "http_4xx"],
    [500, "http_5xx"],
  ];
  for (const [status, reason] of answers) {
    desk.receiver.verify = (_, response) =>
      void response.writeHead(status, { location: "/moved" }).end("private");
    await failsWith(reason);
  }
  desk.receiver.verify = () => {};
  await failsWith("timeout");
  await failsWith("connection_refused", closed.origin);
  await failsWith("tls_error", wrongProtocol);
  assert.ok(desk.receiver.posts.every(({ path }) => path === "/"));
  assert.deepEqual(await desk.admin.subscriptions(), []);
});

test("a burst of failed verifications is cut off for that subject alone", async (t) => {
  const desk = await openDesk(t);
  const { verify } = desk.receiver;
  desk.receiver.verify = () => 404;
  const ada = desk.as("ada");
  const tries = Array.from({ length: 100 }, (_, i) =>
    ada.subscribe(OPENED, desk.receiver.delivery(`/${i}`)).catch((e) => e.code),
  );
  assert.deepEqual(new Set(await Promise.all(tries)), new Set([-32027, -32025]));
  assert.ok(desk.receiver.posts.length >= 10 && desk.receiver.posts.length < 30);

  desk.receiver.verify = verify;
  await desk.subscribe(desk.as("ben"));
  await desk.clock.advance(MINUTE);
  await desk.subscribe(ada);
});

test("secrets are strict base64 of 24 to 64 bytes, padded or not", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const withSecret = (secret) => ada.subscribe(OPENED, { ...desk.receiver.delivery(), secret });
  const base64 = randomBytes(32).toString("base64");
  for (const secret of [
    `whsec_${"!".repeat(44)}`,
    newSecret(23),
    newSecret(65),
    base64,
    `whsec_${base64}\n`,
    `whsec_${"-_".repeat(20)}`,
  ]) {
    await assert.rejects(withSecret(secret), { code: -32602, data: { field: "delivery.secret" } });
  }
  for (const secret of [newSecret(24), newSecret(64), `whsec_${base64.replace("=", "")}`])
    await withSecret(secret);
  await desk.clock.advance(250);
  await desk.emit();
  await desk.receiver.waitForEvents(1);
  assert.ok(isSignedBy(`whsec_${base64}`, desk.receiver.posts.at(-1)));
});

test("a bad URL, argument or cursor is refused by name", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const good = desk.receiver.delivery();
  const refused = (field, delivery, more?) =>
    assert.rejects(ada.subscribe(OPENED, delivery, more), { code: -32602, data: { field } });
  for (const url of [
    "http://agent.test/",
    "hook",
    "https://a:b@agent.test/",
    `${good.url}/${"x".repeat(2048)}`,
  ]) {
    await refused("delivery.url", { ...good, url });
  }
  await refused("delivery.mode", { ...good, mode: "pigeon" });
  await assert.rejects(ada.subscribe(OPENED, { mode: "push" }), {
    code: -32026,
    data: { feature: "deliveryMode", value: "push" },
  });
  await refused("arguments.title", good, { arguments: { title: "x" } });
  await refused("arguments.id", good, { arguments: { id: [] } });
  await refused("cursor", good, { cursor: "yesterday" });
  assert.equal(desk.receiver.posts.length, 0);
});

test("the same call refreshes, and the lease is clamped", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { id } = await desk.subscribe(ada, { arguments: { team: "red", id: "1" } });
  for (const [ttlMs, granted] of [
    [undefined, DAY],
    [null, DAY],
    [30 * DAY, DAY],
    [5000, 5000],
    [0, 1000],
    [-1, 1000],
  ]) {
    const again = await ada.subscribe(OPENED, desk.receiver.delivery(), {
      arguments: { id: "1", team: "red" },
      ttlMs,
    });
    assert.equal(again.id, id);
    assert.equal(Date.parse(again.refreshBefore) - desk.clock.now(), granted);
    assert.deepEqual(again.deliveryStatus, { active: true, lastDeliveryAt: null, lastError: null });
  }
});

test("a new secret signs beside the old one for a while", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.subscribe(ada);
  const secret = newSecret();
  await ada.subscribe(OPENED, { ...desk.receiver.delivery(), secret });
  await desk.emit();
  await desk.receiver.waitForEvents(1);
  assert.ok(
    isSignedBy(secret, desk.receiver.posts.at(-1)) &&
      isSignedBy(desk.receiver.secret, desk.receiver.posts.at(-1)),
  );

  await desk.clock.advance(16 * MINUTE);
  await desk.emit();
  await desk.receiver.waitForEvents(2);
  assert.equal(desk.receiver.posts.at(-1).headers["webhook-signature"].split(" ").length, 1);
});

test("a cursor replays on a new or lapsed subscription, and changes nothing on a live one", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.emit();
  const { cursor } = await ada.poll(OPENED);
  await desk.emit();
  await desk.emit("blue");
  await ada.subscribe(OPENED, desk.receiver.delivery(), { cursor });
  await desk.fannedOut();
  assert.deepEqual(desk.receiver.events(), [], "nothing is sent before the client can have read its answer");
  await desk.clock.advance(250);
  await desk.outcomes(1);

  desk.receiver.respond = () => 500;
  await desk.subscribe(ada, { cursor, ttlMs: 10_000 });
  await desk.emit();
  await desk.outcomes(2);
  const { cursor: watermark } = await desk.subscribe(ada, { cursor, ttlMs: 10_000 });
  await desk.clock.advance(2 * MINUTE);
  await desk.emit();
  await until(() => endsIn(desk.logged).includes("lapsed"));
  assert.deepEqual(idsOf(desk.receiver.events()), ["2", "4"]);

  desk.receiver.respond = () => 200;
  await desk.subscribe(ada, { cursor: watermark });
  assert.deepEqual(
    idsOf(await desk.receiver.waitForEvents(4))
      .slice(2)
      .sort(),
    ["4", "5"],
  );
});

test("unsubscribing stops retries and keeps the record", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada", { kind: "declaring" });
  desk.receiver.respond = () => 500;
  await desk.subscribe(ada);
  await desk.emit();
  await desk.outcomes(1);
  await assert.rejects(desk.as("ada", { kind: "declaring" }).unsubscribe(OPENED, desk.receiver.delivery()), {
    code: -32023,
  });
  await ada.unsubscribe(OPENED, desk.receiver.delivery());
  assert.equal(await desk.admin.metric("backlog"), 0);
  assert.deepEqual(
    (await desk.admin.subscriptions()).map(({ state }) => state),
    ["unsubscribed"],
  );
  assert.deepEqual(endsIn(desk.logged), ["unsubscribed"]);
});

test("limits refuse new subscriptions, also in a race, but never a refresh", async (t) => {
  const desk = await openDesk(t, {
    limits: { subscriptions: 3, subscriptionsPerSubject: 2, heldPerSubject: { team: 1 } },
  });
  const ada = desk.as("ada");
  const tries = await Promise.allSettled(["/a", "/b", "/c"].map((path) => desk.subscribe(ada, { path })));
  assert.deepEqual(
    tries.flatMap(({ reason }) => reason?.data ?? []),
    [{ limit: "subscriptionsPerSubject", max: 2 }],
  );
  await assert.rejects(desk.subscribe(desk.as("ada")), { code: -32025 });

  desk.host.holdings.add("ben/team/green");
  await assert.rejects(desk.subscribe(desk.as("ben")), { data: { limit: "heldPerSubject.team", max: 1 } });
  desk.host.holdings.delete("ben/team/green");
  await desk.subscribe(desk.as("ben"));
  await assert.rejects(desk.subscribe(desk.as("ben")), { data: { limit: "subscriptions", max: 3 } });
  await desk.subscribe(ada, {
    path: ["/a", "/b", "/c"][tries.findIndex(({ status }) => status === "fulfilled")],
  });
});

test("a change to the event type ends subscriptions only if it breaks them", async (t) => {
  const desk = await openDesk(t);
  const type = desk.host.source.events[OPENED];
  const ada = desk.as("ada");
  const terminated = (path) => until(() => desk.receiver.controls("terminated", path)[0]?.error);
  await desk.subscribe(ada, { path: "/all" });
  await desk.subscribe(ada, { path: "/one", arguments: { id: "1" } });
  await desk.subscribe(ada, { path: "/found", name: "ticket.found" });

  await desk.restart(() =>
    Object.assign(type, { payload: type.payload.extend({ more: z.string().optional() }), filters: ["team"] }),
  );
  assert.deepEqual((await terminated("/one")).data, { feature: "inputSchema", reason: "schema_changed" });
  await desk.emit();
  await desk.receiver.waitForEvents(1, "/all");

  await desk.restart(() => {
    type.payload = type.payload.extend({ title: z.number().optional() });
    delete desk.host.source.events["ticket.found"];
  });
  const [changed, removed] = [await terminated("/all"), await terminated("/found")];
  assert.deepEqual([changed.code, changed.data.feature], [-32026, "payloadSchema"]);
  assert.deepEqual([removed.code, removed.data], [-32023, { kind: "event" }]);
});

test("a second consent takes over the first one's pending retries, and its news of a given-up event", async (t) => {
  const desk = await openDesk(t, { webhooks: { retrySeconds: [60] } });
  const [first, second] = [desk.as("ada", { kind: "chatgpt" }), desk.as("ada", { kind: "chatgpt" })];
  desk.query("UPDATE connections SET clientId = 'one-client'");
  desk.receiver.respond = ({ body }) => (body.data.id === "2" ? 200 : 500);
  await desk.subscribe(first);
  await desk.emit();
  await desk.outcomes(1);
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.outcomes(2);
  await desk.emit();
  await desk.outcomes(3);
  await desk.emit();
  await desk.outcomes(4);

  const { id, truncated } = await desk.subscribe(second);
  assert.equal(truncated, true);
  assert.equal(await desk.admin.metric("backlog"), 1);
  assert.deepEqual(
    (await desk.admin.subscriptions({ state: "live" })).map((live) => live.id),
    [id],
  );
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.equal((await desk.receiver.waitForEvents(5))[4].data.id, "3");
  assert.equal(desk.receiver.posts.at(-1).headers["x-mcp-subscription-id"], id);
});
