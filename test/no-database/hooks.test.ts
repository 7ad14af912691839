import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { Webhook } from "standardwebhooks";
import { loadConfig } from "../../src/config/load.ts";
import { redact } from "../../src/config/redact.ts";
import { silentLogger } from "../../src/runtime/logger.ts";
import { signInAsAdmin } from "../operator/admin-rig.ts";
import { callTool } from "../support/app-api.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { keptIn } from "../support/kept.ts";
import { runCli, writeConfig } from "../support/server.ts";
import { createDeskDatabase, deskSource, openSqlDesk } from "../support/sql-desk.ts";
import { until } from "../support/wait.ts";
import { HOME, openRig } from "./rig.ts";

const secret = `whsec_${btoa("twenty-four bytes of key")}`;
const mac = (text, key, encoding = "hex", algorithm = "sha256") =>
  createHmac(algorithm, key).update(text).digest(encoding);
const seconds = (ms) => String(Math.floor(ms / 1000));

/** Scheme → the headers that its sender makes of a body, a key and a time. */
const SENDERS = {
  authorization: (_, key) => ({ authorization: `Bearer ${key}` }),
  ghost: (body, key, at) => ({ "x-ghost-signature": `sha256=${mac(body + at, key)}, t=${at}` }),
  gitea: (body, key) => ({ "x-hub-signature-256": `sha256=${mac(body, key)}` }),
  github: (body, key) => ({ "x-hub-signature-256": `sha256=${mac(body, key)}` }),
  gitlab: (_, key) => ({ "x-gitlab-token": key }),
  linear: (body, key) => ({ "linear-signature": mac(body, key) }),
  "standard-webhooks": (body, key, at) => ({
    "webhook-id": "msg_1",
    "webhook-timestamp": seconds(at),
    "webhook-signature": `v1,b2xk ${new Webhook(key).sign("msg_1", new Date(at), body)}`,
  }),
  stripe: (body, key, at) => ({
    "stripe-signature": `t=${seconds(at)},v1=00,v1=${mac(`${seconds(at)}.${body}`, key)},v0=00`,
  }),
  woocommerce: (body, key) => ({ "x-wc-webhook-signature": mac(body, key, "base64") }),
  described: (body, key, at) => ({
    "x-sent": seconds(at),
    "x-signature": `v0=${mac(`v0:${seconds(at)}:${body}`, key, "base64", "sha512")}`,
  }),
};
const DESCRIBED = {
  header: "X-Signature",
  prefix: "v0=",
  algorithm: "sha512",
  encoding: "base64",
  signed: "v0:{timestamp}:{body}",
  timestamp: "X-Sent",
};

const post = ({ wakeline }, name, body, headers) =>
  wakeline.fetch(new Request(`${HOME}/hooks/${name}`, { method: "POST", body, headers }));

/** The outcome of a GitHub-style call, or the status of one that is refused. */
async function deliver(rig, json, headers = {}) {
  const body = typeof json === "string" ? json : JSON.stringify(json);
  const response = await post(rig, "app", body, { ...SENDERS.github(body, secret), ...headers });
  return response.ok ? (await response.json()).outcome : response.status;
}

const hooks = { app: { verify: "github", secret } };
const openHooked = (t, hook = {}, more = {}) =>
  openRig(t, { hook: { from: "app", when: "action = 'made'", row: "note", ...hook }, ...more }, { hooks });
const made = (id, more = {}) => ({ action: "made", note: { id, title: `Note ${id}`, ...more } });

test("each scheme takes its sender's calls, and no other", async (t) => {
  const all = Object.keys(SENDERS).map((name) => [
    name,
    { verify: name === "described" ? DESCRIBED : name, secret },
  ]);
  const rig = await openRig(t, {}, { hooks: Object.fromEntries(all) });
  for (const [name, sign] of Object.entries(SENDERS)) {
    const now = rig.clock.now();
    // Parsing it and writing it out again would change the spaces, the escape and the byte order mark.
    const bodyAt = (at) => `\uFEFF{ "title":  "T\\u00e9 🍵", "webhookTimestamp": ${at} }`;
    const status = async (at, key = secret, edit = "") =>
      (await post(rig, name, bodyAt(at) + edit, sign(bodyAt(at), key, at))).status;
    const isTimed = ["ghost", "linear", "standard-webhooks", "stripe", "described"].includes(name);
    assert.deepEqual(
      {
        name,
        right: await status(now),
        unsigned: (await post(rig, name, bodyAt(now), {})).status,
        otherKey: await status(now, `whsec_${btoa("another key of that size")}`),
        edited: await status(now, secret, " "),
        old: await status(now - 302_000),
        ahead: await status(now + 302_000),
      },
      {
        name,
        right: 200,
        unsigned: 401,
        otherKey: 401,
        edited: ["authorization", "gitlab"].includes(name) ? 200 : 401,
        old: isTimed ? 401 : 200,
        ahead: isTimed ? 401 : 200,
      },
    );
  }
  assert.equal((await post(rig, "constructor", "{}", {})).status, 404);
  assert.doesNotMatch(rig.logged.join(), /whsec/);
});

test("a delivery is one event, for those whom the app shows it, and with the values that it shows", async (t) => {
  const rig = await openHooked(t);
  for (const token of ["token-of-ada", "token-of-bob"]) await rig.signIn(token);
  const [ada, bob] = [await follow(rig.as(1), "note"), await follow(rig.as(2), "note")];
  rig.app.notes.push({ id: 1, title: "Redacted", owner: 1 });
  assert.equal(await deliver(rig, made(1), { "x-hub-signature-256": "sha256=00" }), 401);
  assert.deepEqual(await rig.recorded(), []);

  assert.deepEqual((await Promise.all([1, 1].map((id) => deliver(rig, made(id))))).sort(), [
    "recorded",
    "repeated",
  ]);
  await rig.restart();
  assert.equal(await deliver(rig, made(1)), "repeated");
  await until(async () => (await ada()).length > 0);
  assert.deepEqual([await ada(), await bob()], [[{ id: 1, tool: "get_note" }], []]);
  assert.equal(await deliver(rig, made(1), { "x-github-delivery": "another" }), "recorded");
});

test("an agent is not woken by the hook that follows its own write", async (t) => {
  const rig = await openHooked(t, {}, { actor: "by" });
  rig.app.notes.push({ id: 1 });
  for (const token of ["token-of-ada", "token-of-bob"]) await rig.signIn(token);
  const agent = rig.as(1);
  const [ada, bob] = [await follow(agent, "note"), await follow(rig.as(2), "note")];
  await callTool(agent, "close_note", { id: 1 });
  await rig.clock.advance(3000);
  await deliver(rig, made(1, { by: 1 }));
  await rig.clock.advance(3000);
  assert.equal((await until(async () => (await bob())[0])).byAgent, true);
  assert.deepEqual(await ada(), []);
});

test("a body can be several events, told from a repeat by hook.id, with exact ids", async (t) => {
  const payload = { id: "integer", account: "string" };
  const rig = await openHooked(
    t,
    { when: "$headers.`x-kind` = 'notes'", row: "notes", id: "batch" },
    { payload },
  );
  const body = (more) => `{"batch":7,"notes":[{"id":1,"account":9007199254740993},{"id":2}]${more}}`;
  assert.equal(await deliver(rig, body("")), "unmatched");
  assert.equal(await deliver(rig, body(""), { "x-kind": "notes" }), "recorded");
  assert.equal(await deliver(rig, body(',"try":2'), { "x-kind": "notes" }), "repeated");
  assert.equal(await deliver(rig, { notes: [{ id: 3 }] }, { "x-kind": "notes" }), "rejected");
  assert.deepEqual(await rig.recorded(), [{ id: 1, account: "9007199254740993" }, { id: 2 }]);
});

test("what does not fit is kept once, and is taken when it comes again under a mended config", async (t) => {
  const rig = await openHooked(t);
  const bodies = [made("seven"), made("seven"), made(undefined), { action: "made", memo: { id: 1 } }];
  for (const body of bodies) assert.equal(await deliver(rig, body), "rejected");
  const kept = await rig.admin.rejected();
  assert.equal(kept.length, 3);
  assert.match(kept.join("\n"), /^id: .*seven.*\nid: .*\nhook.row: gives no object/);
  assert.equal(keptIn(rig.dataDir, "gives no object", "memo").length, 1);
  rig.config.events.note.hook.row = "memo";
  await rig.restart();
  assert.equal(await deliver(rig, bodies[3]), "recorded");
});

test("the limits of /ingest apply, and so does holdOver", async (t) => {
  const rig = await openHooked(t, {}, { holdOver: 2 });
  assert.equal(await deliver(rig, "payload=1"), 400);
  assert.equal(await deliver(rig, "[".repeat(40) + "]".repeat(40)), 400);
  assert.equal(await deliver(rig, made(1, { title: "x".repeat(17 * 1024 * 1024) })), 413);
  for (const id of [1, 2, 3, 4]) assert.equal(await deliver(rig, made(id)), "recorded");
  assert.deepEqual(
    [(await rig.recorded()).length, (await rig.admin.events({ state: "held" })).length],
    [2, 2],
  );
});

test("strangers' uploads that never end keep no call of the app's out", async (t) => {
  const rig = await openHooked(t);
  for (const [count, length] of [
    [3, 16 * 1024 * 1024],
    [700, 1],
  ]) {
    const senders = [];
    const answers = Array.from({ length: count }, () => {
      const body = new ReadableStream({ start: (sender) => void senders.push(sender) });
      const headers = { "x-hub-signature-256": "sha256=00", "content-length": String(length) };
      return rig.wakeline.fetch(
        new Request(`${HOME}/hooks/app`, { method: "POST", body, headers, duplex: "half" }),
      );
    });
    assert.equal(await deliver(rig, made(count)), "recorded");
    assert.equal((await Promise.race(answers)).status, 429);
    for (const sender of senders) sender.close();
    await Promise.all(answers);
  }
});

test("/admin and why say when a hook last called, and what was refused", async (t) => {
  const rig = await openHooked(t);
  const { dataDir, clock, config } = rig;
  await rig.signIn("token-of-ada");
  await rig.as(1).poll("note");
  const send = (url, init) => rig.wakeline.fetch(new Request(url, init));
  const admin = await signInAsAdmin({ dataDir, clock, send, home: HOME });
  const overview = async () => (await admin.open("/admin")).text;
  assert.match(await overview(), /No call of the hook app has been taken yet/);

  for (const body of [made(1), made(1), {}]) await deliver(rig, body);
  clock.jump(10 * 60_000);
  for (const id of [2, 3, 4]) await deliver(rig, made(id), { "x-hub-signature-256": "sha256=00" });
  await clock.advance(1000);
  await until(async () => /refused 3 calls that had a wrong signature/.test(await overview()));
  assert.match(await overview(), /Something is wrong.*hook app: 10 minutes ago/);

  const folder = tempFolder();
  writeConfig(folder, { dataDir, source: config });
  const { stdout } = await runCli(["why", "--subject", "1"], { cwd: folder });
  assert.match(stdout, /The hook app last called .*1 matched no event type.*finds Wakeline stopped/s);
  assert.match(stdout, /refused 3 calls/);
});

test("beside a database, a hook's event goes by its scope, and is not acknowledged until it is stored", async (t) => {
  const db = createDeskDatabase();
  const config = { ...deskSource(db.name), hooks };
  config.events = { paid: { ...config.events.byTeam, detect: undefined, hook: { from: "app", row: "$" } } };
  const desk = await openSqlDesk(t, { db, config, logger: silentLogger });
  const [ada, bob] = [await follow(desk.as(1), "paid"), await follow(desk.as(2), "paid")];
  const lock = new Database(join(desk.dataDir, "wakeline.db")).exec("BEGIN IMMEDIATE");
  assert.equal(await deliver(desk, { id: 1, team: 1 }), 503);
  lock.close();
  assert.equal(await deliver(desk, { id: 1, team: 1 }), "recorded");
  assert.equal(await deliver(desk, { id: 2 }), "rejected");
  assert.deepEqual([await ada(), await bob()], [[{ id: 1, tool: "get_ticket" }], []]);
});

test("mistakes in a config with no database are named, and its secrets are not shown", () => {
  const path = join(tempFolder(), "config.json");
  const load = (preset, source) => () => {
    const api = { url: "https://app.example", ...source.api };
    writeFileSync(path, JSON.stringify({ preset, source: { type: "api", ...source, api } }));
    return loadConfig(path);
  };
  const gitea = { hooks: { gitea: { secret: "s3cret" } } };
  const reader = { api: { readerToken: "ada:s3cret" } };
  for (const [preset, source, message] of [
    ["gitea", {}, /hooks\.gitea\.secret: is missing/],
    ["gitea", { hooks: { gitea: { secret: " " } } }, /secret: must not be empty/],
    ["gitea", { hooks: { gitea: { secret: "!", verify: "standard-webhooks" } } }, /must be whsec_/],
    [
      "gitea",
      { ...gitea, events: { "issue.opened": { hook: { from: "gitae" } } } },
      /"gitae" is not in source.hooks/,
    ],
    ["wordpress", {}, /readerToken: is missing/],
    [
      "wordpress",
      { ...reader, events: { "post.published": { detect: { get: "/?a={cursor}" } } } },
      /nothing fills \{cursor\}/,
    ],
    ["redmine", {}, /the redmine preset is for/],
  ])
    assert.throws(load(preset, source), message);
  for (const loaded of [load("gitea", gitea)(), load("wordpress", reader)()])
    assert.doesNotMatch(JSON.stringify(redact(loaded.written)), /s3cret/);
});
