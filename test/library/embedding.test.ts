import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { createWakeline } from "../../src/index.ts";
import { mcpClient } from "../support/client.ts";
import { createHost, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli } from "../support/server.ts";
import { until } from "../support/wait.ts";

test("two instances share a process, print nothing, and leave nothing behind", async () => {
  const cwd = tempFolder();
  await runCli(["init"], { cwd });
  const script = `
    import assert from "node:assert/strict";
    import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
    const running = () => process.getActiveResourcesInfo().filter((kind) => /Timeout|TCP|MessagePort/.test(kind));
    const listeners = process.eventNames();
    const { createSqlSource, createWakeline } = await import("wakeline");
    assert.deepEqual(running(), []);

    const folder = ${JSON.stringify(cwd)};
    const { source } = JSON.parse(readFileSync(folder + "/config.json", "utf8"));
    const pair = ["a", "b"].map((name) =>
      createWakeline({ dataDir: folder + "/" + name, source: createSqlSource({ ...source, path: folder + "/app.db" }) }));
    await Promise.all(pair.map((wakeline) => wakeline.start()));
    for (const wakeline of pair) assert.equal((await wakeline.fetch(new Request("http://127.0.0.1/healthz"))).status, 200);
    await Promise.all(pair.map((wakeline) => wakeline.stop()));

    assert.deepEqual(running(), []);
    assert.deepEqual(process.eventNames(), listeners);
    const descriptors = existsSync("/proc/self/fd") ? readdirSync("/proc/self/fd").map((fd) => "/proc/self/fd/" + fd) : [];
    assert.deepEqual(descriptors.filter((link) => existsSync(link) && readlinkSync(link).startsWith(folder)), []);
  `;
  const output = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", script], {
    timeout: 60_000,
  });
  assert.deepEqual({ ...output }, { stdout: "", stderr: "" });
});

test("stop is not held up by a host that hangs, a pending retry or an open stream", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  desk.receiver.respond = () => 500;
  await desk.subscribe(ada);
  await desk.emit();
  await desk.outcomes(1);
  const stream = (await ada.send("events/stream", { name: OPENED })).text();
  const { holds } = desk.host.source;
  let asked = false;
  desk.host.source.holds = () => {
    asked = true;
    return new Promise(() => {});
  };
  const unanswered = await desk.emit();
  await until(() => asked);

  await desk.wakeline.stop();
  assert.match(await stream, /"resultType":"complete"/);
  assert.equal(desk.clock.pendingTimers, 0);
  await assert.rejects(desk.emit(), /has been stopped/);
  assert.equal((await ada.send("events/list")).status, 503);

  await desk.restart(() => Object.assign(desk.host.source, { holds }));
  await desk.outcomes(2);
  assert.deepEqual(idsOf(desk.receiver.events()), ["1", unanswered]);
  assert.equal(await desk.admin.metric("backlog"), 2);
});

test("a source or setting that is wrong is refused by its key, and the data folder stays free", async () => {
  const dataDir = tempFolder();
  const { source } = createHost();
  const unscoped = { ...source, events: { loud: { ...source.events[OPENED], scope: undefined } } };
  assert.throws(
    () => createWakeline({ dataDir, source: unscoped }),
    /source\.events\.loud\.scope: say who may see it/,
  );
  assert.throws(() => createWakeline({ dataDir, source, sweepSecond: 5 }), /sweepSeconds/);
  assert.throws(
    () => createWakeline({ dataDir, source, limits: { heldPerSubject: { teams: 5 } } }),
    /heldPerSubject\.teams/,
  );
  await createWakeline({ dataDir, source }).stop();
});

test("the host's authenticate decides who calls, for how long and with which tools", async (t) => {
  let identity;
  const desk = await openDesk(t, { authenticate: () => identity() });
  const client = desk.clientFor("a-token-of-the-host");
  for (const nobody of [
    undefined,
    {},
    { subject: null },
    { subject: "" },
    { subject: "ada", expiresAt: 1 },
  ]) {
    identity = () => nobody;
    await assert.rejects(client.eventNames(), { status: 401 });
  }
  identity = () => Promise.reject(new Error("the session store is down"));
  await assert.rejects(client.eventNames(), { status: 503 });

  const expiresAt = desk.clock.now() + 60_000;
  identity = () => ({ subject: "ada", client: "laptop", tools: ["get_ticket"], expiresAt });
  assert.deepEqual(await client.eventNames(), [OPENED]);
  assert.equal(Date.parse((await desk.subscribe(client, { path: "/laptop" })).refreshBefore), expiresAt);
  identity = () => ({ subject: "ada", client: "phone" });
  await desk.subscribe(client, { path: "/phone" });

  desk.wakeline.disconnect("ada", { client: "laptop" });
  await desk.emit();
  await desk.receiver.waitForEvents(1, "/phone");
  await until(() => desk.receiver.controls("terminated", "/laptop").length);
  assert.deepEqual(desk.receiver.events("/laptop"), []);
});

test("through the SDK, a stalled stream is cut at a bounded size, and the official client still gets everything", async (t) => {
  const desk = await openDesk(t);
  const extension = desk.wakeline.extension(() => ({ subject: "ada" }));
  const handler = createMcpHandler(
    () => new McpServer({ name: "host", version: "1" }, { extensions: [extension] }),
  );
  t.after(() => handler.close());
  const endpoint = new URL("http://127.0.0.1/mcp");
  const fetch = (...request) => handler.fetch(new Request(...request));
  const plain = mcpClient(endpoint.href, "", { fetch });
  const { cursor } = await plain.poll(OPENED);
  const ids = await Promise.all(
    Array.from({ length: 25 }, () => desk.emit("red", { title: "x".repeat(100_000) })),
  );

  assert.ok((await (await plain.send("events/stream", { name: OPENED, cursor })).text()).length < 1_200_000);

  const events = new EventsClientExtension();
  const client = new Client(
    { name: "official", version: "1" },
    { versionNegotiation: { mode: "auto" }, extensions: [events] },
  );
  await client.connect(new StreamableHTTPClientTransport(endpoint, { fetch }));
  t.after(() => client.close());
  const received = [];
  for await (const event of await events.subscribe({ name: OPENED, delivery: "push", cursor })) {
    if (received.push(event) === ids.length) break;
  }
  assert.deepEqual(idsOf(received), ids);
});

test("stop closes a socket that is still connecting, and its subscriber is told to try again", async (t) => {
  const silent = createServer().listen(0, "127.0.0.1");
  await once(silent, "listening");
  t.after(() => silent.close());
  const url = `https://127.0.0.1:${silent.address().port}`;
  const desk = await openDesk(t, { webhooks: { trustedOrigins: [url], timeoutSeconds: 300 } });
  const refused = assert.rejects(desk.as("ada").subscribe(OPENED, { ...desk.receiver.delivery(), url }), {
    code: -32603,
  });
  const [socket] = await once(silent, "connection");
  socket.resume().on("error", () => {});
  await desk.wakeline.stop();
  await until(() => socket.closed);
  await refused;
});
