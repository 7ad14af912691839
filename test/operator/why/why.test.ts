import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { test } from "node:test";
import { createKey } from "../../../src/auth/keys.ts";
import { pause } from "../../../src/operator/floods.ts";
import { whyUnopened } from "../../../src/operator/why/why.ts";
import { DAY, HOUR, MINUTE } from "../../../src/runtime/clock.ts";
import { createHost, FIRST_RETRY_MS, OPENED, openDesk } from "../../support/desk.ts";
import { registerClient } from "../../support/oauth.ts";
import { startSite } from "../../support/site.ts";
import { until } from "../../support/wait.ts";
import { beside } from "../rig.ts";
import { answered, ask, settled, textOf } from "./rig.ts";

const FOUND = "ticket.found";
const { events } = createHost().source;

async function use(desk, options?) {
  const client = desk.as("ada", options);
  await client.eventNames();
  await until(() => desk.query("SELECT 1 FROM connections WHERE lastUsedAt IS NULL").length === 0);
  return client;
}
const watch = async (desk, options?) => desk.subscribe(await use(desk), options);

async function poll(desk, options?) {
  await (await use(desk)).poll(OPENED, null, options);
  await until(() => desk.query("SELECT 1 FROM watches").length > 0);
}

async function deliver(desk, status) {
  await watch(desk);
  desk.receiver.respond = () => status;
  await desk.emit();
  await desk.outcomes(1);
}

const detecting = (sweep) => ({
  events: { [FOUND]: { ...events[FOUND], detect: { mode: "custom", sweep } } },
});

/** [the cause, what is wrong, what `why` says, how to break it, the desk's options, the event asked about] */
const BREAKS = [
  ["server", "it is stopped", /not running/, (desk) => deliver(desk, 200).then(desk.wakeline.stop)],
  ["host", "it is down", /connection refused/, (desk) => Object.assign(desk.host, { isDown: true })],
  ["member", "she has left", /not a member/, (desk) => desk.host.members.delete("ada")],
  ["connection", "there is none", /no connection/, () => {}],
  [
    "connection",
    "she was offboarded",
    /were offboarded/,
    (desk) => watch(desk).then(() => desk.wakeline.disconnect("ada")),
  ],
  [
    "connection",
    "it was revoked",
    /was ended/,
    (desk) => watch(desk).then(() => desk.query("UPDATE connections SET revokedAt = 1")),
  ],
  ["token", "the key is never sent", /never presented/, (desk) => desk.as("ada")],
  ["tool", "it is not allowed", /get_ticket/, (desk) => use(desk, { tools: ["list_tickets"] }), {}, OPENED],
  [
    "offered",
    "offeredIf says no",
    /offeredIf/,
    use,
    { events: { [OPENED]: { ...events[OPENED], offeredIf: () => false } } },
    OPENED,
  ],
  [
    "subscribed",
    "the client unsubscribed",
    /unsubscribed/,
    async (desk) => {
      const client = await use(desk);
      await desk.subscribe(client);
      await client.unsubscribe(OPENED, desk.receiver.delivery());
    },
  ],
  [
    "verified",
    "the challenge is not echoed",
    /challenge failed/,
    (desk) => {
      desk.receiver.verify = () => 200;
      return assert.rejects(watch(desk));
    },
  ],
  ["lease", "it ran out", /lease ran out/, (desk) => watch(desk).then(() => desk.clock.jump(400 * DAY))],
  [
    "lease",
    "it went with a connection, and she has another",
    /its connection was ended/,
    (desk) =>
      watch(desk)
        .then(() => desk.wakeline.disconnect("ada"))
        .then(() => use(desk)),
  ],
  [
    "lease",
    "its connection lost the tool, and she has another",
    /lost the tool/,
    async (desk) => {
      await watch(desk);
      desk.query("UPDATE connections SET tools = '[]'");
      await use(desk);
    },
  ],
  [
    "sweep",
    "its query fails",
    /no such table/,
    (desk) => watch(desk, { name: FOUND }),
    detecting(() => assert.fail("no such table")),
  ],
  [
    "sweep",
    "none ends",
    /has stalled/,
    (desk) => watch(desk, { name: FOUND }).then(() => desk.clock.jump(10 * MINUTE)),
  ],
  [
    "filter",
    "it matches nothing",
    /none of the latest events.* has id "1"/,
    (desk) => watch(desk, { arguments: { id: "99" } }).then(() => desk.emit()),
  ],
  [
    "filter",
    "her poll's matches nothing",
    /none of the latest events/,
    (desk) => poll(desk, { arguments: { id: ["98", "99"] } }).then(() => desk.emit()),
  ],
  [
    "asked",
    "her client has stopped polling",
    /last asked 1 hour ago. It is owed 1 event/,
    async (desk) => {
      await poll(desk);
      desk.clock.jump(HOUR);
      await desk.emit();
      await desk.emit("blue");
      await answered(desk);
    },
  ],
  [
    "stopped",
    "she stopped her poll",
    /they stopped it/,
    (desk) => poll(desk).then(() => desk.query("UPDATE watches SET stoppedAt = askedAt")),
  ],
  [
    "scope",
    "she lost the team that her arguments name",
    /held team red, and have been refused it since/,
    async (desk) => {
      await watch(desk, { arguments: { team: "red" } });
      desk.host.holdings.clear();
      await desk.emit();
      await answered(desk);
    },
  ],
  [
    "suspended",
    "her id has had another holder",
    /cannot be used/,
    (desk) => watch(desk).then(() => desk.query("UPDATE connections SET suspendedAt = 1")),
  ],
  ["attempts", "the receiver fails", /HTTP 503/, (desk) => deliver(desk, 503)],
  ["attempts", "the receiver declines", /HTTP 410/, (desk) => deliver(desk, 410)],
];

for (const [cause, wrong, words, breakIt, options, event] of BREAKS) {
  test(`why names the cause "${cause}" when ${wrong}`, async (t) => {
    const desk = await openDesk(t, options);
    await breakIt(desk);
    const { broken } = await ask(desk, { event });
    assert.equal(broken?.step, cause, JSON.stringify(broken));
    assert.match(broken.text, words);
    assert.ok(broken.remedy);
  });
}

test("why only suspects a missing subscription, since a poll or a stream needs none", async (t) => {
  const desk = await openDesk(t);
  await use(desk);
  const { broken, suspect } = await ask(desk);
  assert.equal(broken, null);
  assert.equal(suspect.step, "subscribed");
  assert.match(suspect.text, /No webhook subscription/);
  assert.ok(suspect.remedy);
});

test("why gives the next retry, and after a 2xx leaves the rest to the client", async (t) => {
  const desk = await openDesk(t);
  await deliver(desk, 500);
  assert.match(textOf(await ask(desk)), /1 event being retried.*The next attempt is in 1 minute/);

  desk.receiver.respond = () => 204;
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.outcomes(2);
  const diagnosis = await ask(desk);
  assert.equal(diagnosis.broken, null);
  assert.match(textOf(diagnosis), /ok delivered: evt_.*HTTP 204.*on the client's side/);
  assert.doesNotMatch(JSON.stringify(diagnosis), /\/hook|whsec_/);
});

test("why lists the events when asked about one that does not exist", async (t) => {
  await assert.rejects(
    ask(await openDesk(t), { event: "ticket.open" }),
    /The events are: ticket.opened, ticket.found/,
  );
});

test("behind a proxy that strips Authorization, why says that a token was issued and never presented", async (t) => {
  const site = await startSite(t, {}, (url, init) => {
    const request = new Request(url, init);
    request.headers.delete("authorization");
    return request;
  });
  const desk = { options: site, host: { source: { events: {} } }, clock: site.clock };
  const client = await registerClient(site);
  const code = await client.obtainCode(await site.signIn("ada"));
  assert.match((await ask(desk)).broken.text, /never fetched its token/);

  const { access_token } = await client.exchange(code);
  assert.equal((await site.rpc(access_token, "events/list")).status, 401);
  site.clock.jump(HOUR);
  const { broken } = await ask(desk);
  assert.match(broken.text, /A token was issued and never presented/);
  assert.match(broken.remedy, /Authorization/);
});

test("another team's events are no fault, however many, and whether sent, held or invalid", async (t) => {
  const other = createHost();
  const desk = await openDesk(t, { events: { [FOUND]: { ...other.source.events[FOUND], holdOver: 2 } } });
  await watch(desk, { name: FOUND });
  other.unswept.push({ id: "first", team: "blue" });
  await desk.wakeline.sweep();
  other.unswept.push({ id: 7, team: "blue" }, ...["a", "b", "c"].map((id) => ({ id, team: "blue" })));
  await desk.wakeline.sweep();
  await settled(desk);
  const diagnosis = await ask(desk);
  assert.equal(diagnosis.broken, null);
  assert.match(diagnosis.verdict.text, /No cause is certain. See held/);
  assert.match(textOf(diagnosis), /hint scope: They may not see the last 1 event/);
  assert.match(
    textOf(diagnosis),
    /hint row: .*\nhint held: .*3 events held.*not known whether any was for them/,
  );
});

test("a row that does not fit leads the verdict, though nothing shows whose it was", async (t) => {
  const desk = await openDesk(t);
  await watch(desk, { name: FOUND });
  desk.host.unswept.push({ id: 7, team: "red" });
  await desk.wakeline.sweep();
  const { broken, verdict } = await ask(desk);
  assert.deepEqual([broken, verdict.step, verdict.status], [null, "row", "hint"]);
  assert.match(verdict.text, /could not become ticket.found.*: id/);
  assert.ok(verdict.remedy);
});

test("her own events are found behind more than a thousand of another team's", async (t) => {
  const desk = await openDesk(t);
  await watch(desk, { arguments: { id: "0" } });
  await desk.emit();
  await Promise.all(Array.from({ length: 1500 }, () => desk.emit("blue")));
  await settled(desk);
  const diagnosis = await ask(desk);
  assert.equal(diagnosis.broken.step, "filter");
  assert.equal(
    diagnosis.sections[0].findings[0].text,
    "Of the last 1,501 events: 1,500 they may not see (the last 1,500 in a row), 1 left out by the filter, 0 sent.",
  );
});

test("a narrow watch beside a wide one is no fault", async (t) => {
  const desk = await openDesk(t);
  await poll(desk, { arguments: { id: ["0", "01", "02", "03", "04", "1"] } });
  await watch(desk, { arguments: { id: "99" } });
  await desk.emit();
  await settled(desk);
  assert.equal((await ask(desk)).verdict.text, "Nothing is broken.");
});

test("a poll's count is of what it fetched, skipped and was refused at its turn, also across a stop", async (t) => {
  const desk = await openDesk(t);
  const ada = await use(desk);
  await ada.poll(OPENED);
  await desk.emit();
  let { cursor } = await ada.poll(OPENED);
  await desk.emit();
  await answered(desk);
  desk.host.holdings.clear();
  ({ cursor } = await ada.poll(OPENED, cursor));
  desk.host.holdings.add("ada/team/red");
  await desk.emit();
  assert.equal((await ada.poll(OPENED, cursor)).events.length, 1);
  await desk.emit();
  await answered(desk);
  await desk.wakeline.stop();
  assert.match(
    textOf(await ask(desk)),
    /last 4 events: 1 they could no longer see at their turn, 1 with no record of sending, 1 waiting, 1 sent/,
  );
});

test("after an outage of the host, nobody has lost anything", async (t) => {
  const desk = await openDesk(t);
  await watch(desk);
  desk.host.isDown = true;
  await desk.clock.advance(MINUTE);
  await desk.emit();
  const during = await ask(desk);
  assert.equal(during.broken.step, "host");
  assert.match(textOf(during), /ok lease/, "what is recorded is still shown");

  desk.host.isDown = false;
  await until(async () => {
    await desk.clock.advance(1000);
    return desk.query("SELECT 1 FROM attempts").length;
  });
  assert.equal((await ask(desk)).verdict.text, "Nothing is broken.");
});

test("an event that was given up stays the cause after later ones arrive, until it is redelivered", async (t) => {
  const desk = await openDesk(t);
  await deliver(desk, 410);
  desk.receiver.respond = () => 200;
  await desk.emit();
  await desk.outcomes(2);
  assert.match((await ask(desk)).broken.text, /1 event lost.*HTTP 410/);
  await desk.restart(() =>
    desk.query(
      "INSERT INTO outbox (subscriptionId, kind, seq, attempts, dueAt) SELECT id, 'event', 1, 0, 0 FROM subscriptions",
    ),
  );
  await desk.outcomes(3);
  assert.equal((await ask(desk)).broken, null);
});

test("a stream and a wait are shown beside a webhook, which is owed only her own share of a paused import", async (t) => {
  const desk = await openDesk(t);
  const ada = await use(desk);
  await desk.subscribe(ada);
  const over = new AbortController();
  t.after(() => over.abort());
  await ada.send("events/stream", { name: OPENED, arguments: { team: "red" } }, { signal: over.signal });
  await ada.call("tools/call", { name: "wait_for_events", arguments: { event: FOUND, waitSeconds: 0 } });
  await until(() => desk.query("SELECT 1 FROM watches").length === 2);
  await beside(desk, (core) => pause(core, OPENED));
  const push = (count, team) =>
    Promise.all(Array.from({ length: count }, () => desk.emit(team))).then(() => answered(desk));
  await push(30, "blue");
  await push(2, "red");

  const diagnosis = await ask(desk);
  const titles = diagnosis.sections.map(({ title }) => title).join("\n");
  assert.match(titles, /opened, webhook to .*found, wait by .*opened {"team":"red"}, stream by /s);
  assert.match(textOf(diagnosis), /30 they may not see, 2 waiting, 0 sent/);
  await push(1000, "red");
  assert.match(textOf(await ask(desk)), /Of the last 1,000 events: 1,000 waiting/);
});

test("a workspace key is asked about without a subject", async (t) => {
  const desk = await openDesk(t);
  const key = await beside(desk, ({ connections }) =>
    createKey(connections, { role: "workspace", subject: null }),
  );
  const question = { subject: undefined, workspace: true };
  assert.equal((await ask(desk, question)).broken.step, "token");

  await desk.subscribe(desk.clientFor(key.key));
  desk.receiver.respond = () => 500;
  await desk.emit("blue");
  await desk.outcomes(1);
  const [{ id }] = await desk.admin.connections();
  const { subject, broken } = await ask(desk, { ...question, workspace: id });
  assert.deepEqual([subject, broken.step], [null, "attempts"]);
  assert.equal((await ask(desk, { ...question, event: OPENED, key: "1" })).broken.step, "acknowledged");
  await assert.rejects(
    ask(desk, { ...question, workspace: key.key }),
    ({ message }) => !message.includes(key.key),
  );
});

test("a full disk comes before every other cause", async (t) => {
  const desk = await openDesk(t);
  await deliver(desk, 500);
  assert.equal(whyUnopened(desk.options.dataDir, {}), undefined);
  const { mock } = t.mock.method(fs, "statfsSync", () => ({
    bsize: 4096,
    blocks: 1000,
    bfree: 0,
    bavail: 0,
  }));
  syncBuiltinESMExports();
  t.after(() => {
    mock.restore();
    syncBuiltinESMExports();
  });
  assert.equal((await ask(desk)).broken.step, "disk");
  assert.equal(whyUnopened(desk.options.dataDir, {}).broken.step, "disk");
});
