import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { mcpClient, officialClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { sample } from "../support/sample.ts";
import { BIN, runCli, startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";
import { keyIn } from "./store.ts";

const CREATED = "ticket.created";

test("the built file runs the demo alone in an empty folder", async () => {
  const cwd = tempFolder();
  copyFileSync(BIN, join(cwd, "wakeline.cjs"));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ["wakeline.cjs", "demo"], { cwd });
  assert.match(
    stdout,
    /signature checks out.*gets nothing.*"name":"Ada","text".*does not wake it.*"replyId":2.*It all happened/s,
  );
  assert.deepEqual([stderr, readdirSync(cwd)], ["", ["wakeline.cjs"]]);
});

test("on another platform it says what it was built for", async () => {
  const pretend = join(tempFolder(), "pretend.cjs");
  writeFileSync(pretend, 'Object.defineProperty(process, "arch", { value: "abacus" });');
  const { code, stderr } = await runCli(["init"], { env: { NODE_OPTIONS: `--require ${pretend}` } });
  assert.equal(code, 1);
  assert.match(stderr, /This wakeline.cjs .*abacus/);
});

for (const delivery of ["webhook", "poll", "push"]) {
  test(`the official client gets a new row by ${delivery}, and reads it with the tool`, async (t) => {
    const { folder, receiver, open } = await sample(t);
    const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
    writeConfig(folder, { ...config, sweepSeconds: 1 });
    const server = await startServer(t, folder);
    const { client, events } = await officialClient(t, server.endpoint, keyIn(folder, { subject: "1" }), {
      webhook: { url: receiver.origin },
    });
    const handle = events.createWebhookHandler();
    receiver.verify = receiver.respond = async ({ raw, headers }, response) => {
      const answer = await handle(new Request(receiver.origin, { method: "POST", headers, body: raw }));
      response.writeHead(answer.status).end(await answer.text());
    };

    const subscription = await events.subscribe({ name: CREATED, delivery });
    open(2, "Not theirs");
    open(1, "Theirs");
    const { value: event } = await subscription[Symbol.asyncIterator]().next();
    assert.deepEqual([event.data.title, event.data.url], ["Theirs", "https://desk.acme.example/tickets/5"]);
    const { structuredContent } = await client.callTool({
      name: event.data.tool,
      arguments: { ticketId: event.data.ticketId },
    });
    assert.equal(structuredContent.rows[0].title, "Theirs");
    await subscription.cancel();
  });
}

test("a kill loses no subscription, retry or row written meanwhile, and no secret reaches the log", async (t) => {
  const { folder, receiver, open } = await sample(t);
  const first = await startServer(t, folder);
  const key = keyIn(folder, { subject: "1" });
  await mcpClient(first.endpoint, key).subscribe(CREATED, receiver.delivery("/private-path"));
  receiver.respond = () => {};
  open(1, "Before");
  const [cutOff] = await receiver.waitForEvents(1);
  await first.stop("SIGKILL");

  receiver.respond = () => 200;
  open(1, "Meanwhile");
  const second = await startServer(t, folder);
  const after = (await receiver.waitForEvents(3)).slice(1);
  assert.deepEqual(after.map(({ data }) => data.title).sort(), ["Before", "Meanwhile"]);
  assert.ok(after.some(({ eventId }) => eventId === cutOff.eventId));
  assert.equal((await fetch(`${second.url}/healthz`)).status, 200);

  const rival = await runCli(["serve", "--port", "0"], { cwd: folder });
  assert.deepEqual([rival.code, /Another Wakeline server/.test(rival.stderr)], [75, true]);
  assert.equal(await second.stop(), 0);
  const log = first.log() + second.log();
  for (const line of log.trim().split("\n")) JSON.parse(line);
  for (const secret of [key, receiver.secret, "private-path"]) assert.ok(!log.includes(secret));
  assert.ok(!readFileSync(join(folder, "data/wakeline.db")).includes(key));
});

test("keys are made, listed and revoked while the server runs", async (t) => {
  const { folder, receiver } = await sample(t);
  const server = await startServer(t, folder);
  const client = mcpClient(server.endpoint, await server.key("--workspace", "--tools", "get_ticket"));
  assert.equal((await client.rows("get_ticket", { ticketId: "3" })).length, 1);
  await client.subscribe(CREATED, receiver.delivery());

  const [{ id, role, tools, lastUsedAt }] = JSON.parse((await server.cli("keys", "list", "--json")).stdout);
  assert.deepEqual([role, tools, typeof lastUsedAt], ["workspace", ["get_ticket"], "string"]);
  await server.cli("keys", "revoke", id);
  await assert.rejects(client.eventNames(), { status: 401 });
  await until(() => receiver.controls("terminated").length);

  await assert.rejects(mcpClient(server.endpoint, await server.key("--admin")).eventNames(), { status: 401 });
  await assert.rejects(server.key("--subject", "1", "--tools", "get_tickets"), /no tool named "get_tickets"/);
  await assert.rejects(server.key("--subject", "1", "--workspace"), /exactly one/);
  assert.match((await server.cli("keys", "create", "--subject", "99")).stderr, /not a member/);
});

test("/ingest takes all of a batch or none, and ignores a repeated id", async (t) => {
  const { folder } = await sample(t);
  const server = await startServer(t, folder);
  const [ingestKey, userKey] = [await server.key("--ingest"), keyIn(folder, { subject: "1" })];
  const client = mcpClient(server.endpoint, userKey);
  const { cursor } = await client.poll("paged");
  const send = async (body, key = ingestKey) => {
    const response = await fetch(`${server.url}/ingest`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify(body),
    });
    return { ...(await response.json()), status: response.status };
  };
  const item = (id, data = {}) => ({ name: "paged", id, data: { level: 1, teamId: 1, ...data } });

  const mistakes = {
    "data.level": item("x", { level: "high" }),
    "data.teamId": item("x", { teamId: null }),
    "data.cost": item("x", { cost: 5 }),
    data: item("x", { note: "x".repeat(300_000) }),
    name: { ...item("x"), name: CREATED },
    id: item(undefined),
  };
  for (const [expected, bad] of Object.entries(mistakes)) {
    const { status, index, field } = await send([item("a"), bad]);
    assert.deepEqual([status, index, field], [400, 1, expected]);
  }
  assert.deepEqual(
    [(await send(item("a"), userKey)).status, (await send(item("a"), "none")).status],
    [403, 401],
  );
  assert.equal((await send(Array(5001).fill(item("a")))).status, 413);

  assert.deepEqual(await send(item("a")), { status: 202, accepted: 1, duplicates: 0 });
  const others = Array.from({ length: 1000 }, (_, i) => item(i, { teamId: 2 }));
  assert.deepEqual(await send([item("a", { level: 2 }), ...others]), {
    status: 202,
    accepted: 1000,
    duplicates: 1,
  });
  assert.deepEqual(
    (await client.poll("paged", cursor)).events.map(({ data }) => data),
    [{ level: 1, tool: "get_ticket" }],
  );
});
