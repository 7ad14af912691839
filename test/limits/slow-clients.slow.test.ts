import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../support/wait.ts";
import { head, inTurn, NOTE, outcome, request, rpc, startCapped } from "./rig.ts";

// The cases wait out the server's real deadlines, so they run side by side.
test("slow senders and stalled readers are cut off", { concurrency: true }, async (t) => {
  const rig = await startCapped(t, { limits: { streamsPerConnection: 8 } });
  // Each has to be reading already, or the cursor would bring them nothing.
  await rig.clientOf(rig.keyOf("cy")).poll(NOTE);
  const { cursor } = await rig.clientOf(rig.keyOf("dee")).poll(NOTE);
  // Far more than a socket's buffers take.
  await inTurn(3, async () =>
    assert.match(await outcome(rig.push(Array(60).fill("x".repeat(200_000)))), /^202/),
  );

  async function trickle(t, start) {
    const { raw, untilClosed } = await rig.socket(start);
    const drip = setInterval(() => raw.write("x"), 700);
    t.after(() => clearInterval(drip));
    assert.match(await untilClosed(), /^HTTP\/1.1 408/);
  }

  const quiet = await rig.socket(
    request(rig.keyOf("eve"), rpc("events/stream", { name: NOTE, heartbeatMs: 55_000 })),
  );
  await quiet.answer();

  await Promise.all([
    t.test("headers that never end", (t) => trickle(t, "POST /mcp HTTP/1.1\r\nx-slow: ")),
    t.test("a body that never ends", (t) =>
      trickle(t, head("/mcp", rig.keyOf("ben"), "content-length: 9999")),
    ),

    t.test("streams that nobody reads give their places back", async () => {
      const key = rig.keyOf("cy");
      const stalled = await inTurn(8, () =>
        rig.socket(request(key, rpc("events/stream", { name: NOTE, cursor }))),
      );
      await until(() => stalled.every(({ raw }) => raw.bytesRead > 0), "the streams begin");
      const opens = async () => {
        const response = await rig.clientOf(key).send("events/stream", { name: NOTE });
        await response.body.cancel();
        return response.headers.get("content-type") === "text/event-stream";
      };
      assert.equal(await opens(), false);
      await until(() => new Promise((rest) => setTimeout(rest, 500)).then(opens), "a place is free", 120_000);
    }),

    t.test("hundreds of large answers that nobody reads hold up nobody else", async () => {
      const polls = request(rig.keyOf("dee"), rpc("events/poll", { name: NOTE, cursor })).repeat(8);
      const stalled = await inTurn(200, () => rig.socket(polls));
      await until(() => stalled.filter(({ raw }) => raw.bytesRead > 0).length >= 16, "the answers begin");
      await rig.assertUnharmed();
    }),
  ]);
  assert.equal(quiet.raw.closed, false, "a stream that is only quiet stays open");
  await rig.assertUnharmed();
});
