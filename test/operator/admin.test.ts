import assert from "node:assert/strict";
import { test } from "node:test";
import { createWakeline } from "../../src/index.ts";
import { PAGE_ROWS } from "../../src/operator/query.ts";
import { HOUR, MINUTE, SECOND } from "../../src/runtime/clock.ts";
import { digest } from "../../src/runtime/tokens.ts";
import { PAGES } from "../../src/web/admin/address.ts";
import { endsIn } from "../support/admin.ts";
import { FIRST_RETRY_MS, idsOf, OPENED } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";
import { isSignedBy } from "../support/receiver.ts";
import { createVisitor } from "../support/visitor.ts";
import { HOME, openAdmin, rowsOf } from "./admin-rig.ts";
import { beside } from "./rig.ts";

test("every page, action and /metrics needs an admin key", async (t) => {
  const { desk, send, key, bearing } = await openAdmin(t);
  const personal = desk.wakeline.createKey("ada");
  for (const path of [...Object.keys(PAGES), "/admin/person?subject=ada", "/metrics"]) {
    assert.equal((await send(HOME + path)).status, 401, path);
    assert.equal((await bearing(personal, path)).status, path === "/metrics" ? 403 : 401, path);
    assert.equal((await bearing(key, path)).status, 200, path);
  }
  const post = { method: "POST", body: "subject=ada" };
  for (const action of ["invite", "offboard", "revoke", "test", "redeliver", "redeliver-all", "check"])
    assert.equal((await bearing(personal, `/admin/${action}`, post)).status, 401);
  assert.match(await (await bearing(key, "/admin/invite", post)).text(), /(\w{5}-){3}\w{5}/);

  const form = await createVisitor(send, HOME).open(`${HOME}/admin`);
  assert.match((await form.submit("/admin/sign-in", { key: personal })).text, /not an admin key/);
});

test("a sign-in takes only its own forms, and ends with time, sign-out or its key", async (t) => {
  const { desk, key, connection, open } = await openAdmin(t);
  const page = await open("/admin/connections");
  assert.equal((await page.submit("/admin/revoke", { formToken: "stale" })).status, 403);
  assert.equal((await page.submit("/admin/revoke", {}, { origin: "https://other.example" })).status, 403);

  for (const end of [
    () => desk.clock.jump(13 * HOUR),
    () => page.submit("/admin/sign-out"),
    () => beside(desk, ({ connections }) => connections.revoke(connection.id)),
  ]) {
    assert.equal((await open("/admin")).status, 200);
    await end();
    const form = await open("/admin");
    assert.equal(form.status, 401);
    await form.submit("/admin/sign-in", { key });
  }
});

test("redelivery passes the access check, and a test event holds nothing real", async (t) => {
  const { desk, open } = await openAdmin(t);
  await desk.subscribe(desk.as("ada"));
  await desk.emit("red", { title: "Real" });
  await desk.outcomes(1);

  const log = await open("/admin/deliveries");
  assert.match((await log.submit("/admin/redeliver")).text, /Queued/);
  await desk.outcomes(2);
  desk.host.holdings.clear();
  await desk.clock.advance(1000);
  await log.submit("/admin/redeliver");
  assert.deepEqual(await desk.outcomes(3), ["delivered", "delivered", "refused"]);
  assert.equal((await log.submit("/admin/redeliver", { seq: "none" })).status, 400);

  await (await open("/admin/subscriptions")).submit("/admin/test");
  const [first, again, trial] = await desk.receiver.waitForEvents(3);
  assert.equal(again.eventId, first.eventId);
  assert.match(trial.eventId, /^evt_test_/);
  const { wakelineTest, ...data } = trial.data;
  assert.match(wakelineTest, /This is a test/);
  assert.deepEqual(data, { id: "TEST", team: "TEST", title: "TEST", tool: "get_ticket" });
  assert.ok(isSignedBy(desk.receiver.secret, desk.receiver.posts.at(-1)));

  await (await open("/admin/connections")).submit("/admin/revoke");
  assert.deepEqual(endsIn(desk.logged), ["revoked"]);
  assert.match((await log.submit("/admin/redeliver")).text, /has ended/);
});

test("an event type is paused, discarded and released on the overview, and the metrics say so", async (t) => {
  const { desk, open, scrape } = await openAdmin(t);
  await desk.subscribe(desk.as("ada"));
  const paused = await (await open("/admin")).submit("/admin/pause", { event: OPENED });
  assert.match(paused.text, /ticket.opened was paused/);
  await desk.emit();
  await desk.fannedOut();
  assert.match(await scrape(), /_paused\{event="ticket.opened"\} 1\n[\s\S]*_backlog 1\n/);

  await paused.submit("/admin/discard", { event: OPENED });
  await desk.emit();
  await paused.submit("/admin/release", { event: OPENED });
  assert.equal((await desk.receiver.waitForEvents(1))[0].data.id, "2");
  assert.equal((await paused.submit("/admin/discard", { event: "none" })).status, 400);
});

test("a discard on the overview before start() is carried out after it, and webhooks go on", async (t) => {
  const { desk, open } = await openAdmin(t);
  await desk.subscribe(desk.as("ada"));
  await desk.wakeline.stop();
  desk.wakeline = createWakeline({ ...desk.options, source: desk.host.source, clock: desk.clock });
  await desk.emit();
  const paused = await (await open("/admin")).submit("/admin/pause", { event: OPENED });
  await paused.submit("/admin/discard", { event: OPENED });
  await paused.submit("/admin/release", { event: OPENED });

  await desk.wakeline.start();
  await desk.emit();
  await desk.clock.advance(SECOND);
  await desk.outcomes(2);
  assert.deepEqual([idsOf(desk.receiver.events()), desk.receiver.controls("gap").length], [["2"], 1]);
});

test("pages show no secret, keep text as text, and reach every row", async (t) => {
  const { desk, key, open } = await openAdmin(t);
  const adasKey = desk.wakeline.createKey("ada");
  await desk.subscribe(desk.clientFor(adasKey), { path: "/private-path" });
  for (let i = 0; i <= PAGE_ROWS; i++) await desk.emit("red", { title: `<b>title ${i}.</b>` });
  desk.host.unswept.push({ id: 7, team: "<b>red", passwordHash: "undeclared" });
  await desk.wakeline.sweep();
  await desk.outcomes(PAGE_ROWS + 1);

  const hashes = [key, adasKey].map(digest);
  for (const hash of hashes) assert.equal(keptIn(desk.options.dataDir, hash).length, 1);
  for (const path of [...Object.keys(PAGES), "/admin/person"]) {
    const { source } = await open(`${path}?subject=ada`);
    for (const secret of [key, desk.receiver.secret, "private-path", "undeclared", "<b>", ...hashes])
      assert.ok(!source.includes(secret), `${path} shows ${secret}`);
  }
  assert.match((await open("/admin/rejected")).text, /id: 7/);
  const newest = await open("/admin/events");
  const older = await newest.follow("Next page");
  assert.deepEqual(
    [newest, older].map(({ text }) => new Set(text.match(/title \d+/g)).size),
    [PAGE_ROWS, 1],
  );
});

test("the log names the scope that an event needs, not its column", async (t) => {
  const { desk, open } = await openAdmin(t);
  await desk.restart(() => Object.assign(desk.host.source.events[OPENED], { scope: { squad: "team" } }));
  await desk.emit("red");
  assert.match((await open("/admin/events")).text, /squad red/);
});

test("metrics show outcomes, backlog, latency and broken queries, for their own instance alone", async (t) => {
  const [{ desk, scrape }, other] = [await openAdmin(t), await openAdmin(t)];
  const assertHas = (text, lines) => {
    for (const line of lines) assert.ok(text.split("\n").includes(`wakeline_${line}`), `${line} in\n${text}`);
  };
  const client = desk.as("ada");
  await desk.subscribe(client);
  desk.receiver.respond = () => 500;
  await desk.emit();
  await desk.outcomes(1);
  desk.clock.jump(20_000);
  assertHas(await scrape(), [
    "backlog 1",
    "oldest_waiting_seconds 20",
    "subscriptions_failing 1",
    `subscriptions{event="${OPENED}"} 1`,
  ]);

  desk.receiver.respond = () => 200;
  await desk.clock.advance(MINUTE + 10_000);
  await desk.outcomes(2);
  assertHas(await scrape(), [
    "backlog 0",
    "oldest_waiting_seconds 0",
    'attempts_total{outcome="failed"} 1',
    'delivery_seconds_bucket{le="30"} 0',
    'delivery_seconds_bucket{le="+Inf"} 1',
    "delivery_seconds_sum 90",
    'access_query_failing{query="scopes.team"} 0',
  ]);
  assertHas(await other.scrape(), ['attempts_total{outcome="failed"} 0']);

  const broken = () => assert.fail("no such column");
  desk.host.source.holds = broken;
  desk.host.source.tools.list_tickets.run = broken;
  desk.host.source.events["ticket.found"].detect.sweep = broken;
  await assert.rejects(client.rows("list_tickets"));
  await desk.clock.advance(MINUTE);
  assertHas(await scrape(), [
    'sweep_failing{event="ticket.found"} 1',
    'sweep_age_seconds{event="ticket.found"} 60',
    'access_query_failing{query="member"} 0',
    'access_query_failing{query="scopes.team"} 1',
    'tool_calls_failed{tool="list_tickets"} 1',
  ]);
});

test("a deep link survives sign-in, and leads only to an admin page", async (t) => {
  const { send, key } = await openAdmin(t);
  const form = await createVisitor(send, HOME).open(`${HOME}/admin/deliveries?state=lost&id=41`);
  const again = await form.submit("/admin/sign-in", { key: "mistyped" });
  assert.match((await again.submit("/admin/sign-in", { key })).source, /<option selected>lost.*value="41"/s);
  for (const next of ["https://other.example/admin", "//other.example", "/connections", "constructor"]) {
    const page = await again.submit("/admin/sign-in", { key, next });
    assert.match(page.source, /<title>Overview/, next);
  }
});

test("an error keeps the menu and the form, and a notice is said once", async (t) => {
  const { open } = await openAdmin(t);
  const people = await open("/admin/people");
  const refused = await people.submit("/admin/invite", { subject: "adda" });
  assert.equal(refused.status, 400);
  assert.match(refused.source, /<nav.*is not a member.*name="subject" value="adda"/s);
  assert.match((await open("/admin/why?subject=ada&event=none")).source, /<nav.*no event named.*<form/is);
  const missing = await open("/admin/none");
  assert.deepEqual([missing.status, /<nav/.test(missing.source)], [404, true]);

  assert.match((await (await open("/admin")).submit("/admin/pause", { event: OPENED })).text, /is paused/);
  assert.doesNotMatch((await open("/admin?done=paused")).text, /is paused/);
});

test("one lost event among many is one click from the overview, and settles when redelivered", async (t) => {
  const { desk, open } = await openAdmin(t, { webhooks: { retrySeconds: [60] } });
  await desk.subscribe(desk.as("ada"));
  await desk.subscribe(desk.as("ben"), { path: "/ben" });
  desk.receiver.respond = () => 500;
  await desk.emit("red", { title: "Printer on fire" });
  await desk.emit("blue");
  await desk.outcomes(2);
  assert.match((await open("/admin")).text, /Needs a look.*0 delivered 2 retrying 0 lost/);
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual((await desk.outcomes(4)).slice(2), ["gave_up", "gave_up"]);
  // More than two of the spans in which the log is searched.
  desk.query(
    `WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < 12999)
     INSERT INTO attempts (subscriptionId, kind, seq, number, at, outcome) SELECT 'other', 'event', i, 1, ?, 'delivered' FROM n`,
    desk.clock.now(),
  );

  const overview = await open("/admin");
  assert.match(overview.text, /Something is wrong 2 lost events.*12,000 delivered 0 retrying 2 lost/);
  const lost = await overview.follow("Show");
  assert.equal(rowsOf(lost), 2);
  assert.match(lost.text, /1 Printer on fire/);
  for (const [query, count] of Object.entries({
    "subject=ben": 2,
    "id=1": 2,
    "id=1&subject=ben": 0,
    [`id=${desk.receiver.events()[0].eventId}`]: 2,
    [`event=${OPENED}`]: 4,
    "event=ticket.found": 0,
    "id=%25'%22&before=1e99&since=x": 0,
  }))
    assert.equal(rowsOf(await open(`/admin/deliveries?${query}`)), count, query);

  desk.receiver.respond = () => 200;
  const bens = await open("/admin/deliveries?state=lost&subject=ben");
  assert.match((await bens.submit("/admin/redeliver-all")).text, /Queued 1 event/);
  assert.match((await lost.submit("/admin/redeliver-all")).text, /Queued 1 event/);
  await desk.outcomes(12_006);
  assert.equal((await open("/admin/deliveries?id=1")).text.match(/now settled/g).length, 2);
  await (await open("/admin/deliveries?id=1")).submit("/admin/redeliver");
  await desk.outcomes(12_007);
  assert.match((await open("/admin")).text, /Everything works.*12,002 delivered 0 retrying 0 lost/);
});

test("tool calls show their reason, and held events their items", async (t) => {
  const { desk, open } = await openAdmin(t);
  await desk.restart(() => Object.assign(desk.host.source.events[OPENED], { holdOver: 1 }));
  const ada = desk.as("ada");
  await ada.rows("list_tickets");
  desk.host.source.tools.list_tickets.run = () => assert.fail("no such column: title");
  await assert.rejects(ada.rows("list_tickets"));
  const failed = await open("/admin/calls?state=failed&subject=ada");
  assert.deepEqual([rowsOf(failed), /no such column: title/.test(failed.text)], [1, true]);
  assert.equal(rowsOf(await open("/admin/calls?state=writes")), 0);

  for (const title of ["First", "Second", "Third"]) await desk.emit("red", { title });
  assert.match((await open("/admin")).text, /has 2 events held/);
  assert.equal(rowsOf(await open("/admin/events?state=held")), 2);
  const third = await open("/admin/events?state=held&id=3");
  assert.deepEqual([rowsOf(third), /3 Third/.test(third.text)], [1, true]);
});
