import assert from "node:assert/strict";
import { test } from "node:test";
import { newSecret } from "../support/receiver.ts";
import { chunk, head, inTurn, MIB, NOTE, outcome, rpc, startCapped, times } from "./rig.ts";

const CHUNKED = "transfer-encoding: chunked";

test("input past a limit on size is refused, and input at the limit is served", async (t) => {
  const rig = await startCapped(t);
  const { post, socket, ingestKey } = rig;
  const key = rig.keyOf("ada");
  const ada = rig.clientOf(key);
  const routes = [
    { path: "/mcp", key, max: 256 * 1024, fine: rpc("events/list"), accepted: /^200/ },
    { path: "/ingest", key: ingestKey, max: 16 * MIB, fine: "[]", accepted: /^202/ },
  ];

  for (const { path, key, max, fine, accepted } of routes) {
    await t.test(`${path}: a declared length is refused before the body is sent`, async () => {
      assert.match(await outcome(post(path, key, fine.padEnd(max))), accepted);
      assert.match(
        await (await socket(head(path, key, `content-length: ${max + 1}`))).answer(),
        /^HTTP\/1.1 413/,
      );
    });

    await t.test(
      `${path}: a chunked body is refused as it passes the limit, though it never ends`,
      async () => {
        const whole = await socket(head(path, key, CHUNKED) + chunk(fine.padEnd(max)) + chunk(""));
        assert.match(await whole.answer(), /^HTTP\/1.1 20/);
        const over = await socket(head(path, key, CHUNKED) + chunk(fine.padEnd(max + 1)) + chunk(""));
        assert.match(await over.answer(), /^HTTP\/1.1 413/);
        const endless = await socket(head(path, key, CHUNKED) + chunk(" ".repeat(max + 1024)));
        assert.match(await endless.answer(), /^HTTP\/1.1 413/);
      },
    );

    await t.test(`${path}: a body that would parse into far more than its size`, async () => {
      assert.match(await outcome(post(path, key, "[".repeat(max))), /^400 .*nested more than 32 deep/s);
      const crowd = `[${"{},".repeat(max / 3 - 2)}{}]`;
      assert.match(await outcome(post(path, key, crowd)), /^413 .*more than \d+ values/s);
    });
  }

  await t.test("nesting is counted exactly, and not inside strings", async () => {
    const nested = (depth) =>
      rpc("events/list", { x: JSON.parse("[".repeat(depth - 2) + "]".repeat(depth - 2)) });
    assert.match(await outcome(post("/mcp", key, nested(32))), /^200/);
    assert.match(await outcome(post("/mcp", key, nested(33))), /^400/);
    assert.match(await outcome(rig.push(['\\"[{,'.repeat(100), "\\"])), /^202/);
  });

  await t.test("a character that is split between chunks arrives whole", async () => {
    const { cursor } = await ada.poll(NOTE);
    const { raw, answer } = await socket(head("/ingest", ingestKey, CHUNKED));
    for (const byte of Buffer.from(JSON.stringify({ name: NOTE, id: "split", data: { text: "Grüße 🌊" } })))
      raw.write(chunk(String.fromCharCode(byte)), "latin1");
    raw.write(chunk(""));
    assert.match(await answer(), /^HTTP\/1.1 202/);
    assert.equal((await ada.poll(NOTE, cursor)).events[0].data.text, "Grüße 🌊");
  });

  await t.test("batches, events and pages", async () => {
    const { cursor } = await ada.poll(NOTE);
    assert.match(await outcome(rig.push(Array(5001).fill("x"))), /^413 .*at most 5000 events/s);
    assert.match(await outcome(rig.push(["x".repeat(262_144)])), /^400/);
    assert.deepEqual((await ada.poll(NOTE, cursor)).events, []);
    assert.match(await outcome(rig.push(Array(5000).fill("x"))), /^202/);
    const page = await ada.poll(NOTE, cursor, { maxEvents: 5000 });
    assert.deepEqual([page.events.length, page.hasMore], [1000, true]);
  });

  await t.test("JSON-RPC batches", async () => {
    const call = (_, id) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { name: "get_notes" } });
    const send = (length) =>
      outcome(
        post("/mcp", key, JSON.stringify(Array.from({ length }, call)), {
          accept: "application/json, text/event-stream",
        }),
      );
    for (const answer of await times(3, () => send(16)))
      assert.equal(answer.match(/"structuredContent"/g).length, 16);
    assert.match(await send(17), /^413 .*at most 16 messages/);
  });

  await t.test("filters and URLs", async () => {
    const filtered = (text) => ada.poll(NOTE, null, { arguments: { text } });
    await filtered(Array(1000).fill("x"));
    await assert.rejects(filtered(Array(1001).fill("x")), { code: -32602, message: /1 to 1000 values/ });
    await assert.rejects(filtered("x".repeat(65_536)), { code: -32602, message: /65536 characters/ });
    const delivery = { mode: "webhook", url: `${rig.server.url}/`.padEnd(2049, "x"), secret: newSecret() };
    await assert.rejects(ada.subscribe(NOTE, delivery), { code: -32602, message: /2048 characters/ });
    const long = await socket(head(`/mcp?${"x".repeat(16_384)}`, key, "content-length: 0"));
    assert.match(await long.answer(), /^HTTP\/1.1 431/);
  });

  await t.test("OAuth requests and forms", async () => {
    for (const [path, max] of [
      ["/oauth/register", 32_768],
      ["/sign-in", 65_536],
    ]) {
      const oversize = await socket(head(path, undefined, `content-length: ${max + 1}`));
      assert.match(await oversize.answer(), /^HTTP\/1.1 413/);
    }
  });
  await rig.assertUnharmed();
});

test("bodies that come a byte to a chunk cost no more than others", async (t) => {
  const rig = await startCapped(t);
  const sockets = await inTurn(15, () =>
    rig.socket(head("/sign-in", undefined, CHUNKED) + chunk("x").repeat(60_000)),
  );
  await rig.assertUnharmed();
  for (const { raw } of sockets) raw.write(chunk(""));
  for (const { answer } of sockets) assert.match(await answer(), /^HTTP\/1.1 40[38]/);
  await rig.assertUnharmed();
});

test("many large bodies at once are refused past what one sender may hold", async (t) => {
  const rig = await startCapped(t);
  const key = rig.keyOf("ada");
  const almost = head("/mcp", key, `content-length: ${256 * 1024}`) + " ".repeat(256 * 1024 - 1);
  const sockets = await inTurn(500, () => rig.socket(almost));
  assert.match(await sockets.at(-1).answer(), /^HTTP\/1.1 429.*Too many large requests/s);

  const batches = await times(12, () => outcome(rig.post("/ingest", rig.ingestKey, "[]".padEnd(16 * MIB))));
  for (const text of batches) assert.match(text, /^(202|429)/);
  await rig.assertUnharmed();
});
