import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { discard, pause, release } from "../../src/operator/floods.ts";
import { why } from "../../src/operator/why/why.ts";
import { HOUR, SECOND } from "../../src/runtime/clock.ts";
import { FIRST_RETRY_MS, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { keptIn } from "../support/kept.ts";
import { until } from "../support/wait.ts";
import { beside } from "./rig.ts";

/** Runs a command beside the server, and gives the server its second to notice. */
async function command(desk, act, name = OPENED) {
  await desk.clock.advance(1);
  const said = await beside(desk, (core) => act(core, name));
  await desk.clock.advance(SECOND);
  return said;
}

/** The params of a stream's notifications, as they come. */
async function follow(t, client, cursor) {
  const over = new AbortController();
  t.after(() => over.abort());
  const { body } = await client.send("events/stream", { name: OPENED, cursor }, { signal: over.signal });
  const notices = [];
  const write = ({ data }) => void notices.push(JSON.parse(data).params ?? {});
  body
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())
    .pipeTo(new WritableStream({ write }))
    .catch(() => {});
  return notices;
}

const waitFor = async (client, cursor, event = OPENED) => {
  const input = { event, cursor, waitSeconds: 0 };
  return (await client.call("tools/call", { name: "wait_for_events", arguments: input })).structuredContent;
};

const brokenLink = (desk) =>
  beside(desk, async (core) => (await why(core, { subject: "ada", event: OPENED }, true)).broken?.step);

test("a pause stops one type in every mode, outlasts a restart, and loses nothing", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await desk.subscribe(ada);
  await desk.subscribe(ada, { name: "ticket.found", path: "/found" });
  desk.receiver.respond = () => 500;
  await desk.emit();
  await desk.outcomes(1);
  desk.receiver.respond = () => 200;

  assert.match(await command(desk, pause), /is paused/);
  await desk.emit();
  await desk.restart();
  const notices = await follow(t, ada, cursor);
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.detect();
  await desk.outcomes(2);
  const [polled, waited] = [await ada.poll(OPENED, cursor), await waitFor(ada, cursor)];
  assert.deepEqual([polled.events, polled.hasMore, waited.events], [[], false, []]);
  assert.deepEqual([idsOf(desk.receiver.events("/hook")), notices.filter(({ data }) => data)], [["1"], []]);
  assert.equal(await brokenLink(desk), "paused");
  const quietCursors = [polled, waited, notices.at(-1), await desk.subscribe(ada)].map((held) => held.cursor);

  assert.match(await command(desk, release), /flows again/);
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(3, "/hook")).sort(), ["1", "1", "2"]);
  await until(() => notices.filter(({ data }) => data).length === 2);
  for (const kept of quietCursors) assert.deepEqual(idsOf((await ada.poll(OPENED, kept)).events), ["1", "2"]);
  assert.match(await command(desk, release), /is not paused/);
  await assert.rejects(command(desk, pause, "nonsense"), /no event named "nonsense"/);
});

test("a pause that outlasts the retention loses nothing either", async (t) => {
  const desk = await openDesk(t, { retentionDays: 0.1 });
  const ada = desk.as("ada");
  const { cursor } = await desk.subscribe(ada);
  await command(desk, pause);
  await desk.emit();
  await desk.restart();
  await desk.clock.advance(10 * HOUR);
  await desk.subscribe(ada);
  await command(desk, release);
  await desk.receiver.waitForEvents(1);
  await desk.clock.advance(HOUR);
  const { events, truncated } = await ada.poll(OPENED, cursor);
  assert.deepEqual([idsOf(events), truncated], [["1"], false]);

  await desk.clock.advance(24 * HOUR);
  assert.deepEqual(await desk.admin.events(), []);
});

test("a discard drops what is unsent, and whoever missed any hears of it, once", async (t) => {
  const desk = await openDesk(t);
  const [ada, chatgpt] = [desk.as("ada"), desk.as("ada", { kind: "chatgpt" })];
  const { cursor } = await desk.subscribe(ada);
  await desk.subscribe(chatgpt, { path: "/chatgpt" });
  await desk.subscribe(ada, { path: "/unaffected", arguments: { id: "99" } });
  desk.receiver.respond = ({ body }) => (body.data?.id === "1" ? 500 : 200);
  await desk.emit();
  await desk.outcomes(2);
  await command(desk, pause);
  const notices = await follow(t, ada, cursor);
  await desk.emit();
  await desk.emit();

  // Both before the server has noticed either.
  await command(desk, (core, name) => [discard(core, name), release(core, name)]);
  await until(() => desk.receiver.controls("gap", "/hook").length === 1);
  await until(() => notices.some(({ truncated }) => truncated));
  assert.equal((await desk.subscribe(chatgpt, { path: "/chatgpt" })).truncated, true);
  assert.equal((await waitFor(ada, cursor)).truncated, true);
  const polled = await ada.poll(OPENED, cursor);
  assert.deepEqual([polled.events, polled.truncated], [[], true]);
  assert.equal((await desk.subscribe(ada, { path: "/replay", cursor })).truncated, true);

  await desk.restart();
  await desk.clock.advance(FIRST_RETRY_MS);
  await desk.emit();
  await desk.receiver.waitForEvents(5);
  await sleep(50);
  assert.deepEqual(idsOf(desk.receiver.events()), ["1", "1", "4", "4", "4"]);
  const later = await ada.poll(OPENED, polled.cursor);
  assert.deepEqual([idsOf(later.events), later.truncated], [["4"], false]);
  assert.equal(desk.receiver.controls("gap").length, 1);
  assert.deepEqual(
    notices.filter(({ data }) => data),
    [],
  );
});

test("a discard while the server is stopped is carried out before anything is sent", async (t) => {
  const desk = await openDesk(t);
  await desk.subscribe(desk.as("ada"));
  await command(desk, pause);
  await desk.emit();
  await desk.restart(() => command(desk, (core, name) => [discard(core, name), release(core, name)]));
  await desk.emit();
  await desk.clock.advance(SECOND);
  await desk.outcomes(2);
  assert.deepEqual([idsOf(desk.receiver.events()), desk.receiver.controls("gap").length], [["2"], 1]);
});

test("the same commands release and discard a burst that was held", async (t) => {
  const desk = await openDesk(t);
  await desk.restart(() => Object.assign(desk.host.source.events["ticket.found"], { holdOver: 2 }));
  const [ada, name] = [desk.as("ada"), "ticket.found"];
  await desk.subscribe(ada, { name });
  const burst = (...ids) => {
    for (const id of ids) desk.host.tickets.set(id, { id, team: "red" });
    desk.host.unswept.push(...ids.map((id) => ({ id, team: "red" })));
    return desk.wakeline.sweep();
  };
  await burst("1", "2", "3");
  const diagnosis = await beside(desk, (core) => why(core, { subject: "ada", event: name }, true));
  assert.match(diagnosis.verdict.text, /See held: .*has 3 events held/);
  assert.match(await command(desk, release, name), /Released 3 held events/);
  await desk.outcomes(3);

  const { cursor } = await ada.poll(name);
  await burst("4", "5", "6");
  assert.match(await command(desk, discard, name), /Dropped 3 held events/);
  await until(() => desk.receiver.controls("gap").length === 1);
  const polled = await ada.poll(name, cursor);
  assert.deepEqual([polled.truncated, (await ada.poll(name, polled.cursor)).truncated], [true, false]);
  assert.equal(desk.receiver.events().length, 3);
});

/** Ada has yet to get tickets 1 and 2 of a paused type, and a burst of three after them has just been discarded. */
async function discardBurst(t, before = async (_desk, _name) => {}) {
  const desk = await openDesk(t);
  const [ada, name] = [desk.as("ada"), "ticket.found"];
  await desk.restart(() => Object.assign(desk.host.source.events[name], { holdOver: 2 }));
  const find = (...ids) => {
    for (const id of ids) desk.host.tickets.set(id, { id, team: "red" });
    desk.host.unswept.push(...ids.map((id) => ({ id, team: "red" })));
    return desk.wakeline.sweep();
  };
  await desk.subscribe(ada, { name }).then(() => before(desk, name));
  const { cursor } = await ada.poll(name);
  await command(desk, pause, name);
  await find("1", "2");
  await desk.clock.advance(HOUR / 2);
  await find("3", "4", "5");
  const discardHeld = (core) => discard(core, name, { held: true });
  await desk.restart(async () => assert.match(await command(desk, discardHeld), /Dropped 3 held events\./));
  return { desk, ada, name, cursor };
}

test("a discard of what is held is told once, also to a reader who stays behind older events", async (t) => {
  const { desk, ada, name, cursor } = await discardBurst(t, (desk, name) => command(desk, discard, name));
  const waited = await waitFor(ada, cursor, name);
  assert.deepEqual([waited.truncated, (await waitFor(ada, waited.cursor, name)).truncated], [true, false]);

  let page = await ada.poll(name, cursor);
  assert.equal(page.truncated, true);
  await command(desk, release, name);
  for (const id of ["1", "2"]) {
    page = await ada.poll(name, page.cursor, { maxEvents: 1 });
    assert.deepEqual([page.events[0].data.id, page.truncated], [id, false]);
  }
  await desk.receiver.waitForEvents(2);
  await until(() => desk.receiver.controls("gap").length === 1);
});

test("why says that held events were discarded, and after a day no longer doubts for it", async (t) => {
  const { desk, ada, name } = await discardBurst(t);
  await command(desk, release, name);
  await desk.receiver.waitForEvents(2);
  await desk.as("ben").poll(name);
  const ask = (subject) => beside(desk, (core) => why(core, { subject, event: name }, true));
  const discardOf = ({ sections }) =>
    sections.flatMap(({ findings }) => findings).find(({ step }) => step === "discarded");
  await until(async () => (await ask("ada")).broken === null);
  assert.match((await ask("ada")).verdict.text, /See discarded: The operator discarded held events/);
  assert.equal(discardOf(await ask("ben")), undefined, "he began to watch after it");

  desk.clock.jump(25 * HOUR);
  await ada.poll(name);
  assert.equal(discardOf(await ask("ada")).status, "ok");
});

test("a full discard after one of what was held still draws its line", async (t) => {
  const { desk, ada, name, cursor } = await discardBurst(t);
  const told = await ada.poll(name, cursor);
  await command(desk, discard, name);
  await command(desk, release, name);
  const page = await ada.poll(name, told.cursor);
  assert.deepEqual([page.events, page.truncated], [[], true]);
  assert.equal((await ada.poll(name, page.cursor)).truncated, false);
});

test("a gap that has not reached its receiver outlasts the lease", async (t) => {
  const { desk, ada, name } = await discardBurst(t, async ({ receiver }) => {
    receiver.respond = () => 500;
  });
  await command(desk, discard, name);
  await desk.clock.advance(25 * HOUR);
  assert.equal((await desk.subscribe(ada, { name })).truncated, true);
});

test("a discard also drops what waits in a coalescing window", async (t) => {
  const desk = await openDesk(t);
  const name = "ticket.found";
  await desk.restart(() =>
    Object.assign(desk.host.source.events[name], { coalesce: { by: [], seconds: 60 } }),
  );
  const ada = desk.as("ada");
  await desk.subscribe(ada, { name });
  await desk.detect();
  await desk.outcomes(1);
  await desk.detect();
  const waiting = () => keptIn(desk.options.dataDir, '"id":"2"');
  assert.notDeepEqual(waiting(), []);
  assert.match(await command(desk, discard, name), /Dropped 1 held event/);
  await desk.clock.advance(60 * SECOND);
  assert.deepEqual(
    (await desk.admin.events()).map(({ id }) => id),
    ["1"],
  );
  assert.deepEqual(waiting(), []);
  await until(() => desk.receiver.controls("gap").length === 1);
});

async function holdThree(t) {
  const desk = await openDesk(t);
  await desk.restart(() => Object.assign(desk.host.source.events["ticket.found"], { holdOver: 2 }));
  desk.host.unswept.push(...["1", "2", "3"].map((id) => ({ id, team: "red" })));
  await desk.wakeline.sweep();
  return desk;
}

test("a discard also drops what was released and has yet to reach the log", async (t) => {
  const desk = await holdThree(t);
  const held = () => keptIn(desk.options.dataDir, /"id":"[123]"/);
  assert.equal(held().length, 3);
  const [, said] = await command(
    desk,
    (core, name) => [release(core, name), discard(core, name)],
    "ticket.found",
  );
  assert.match(said, /Dropped 3 held events/);
  assert.deepEqual([await desk.admin.events(), held()], [[], []]);
});

test("held events outlast their type's absence from the config, also if they were released just before", async (t) => {
  const desk = await holdThree(t);
  const { events } = desk.host.source;
  const [name, type] = ["ticket.found", events["ticket.found"]];
  await desk.restart(async () => {
    await command(desk, release, name);
    delete events[name];
  });
  await assert.rejects(command(desk, release, name), /is not in the config/);
  await desk.restart(() => Object.assign(events, { [name]: type }));
  assert.match(await command(desk, release, name), /Released 3 held events/);
  assert.equal((await desk.admin.events()).length, 3);
});
