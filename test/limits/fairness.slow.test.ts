import assert from "node:assert/strict";
import { test } from "node:test";
import { startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";
import { chunk, head, inTurn, NOTE, outcome, request, rpc, startCapped, times } from "./rig.ts";

const LIST = rpc("events/list");
const statusOf = async (sending) => (await outcome(sending)).slice(0, 3);

test("a burst of 500 requests passes, however it is framed", async (t) => {
  const rig = await startCapped(t);
  const key = rig.keyOf("ada");
  const poll = rpc("events/poll", { name: NOTE });
  for (const [start, rest] of [
    [head("/mcp", key, `content-length: ${poll.length}`), poll],
    [head("/mcp", key, "transfer-encoding: chunked"), chunk(poll) + chunk("")],
  ]) {
    const sockets = await inTurn(500, () => rig.socket(start));
    for (const { raw } of sockets) raw.write(rest);
    for (const { answer } of sockets) assert.match(await answer(), /^HTTP\/1.1 200.*"result"/s);
  }
  assert.deepEqual(new Set(await times(500, () => statusOf(rig.push(["x"])))), new Set(["202"]));
  await rig.assertUnharmed();
});

test("more connections do not give one subject more of the server", async (t) => {
  const receiver = await startReceiver(t);
  const limits = { requestsPerSecond: 1, streamsPerConnection: 2, subscriptionsPerSubject: 2 };
  const rig = await startCapped(t, { limits, webhooks: { trustedOrigins: [receiver.origin] } });
  const connect = (subject) => rig.clientOf(rig.keyOf(subject));

  await t.test("requests", async () => {
    const key = rig.keyOf("ada");
    await until(async () => /^429 .*this connection/.test(await outcome(rig.post("/mcp", key, LIST))));
    await connect("ada").eventNames();
    await until(async () => /^429 .*this account/.test(await outcome(connect("ada").send("events/list"))));
  });

  await t.test("streams", async () => {
    const stream = (client) => client.send("events/stream", { name: NOTE });
    const refusal = async (client) => (await (await stream(client)).json()).error.data;
    const [first, second, third] = [connect("ben"), connect("ben"), connect("ben")];
    const open = await Promise.all([first, first, second, second].map(stream));
    assert.deepEqual(await refusal(first), { limit: "streamsPerConnection", max: 2 });
    assert.deepEqual(await refusal(third), { limit: "streamsPerSubject", max: 4 });
    await open[0].body.cancel();
    await until(async () => (await stream(third)).headers.get("content-type") === "text/event-stream");
    await Promise.all(open.map(({ body }) => body.cancel()));
  });

  await t.test("subscriptions", async () => {
    const subscribe = (path) => connect("cy").subscribe(NOTE, receiver.delivery(path));
    await Promise.all(["/1", "/2"].map(subscribe));
    await assert.rejects(subscribe("/3"), { data: { limit: "subscriptionsPerSubject", max: 2 } });
  });
  await rig.assertUnharmed();
});

test("requests under way are limited per subject, and come back when their sockets close", async (t) => {
  const rig = await startCapped(t);
  const keys = [rig.keyOf("ada"), rig.keyOf("ada")];
  const sockets = await inTurn(600, (i) => rig.socket(head("/mcp", keys[i % 2], "content-length: 10")));
  const another = () => outcome(rig.post("/mcp", keys[0], LIST));
  await rig.assertUnharmed();
  assert.match(await another(), /^429 .*At most 600 requests/);
  for (const { raw } of sockets) raw.destroy();
  await until(async () => (await another()).startsWith("200"));
});

test("pipelined requests are answered in order, and hold nothing once their socket has closed", async (t) => {
  const rig = await startCapped(t, { limits: { streamsPerConnection: 2 } });
  const key = rig.keyOf("ada");
  const last = head("/mcp", undefined, "content-length: 0\r\nconnection: close");
  const answers = await (await rig.socket(request(key, LIST).repeat(15) + last)).untilClosed();
  assert.deepEqual(answers.match(/(?<=HTTP\/1.1 )\d+/g), [...Array(15).fill("200"), "401"]);

  const stream = request(key, rpc("events/stream", { name: NOTE }));
  const opens = async (text) => /text\/event-stream/.test(await (await rig.socket(text)).answer());
  await (await rig.socket(stream + request(key, LIST).repeat(16))).untilClosed();
  const piped = await rig.socket(stream.repeat(3));
  await piped.answer();
  piped.raw.destroy();
  for (const place of [1, 2]) await until(() => opens(stream), `place ${place} is free`);
});

test("a flood without a good credential is refused, and shuts out nobody else", async (t) => {
  const rig = await startCapped(t);
  for (const [path, token] of [
    ["/mcp", "wk_wrong"],
    ["/ingest", undefined],
  ]) {
    const flood = async () => new Set(await times(25, () => statusOf(rig.post(path, token, LIST))));
    for (const statuses of await inTurn(40, flood)) assert.deepEqual(statuses, new Set(["401"]));
    const refused = await until(async () => {
      const responses = await times(25, () => rig.post(path, token, LIST));
      return responses.find(({ status }) => status === 429);
    });
    assert.equal(refused.headers.get("retry-after"), "1");
    assert.match(refused.headers.get("www-authenticate"), /^Bearer/);
    assert.equal(await statusOf(rig.post(path, token, LIST, { "x-forwarded-for": "192.0.2.1" })), "401");
  }
  assert.equal(await statusOf(rig.push(["x"])), "202");
  await rig.assertUnharmed();
});

test("sockets that are held open make way for new ones, and a stream keeps its own", async (t) => {
  const rig = await startCapped(t);
  const reader = await rig.socket(request(rig.keyOf("ada"), rpc("events/stream", { name: NOTE })));
  await reader.answer();
  const idle = await rig.socket(head("/mcp", undefined, "content-length: 0"));
  await idle.answer();

  const held = [
    "GET /healthz HTTP/1.1\r\nhost: test\r\n\r\n",
    "POST /mcp HTTP/1.1\r\n",
    head("/sign-in", undefined, "content-length: 60000") + "x".repeat(59_999),
  ];
  // On a slow machine the unfinished ones time out meanwhile, and it takes more to fill the server.
  let opened = 0;
  while (!idle.raw.closed && opened < 6500) await rig.socket(held[opened++ % 3]);
  assert.ok(idle.raw.closed && opened > 2000, `the longest idle socket was closed after ${opened} others`);
  await rig.assertUnharmed();
  let heard = "";
  reader.raw.on("data", (data) => {
    heard += data;
  });
  await rig.push(["still here"]);
  await until(() => heard.includes("still here"));
});
