import assert from "node:assert/strict";
import { test } from "node:test";
import { createSqlSource } from "../../../src/index.ts";
import { discard, pause, release } from "../../../src/operator/floods.ts";
import { DAY, SECOND } from "../../../src/runtime/clock.ts";
import { openApiDesk } from "../../support/app-api.ts";
import { createDeskDatabase, deskSource, openSqlDesk } from "../../support/sql-desk.ts";
import { until } from "../../support/wait.ts";
import { beside } from "../rig.ts";
import { ask, findingsOf, settled, textOf } from "./rig.ts";

const ticket = (id, team = 1) => `INSERT INTO tickets VALUES (${id}, ${team}, 1, 'Printer', 0);`;

/** Ada, who is in team 1, has a webhook for `byTeam`. Ticket 1 was there before Wakeline. */
async function open(
  t,
  { event = {}, detect = { mode: "append", cursor: "id" }, request = {}, ...settings } = {},
) {
  const db = createDeskDatabase().exec(ticket(1));
  const config = deskSource(db.name);
  const { byTeam } = config.events;
  config.events = {
    byTeam: { ...byTeam, ...event, detect: { query: byTeam.detect.query, key: "id", ...detect } },
  };
  const sqlDesk = await openSqlDesk(t, { db, config, ...settings });
  const source = createSqlSource(config);
  t.after(() => source.close());
  const desk = Object.assign(sqlDesk, { options: sqlDesk, host: { source }, query: sqlDesk.stored });
  const ada = desk.as("1");
  await desk.wakeline.sweep();
  const subscribe = async () => {
    await ada.subscribe("byTeam", desk.receiver.delivery(), request ?? {});
    await desk.clock.advance(250);
  };
  await (request ? subscribe() : ada.eventNames());
  const change = (sql) => desk.run(sql).then(() => settled(desk));
  const trace = (key) => ask(desk, { subject: "1", event: "byTeam", key: String(key) });
  return Object.assign(desk, { ada, config, subscribe, change, trace });
}

const stop = (desk, action) => beside(desk, (core) => action(core, "byTeam"));

/** [what became of ticket 2, the step at which it stopped, what `why` says, how that came about, the desk's options] */
const STOPS = [
  ["does not exist", "seen", /returns no row with this id/, () => {}],
  [
    "does not fit",
    "recorded",
    /could not become an event: title/,
    (desk) => desk.change(ticket(2)),
    { event: { payload: { title: "integer" } } },
  ],
  [
    "is held",
    "recorded",
    /held with a flood/,
    (desk) => desk.change(ticket(2) + ticket(3) + ticket(4)),
    { event: { holdOver: 2 } },
  ],
  [
    "matched no rule",
    "recorded",
    /latest change matched no rule/,
    (desk) => desk.change(ticket(2)),
    { detect: { mode: "diff", changes: { renamed: { field: "title" } } } },
  ],
  [
    "was discarded with a flood",
    "recorded",
    /was found, and has since .* been discarded/,
    async (desk) => {
      await desk.change(ticket(2) + ticket(3) + ticket(4));
      await beside(desk, (core) => discard(core, "byTeam", { held: true }));
      await until(() =>
        desk.clock.advance(SECOND).then(() => !desk.query("SELECT 1 FROM heldEvents").length),
      );
    },
    { event: { holdOver: 2 } },
  ],
  [
    "is another team's",
    "allowed",
    /could not see it when it was recorded: it needs team 2/,
    (desk) => desk.change(ticket(2, 2)),
  ],
  [
    "is of a team that she joined afterwards",
    "allowed",
    /could not see it when it was recorded/,
    (desk) => desk.change(ticket(2, 2)).then(() => desk.run("INSERT INTO memberships VALUES (1, 2)")),
  ],
  [
    "moved away before its turn",
    "allowed",
    /could see it when it was recorded, and no longer could at its turn/,
    async (desk) => {
      await stop(desk, pause);
      await desk.run(ticket(2));
      await until(() => desk.query("SELECT 1 FROM verdicts WHERE NOT isOpen").length);
      desk.db.exec("UPDATE tickets SET team = 2");
      await stop(desk, release);
      await until(() => desk.clock.advance(SECOND).then(() => desk.query("SELECT 1 FROM withheld").length));
    },
  ],
  [
    "has another title than her filter",
    "matched",
    /has title "Printer"/,
    (desk) => desk.change(ticket(2)),
    { request: { arguments: { title: "Scanner" } } },
  ],
  [
    "has a title that she excepts",
    "matched",
    /has title "Printer", which the watch's "except" leaves out/,
    (desk) => desk.change(ticket(2)),
    { request: { arguments: { except: { title: "Printer" } } } },
  ],
  [
    "lacks the text that her poll asks for",
    "matched",
    /lacks a word of the watch's "text", "jammed printer"/,
    async (desk) => {
      await desk.ada.poll("byTeam", null, { arguments: { text: "Jammed printer" } });
      await desk.change(ticket(2));
    },
    { request: null },
  ],
  [
    "is to someone else",
    "allowed",
    /"to", it goes only to the subject in id/,
    (desk) => desk.change(ticket(2)),
    { event: { to: "id" } },
  ],
  [
    "came before her watch",
    "matched",
    /no watch on this event when it was recorded. The next began/,
    (desk) => desk.change(ticket(2)).then(desk.subscribe),
    { request: null },
  ],
  [
    "came after her lease",
    "matched",
    /no watch .* its lease ran out/,
    (desk) => desk.clock.advance(2 * DAY).then(() => desk.change(ticket(2))),
  ],
  ["waits in a pause", "paused", /was paused/, (desk) => stop(desk, pause).then(() => desk.run(ticket(2)))],
  [
    "was discarded",
    "sent",
    /discarded it/,
    async (desk) => {
      await stop(desk, pause);
      await desk.run(ticket(2));
      await stop(desk, discard);
      await until(() =>
        desk.clock.advance(SECOND).then(() => desk.query("SELECT 1 FROM discards WHERE isApplied").length),
      );
      await settled(desk);
    },
  ],
  [
    "is being retried",
    "acknowledged",
    /Last answer: HTTP 500.* The next attempt is in/,
    (desk) => Object.assign(desk.receiver, { respond: () => 500 }) && desk.change(ticket(2)),
  ],
  [
    "was declined",
    "acknowledged",
    /given up: HTTP 413/,
    (desk) => Object.assign(desk.receiver, { respond: () => 413 }) && desk.change(ticket(2)),
  ],
  [
    "came while the server was stopped",
    "server",
    /not running/,
    (desk) => desk.wakeline.stop().then(() => desk.db.exec(ticket(2))),
  ],
];

for (const [fate, step, words, bringAbout, options] of STOPS) {
  test(`the trace of an item that ${fate} ends at "${step}"`, async (t) => {
    const desk = await open(t, options);
    await bringAbout(desk);
    const trace = await desk.trace(2);
    assert.equal(trace.broken?.step, step, textOf(trace));
    assert.match(trace.broken.text, words);
  });
}

test("an item that arrived has all six steps, by its key or its event's id, whatever has broken since", async (t) => {
  const desk = await open(t);
  await desk.change(ticket(2));
  const [{ eventId }] = await desk.receiver.waitForEvents(1);
  await until(() => desk.query("SELECT 1 FROM attempts").length);
  await desk.wakeline.stop();
  desk.db.exec("DELETE FROM memberships");
  for (const key of [2, eventId]) {
    const trace = await desk.trace(key);
    assert.equal(trace.broken, null);
    assert.deepEqual(
      findingsOf(trace)
        .slice(-6)
        .map(({ step, status }) => status === "ok" && step),
      ["seen", "recorded", "allowed", "matched", "sent", "acknowledged"],
    );
  }
  assert.match((await desk.trace(1)).broken.text, /there before Wakeline first ran this query\.$/);
});

test("an item that is unswept, settling or folded is only waiting, and a folded one leads to the event that stands for it", async (t) => {
  const desk = await open(t, { event: { settleSeconds: 5, coalesce: { by: ["team"], seconds: 60 } } });
  const verdict = async (key) => (await desk.trace(key)).verdict.text;
  const pass = (ms) => desk.clock.advance(ms).then(() => desk.change(""));
  desk.db.exec(ticket(2) + ticket(3) + ticket(4));
  assert.match(await verdict(3), /Nothing is broken.* no sweep has reported it yet/);
  await desk.change("");
  assert.match(await verdict(3), /Nothing is broken.* settleSeconds/);
  await pass(6 * SECOND);
  assert.match(await verdict(3), /Nothing is broken.* folded/);
  await pass(61 * SECOND);
  await until(() => desk.query("SELECT 1 FROM attempts").length === 2);
  assert.match(await verdict(3), /It arrived/);
});

test("a row of the baseline is told from one whose change matched no rule, also across an edit of the config", async (t) => {
  const desk = await open(t, { detect: { mode: "diff", changes: { moved: { field: "team" } } } });
  const verdict = async () => (await desk.trace(1)).verdict.text;
  await desk.restart(() => {
    const { byTeam } = desk.config.events;
    byTeam.detect.query = "SELECT id, team, title, author FROM tickets";
    byTeam.payload = { ...byTeam.payload, author: "integer" };
  });
  await desk.change("");
  assert.match(await verdict(), /there before Wakeline first ran this query/);
  await desk.change("UPDATE tickets SET title = 'Scanner'");
  assert.match(await verdict(), /Not recorded. Its latest change matched no rule/);

  await desk.change("UPDATE tickets SET team = 2");
  assert.doesNotMatch(textOf(await desk.trace(1)), /matched no rule/);
  await desk.change("UPDATE tickets SET title = 'Copier'");
  assert.match(textOf(await desk.trace(1)), /ok recorded: It became .* Its latest change matched no rule/);
});

test("a row that left with most others is only waiting for its removal", async (t) => {
  const desk = await open(t, { detect: { mode: "diff", changes: { removed: "removed" } } });
  await desk.change(Array.from({ length: 40 }, (_, n) => ticket(n + 2)).join(""));
  await desk.change("DELETE FROM tickets");
  assert.match((await desk.trace(9)).verdict.text, /Nothing is broken.* left the query.* removal waits/);
});

test("only an item's latest event decides, and a key may have several columns", async (t) => {
  const changes = { added: "added", renamed: { field: "title" } };
  const desk = await open(t, { detect: { mode: "diff", key: ["team", "id"], changes } });
  desk.receiver.respond = ({ body }) => (body.data.change === "added" ? 410 : 200);
  await desk.change(ticket(2));
  await desk.change("UPDATE tickets SET title = 'Scanner' WHERE id = 2");
  for (const key of ["1,2", "[1, 2]"]) {
    const trace = await desk.trace(key);
    assert.match(trace.verdict.text, /It arrived/);
    assert.match(textOf(trace), /hint acknowledged: It was given up: HTTP 410/);
  }
  await desk.wakeline.stop();
  assert.equal((await desk.trace("1,2")).broken.step, "server", "it may have changed again since");
  await assert.rejects(desk.trace(2), /The key of byTeam is team,id/);
  await assert.rejects(ask(desk, { key: "2" }), /A key needs its event/);
});

test("where the app decides, a missing or dead token is the cause, and never read as a no or as quiet", async (t) => {
  const app = await openApiDesk(t);
  const source = createSqlSource(app.config);
  t.after(() => source.close());
  const desk = Object.assign(app, { options: app, host: { source }, query: app.stored });
  const about = (key?) => ask(desk, { subject: "2", event: "created", key });
  await desk.wakeline.sweep();
  await desk.as("2").poll("created");
  await until(() => desk.query("SELECT 1 FROM watches").length);
  await desk.run("INSERT INTO tickets VALUES (1, 1, 1, 'Of Ada', 0), (2, 2, 2, 'Of Bob', 0)");
  await until(() =>
    desk.clock.advance(60_000).then(() => desk.query("SELECT 1 FROM verdicts WHERE NOT isOpen").length === 2),
  );
  assert.match(textOf(await about()), /1 they may not see, 1 waiting.*ok account/s);
  assert.match((await about("1")).verdict.text, /Not allowed.* the app refused them get_ticket/);
  assert.equal((await about("2")).broken, null);

  for (const [lose, words] of [
    [() => desk.app.tokens.clear(), /no longer accepts/],
    [() => desk.beside(({ accounts }) => accounts.unlink("2")), /No token/],
  ]) {
    lose();
    for (const { broken } of [await about(), await about("2")]) assert.match(broken.text, words);
  }
});
