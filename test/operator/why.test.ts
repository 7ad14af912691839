import assert from "node:assert/strict";
import { test } from "node:test";
import { why } from "../../src/operator/why/why.ts";
import { DAY, HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { isServing } from "../../src/store/lock.ts";
import { createHost, FIRST_RETRY_MS, OPENED, openDesk } from "../support/desk.ts";
import { registerClient } from "../support/oauth.ts";
import { startSite } from "../support/site.ts";
import { until } from "../support/wait.ts";
import { beside } from "./rig.ts";

const FOUND = "ticket.found";
const { events } = createHost().source;

const ask = (desk, event?) =>
  beside(desk, (core) => why(core, { subject: "ada", event }, isServing(desk.options.dataDir)));
const findingsOf = ({ sections }) => sections.flatMap(({ findings }) => findings);

async function use(desk, options?) {
  const client = desk.as("ada", options);
  await client.eventNames();
  await until(() => desk.query("SELECT 1 FROM connections WHERE lastUsedAt IS NULL").length === 0);
  return client;
}
const watch = async (desk, options?) => desk.subscribe(await use(desk), options);

async function deliver(desk, status) {
  await watch(desk);
  desk.receiver.respond = () => status;
  await desk.emit();
  await desk.outcomes(1);
}

const detecting = (sweep) => ({
  events: { [FOUND]: { ...events[FOUND], detect: { mode: "custom", sweep } } },
});

/** [the link, what is wrong, what `why` says, how to break it, the desk's options, the event asked about] */
const BREAKS = [
  ["server", "it is stopped", /not running/, (desk) => deliver(desk, 200).then(desk.wakeline.stop)],
  ["host", "it is down", /connection refused/, (desk) => Object.assign(desk.host, { isDown: true })],
  ["member", "she has left", /not a member/, (desk) => desk.host.members.delete("ada")],
  ["connection", "there is none", /no connection/, () => {}],
  [
    "connection",
    "it was revoked",
    /was ended/,
    (desk) => watch(desk).then(() => desk.wakeline.disconnect("ada")),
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
    /challenge_failed/,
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
    "scope",
    "she polls, and does not hold it",
    /needs team blue/,
    (desk) => use(desk).then(() => desk.emit("blue")),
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
    /No sweep has ended/,
    (desk) => watch(desk, { name: FOUND }).then(() => desk.clock.jump(10 * MINUTE)),
  ],
  [
    "row",
    "it does not fit",
    /could not become an event: id/,
    async (desk) => {
      await watch(desk, { name: FOUND });
      desk.host.unswept.push({ id: 7, team: "red" });
      await desk.wakeline.sweep();
    },
  ],
  ["recorded", "nothing has happened", /no such event/, (desk) => desk.emit().then(() => watch(desk))],
  [
    "filter",
    "it matches nothing",
    /match 0 of the last 1 event/,
    (desk) => watch(desk, { arguments: { id: "99" } }).then(() => desk.emit()),
  ],
  ["scope", "it is not held", /needs team blue/, (desk) => watch(desk).then(() => desk.emit("blue"))],
  [
    "scope",
    "it was gained too late",
    /could not when it was recorded/,
    async (desk) => {
      await watch(desk);
      await desk.emit("blue");
      await desk.fannedOut();
      desk.host.holdings.add("ada/team/blue");
    },
  ],
  ["attempts", "the receiver fails", /HTTP 503/, (desk) => deliver(desk, 503)],
  ["attempts", "the receiver declines", /HTTP 410/, (desk) => deliver(desk, 410)],
];

for (const [link, wrong, words, breakIt, options, event] of BREAKS) {
  test(`why names the link "${link}" when ${wrong}`, async (t) => {
    const desk = await openDesk(t, options);
    await breakIt(desk);
    const { broken } = await ask(desk, event);
    assert.equal(broken?.step, link, JSON.stringify(broken));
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
  assert.match(findingsOf(await ask(desk)).at(-1).text, /1 message waiting. The next retry is in 1 minute/);

  desk.receiver.respond = () => 204;
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.outcomes(2);
  const diagnosis = await ask(desk);
  assert.equal(diagnosis.broken, null);
  assert.match(findingsOf(diagnosis).at(-1).text, /HTTP 204. Before it: HTTP 500.*on the client's side/);
  assert.doesNotMatch(JSON.stringify(diagnosis), /\/hook|whsec_/);
});

test("why lists the events when asked about one that does not exist", async (t) => {
  await assert.rejects(ask(await openDesk(t), "ticket.open"), /The events are: ticket.opened, ticket.found/);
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
