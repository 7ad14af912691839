import assert from "node:assert/strict";
import { test } from "node:test";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { idsOf, OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

async function openStream(client, params = {}) {
  const response = await client.send("events/stream", { name: OPENED, ...params });
  assert.equal(response.headers.get("content-type"), "text/event-stream");
  const reader = response.body
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .getReader();
  const next = async () => {
    const { method, params, result } = JSON.parse((await reader.read()).value.data);
    assert.equal((params ?? result)._meta["io.modelcontextprotocol/subscriptionId"], 1);
    return { type: method?.replace("notifications/events/", "") ?? "result", ...params };
  };
  return { active: await next(), next, close: () => reader.cancel() };
}

/** The stream's next frame, with the clock running meanwhile. */
async function nextInTime(desk, stream) {
  let frame;
  stream.next().then((value) => {
    frame = value;
  });
  return until(async () => frame ?? desk.clock.advance(500));
}

test("a stream replays, goes live in order, and moves its cursor by heartbeat", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  for (const team of ["red", "blue"]) await desk.emit(team);
  const stream = await openStream(ada, { cursor });
  assert.deepEqual(
    [stream.active.type, stream.active.truncated, stream.active.heartbeatMs],
    ["active", false, 30_000],
  );
  for (const team of ["red", "blue"]) await desk.emit(team);
  const events = [await stream.next(), await stream.next()];
  assert.deepEqual(idsOf(events), ["1", "3"]);
  assert.deepEqual(idsOf((await ada.poll(OPENED, events[0].cursor)).events), ["3"]);

  const heartbeat = await nextInTime(desk, stream);
  assert.equal(heartbeat.type, "heartbeat");
  assert.deepEqual((await desk.as("ben").poll(OPENED, heartbeat.cursor)).events, []);
});

test("a bad request gets a plain error and no stream", async (t) => {
  const desk = await openDesk(t);
  await assert.rejects(desk.as("ada").call("events/stream", { name: "nothing" }), { code: -32023 });
  await assert.rejects(desk.as("ada").call("events/stream", { name: OPENED, cursor: "x" }), { code: -32602 });
});

test("revoking or leaving terminates a stream", async (t) => {
  const desk = await openDesk(t);
  const [ada, ben] = [await openStream(desk.as("ada")), await openStream(desk.as("ben"))];
  desk.wakeline.disconnect("ada");
  desk.host.members.delete("ben");
  await desk.emit("blue");
  for (const stream of [ada, ben]) {
    const { type, error } = await stream.next();
    assert.deepEqual([type, error.code, (await stream.next()).type], ["terminated", -32024, "result"]);
  }
});

test("a stream waits out a host that cannot answer", async (t) => {
  const desk = await openDesk(t);
  const stream = await openStream(desk.as("ada"));
  desk.host.isDown = true;
  await desk.emit();
  assert.equal((await stream.next()).type, "error");
  desk.host.isDown = false;
  assert.equal((await nextInTime(desk, stream)).data.id, "1");
});

test("a reader that stalls is not read ahead of, loses nothing, and is checked again when it resumes", async (t) => {
  const desk = await openDesk(t);
  desk.host.holdings.add("ada/team/blue");
  const stream = await openStream(desk.as("ada"));
  await Promise.all(Array.from({ length: 2000 }, (_, i) => desk.emit(i % 2 ? "red" : "blue")));
  await desk.fannedOut();
  desk.host.holdings.delete("ada/team/blue");
  await desk.clock.advance(2000);

  const events = [];
  while (events.at(-1)?.data.id !== "2000") events.push(await stream.next());
  const [red, blue] = ["red", "blue"].map((team) => events.filter(({ data }) => data.team === team));
  assert.deepEqual(
    idsOf(red),
    Array.from({ length: 1000 }, (_, i) => String(2 * i + 2)),
  );
  assert.ok(blue.length <= 60, "only the burst that was already in the reader's own pipe");
});

test("streams per connection are limited, and closing one makes room", async (t) => {
  const desk = await openDesk(t, { limits: { streamsPerConnection: 1 } });
  const ada = desk.as("ada");
  const stream = await openStream(ada);
  await assert.rejects(ada.call("events/stream", { name: OPENED }), {
    code: -32025,
    data: { limit: "streamsPerConnection", max: 1 },
  });
  await openStream(desk.as("ben"));
  await stream.close();
  await until(() => openStream(ada).catch(() => false));
});
