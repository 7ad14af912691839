import assert from "node:assert/strict";
import { test } from "node:test";
import { HOUR, MINUTE } from "../../src/runtime/clock.ts";
import { reply } from "../support/app-api.ts";
import { openRig } from "./rig.ts";

const note = (id, more = {}) => ({ id, title: `Note ${id}`, ...more });
/** Newest first. */
const notesUpTo = (last, more = {}) => Array.from({ length: last }, (_, n) => note(last - n, more));
const idsOf = async (rig) => (await rig.recorded()).map(({ id }) => id);
const linesOf = async (rig) => (await rig.recorded()).map(({ change, id }) => `${change} ${id}`);
const pagesIn = (reads) => reads.filter((url) => url.startsWith("/notes")).length;

const TOTAL = "$headers.`x-total`";
const append = (more) => ({ detect: { mode: "append", get: "/notes", next: "link", key: "id", ...more } });
// A removal is confirmed through what outlives the row.
const REMOVALS = {
  tool: "get_me",
  detect: { ...append().detect, mode: "diff", changes: { removed: "removed" } },
};
const diff = (more) =>
  append({ mode: "diff", changes: { added: "added", renamed: { field: "title" } }, ...more });

const WAYS = {
  "a cursor, newest first": append({ cursor: "id" }),
  "a cursor that the app takes": append({ get: "/notes?after={cursor}", cursor: "id" }),
  "a total and counted pages": append({ get: "/notes?page={page}", next: "page", total: TOTAL }),
  "a total and a next page in JSONata": append({
    get: "/notes?page={page}",
    next: "$count($) = 3 ? ($page ? $page : 1) + 1",
    total: TOTAL,
  }),
};

for (const [way, event] of Object.entries(WAYS)) {
  test(`with ${way}, late rows and a deleted last row lose and repeat nothing, and quiet is cheap`, async (t) => {
    const rig = await openRig(t, event, { notes: notesUpTo(10) });
    const { app, clock } = rig;
    async function settle() {
      for (let round = 0; round < 3; round++) await clock.advance(6 * MINUTE).then(rig.sweep);
    }
    app.notes.unshift(...[16, 15, 14, 13, 12].map((id) => note(id)));
    await rig.sweep();
    app.notes.splice(5, 0, note(11));
    await settle();
    assert.equal((await rig.sweep()).length, 1);

    app.notes.shift();
    await settle();
    await rig.restart();
    app.notes.unshift(note(17));
    await settle();
    assert.deepEqual(await idsOf(rig), [16, 15, 14, 13, 12, 11, 17]);
    assert.equal(await rig.admin.metric('sweep_failing{event="note"}'), 0);
  });
}

test("rows that tie in time are all found, across pages and sweeps, by an app that compares with >", async (t) => {
  const at = new Date(Date.now() - 1000).toISOString();
  const rig = await openRig(t, append({ get: "/notes?after={cursor}", cursor: "at" }), {
    notes: notesUpTo(4, { at }),
  });
  for (const id of [5, 6]) {
    rig.app.notes.push(note(id, { at }));
    await rig.clock.advance(6 * MINUTE).then(rig.sweep);
  }
  assert.deepEqual(await idsOf(rig), [5, 6]);
});

test("a list that is oldest first is read to its end", async (t) => {
  const rig = await openRig(t, append({ cursor: "id" }), { notes: notesUpTo(110).reverse() });
  rig.app.notes.push(note(111));
  await rig.sweep();
  assert.deepEqual(await idsOf(rig), [111]);
});

test("a list in another order is not taken for newest first by the ends of a page", async (t) => {
  const notes = [5, 9, 2, 200, 1, 50].map((id) => note(id));
  const rig = await openRig(t, append({ cursor: "id" }), { notes });
  for (const id of [201, 202]) {
    notes.push(note(id));
    for (let round = 0; round < 3; round++) await rig.clock.advance(6 * MINUTE).then(rig.sweep);
  }
  assert.deepEqual(await idsOf(rig), [201, 202]);
});

test("a total shows an old row that appears, and what it cannot show comes within the hour", async (t) => {
  const rig = await openRig(t, diff({ total: TOTAL }), { notes: notesUpTo(15) });
  rig.app.notes.splice(4, 0, note(99));
  assert.equal(pagesIn(await rig.sweep()), 2);
  rig.app.notes.at(-1).title = "Edited";
  assert.equal((await rig.sweep()).length, 1);
  await rig.clock.advance(HOUR + 1).then(rig.sweep);
  assert.deepEqual(await linesOf(rig), ["added 99", "renamed 1"]);
});

test("a diff whose latest changes come first is read as far as they go", async (t) => {
  const notes = notesUpTo(9).map((one) => ({ ...one, version: one.id }));
  const rig = await openRig(t, diff({ cursor: "version" }), { notes });
  assert.equal((await rig.sweep()).length, 1);
  notes.unshift({ ...notes.pop(), title: "Edited", version: 10 });
  assert.equal(pagesIn(await rig.sweep()), 1);
  assert.deepEqual(await linesOf(rig), ["renamed 1"]);
});

test("a list that shifts between pages removes only what was deleted", async (t) => {
  const rig = await openRig(t, REMOVALS, { notes: notesUpTo(12) });
  const { app } = rig;
  const shiftAtPage2 = (times, shift) => {
    app.intercept = (url) => void (url.includes("page=2") && times-- > 0 && shift());
  };
  shiftAtPage2(1, () => app.notes.shift());
  await rig.sweep().then(rig.sweep);
  await rig.restart();
  shiftAtPage2(2, () => app.notes.shift());
  await rig.restart().then(rig.sweep).then(rig.sweep);
  shiftAtPage2(100, () => app.notes.push(app.notes.shift()));
  await rig.sweep();
  assert.match(await rig.admin.text(), /kept shifting/);
  assert.deepEqual((await linesOf(rig)).sort(), ["removed 10", "removed 11", "removed 12"]);
});

test("a page that fails or is no list, and a reader who has become a visitor, remove nothing", async (t) => {
  const rig = await openRig(t, REMOVALS, { notes: [note(8, { owner: 1 }), ...notesUpTo(7)] });
  const { app } = rig;
  for (const [body, status, error] of [
    [{}, 500, /HTTP 500/],
    [{}, 404, /HTTP 404/],
    [{ maintenance: true }, 200, /no row has id/],
    [{}, 200, /no list of objects/],
    ["<html>Back soon</html>", 200, /not JSON/],
  ]) {
    app.intercept = (url, response) => url.includes("page=2") && reply(response, body, status);
    await rig.sweep();
    assert.match(await rig.admin.text(), error);
  }
  app.intercept = () => undefined;
  delete app.users["token-of-reader"];
  await rig.sweep();
  assert.match(await rig.admin.text(), /does not accept api.readerToken/);
  assert.deepEqual(await rig.recorded(), []);
  assert.doesNotMatch(rig.logged.join(), /token-of-reader/);
});

test("nothing is asked until Retry-After has passed", async (t) => {
  const rig = await openRig(t, append());
  rig.app.intercept = (_, response) => reply(response, {}, 429, { "retry-after": "1200" });
  await rig.sweep();
  rig.app.intercept = () => undefined;
  rig.app.notes.push(note(1));
  await rig.clock.advance(19 * MINUTE).then(rig.sweep);
  assert.deepEqual(await idsOf(rig), []);
  await rig.clock.advance(2 * MINUTE).then(rig.sweep);
  assert.deepEqual(await idsOf(rig), [1]);
});

test("a list with too many pages says so, and loses nothing", async (t) => {
  const rig = await openRig(t, append({ maxPages: 2 }), { notes: notesUpTo(1) });
  rig.app.notes = notesUpTo(9);
  await rig.sweep();
  assert.match(await rig.admin.text(), /more than 2 pages\. Raise maxPages/);
  rig.config.events.note.detect.maxPages = 3;
  await rig.restart();
  assert.deepEqual(await idsOf(rig), [9, 8, 7, 6, 5, 4, 3, 2]);
});

test("an edited list announces what came meanwhile, and not what the edit lets in", async (t) => {
  const rig = await openRig(t, append({ rows: "$[id > 2]" }), { notes: notesUpTo(4) });
  rig.app.notes.unshift(note(5));
  rig.config.events.note.detect.rows = "$";
  await rig.restart().then(rig.sweep);
  assert.deepEqual(await idsOf(rig), [5]);
});

test("a Link header is followed unless the config says otherwise", async (t) => {
  const rig = await openRig(t, append({ next: undefined, cursor: "id" }), { notes: notesUpTo(1) });
  rig.app.notes = notesUpTo(6);
  await rig.sweep();
  assert.deepEqual(await idsOf(rig), [6, 5, 4, 3, 2]);
});

test("a counted page whose rows are all left out, or doubled, does not end its list", async (t) => {
  for (const [more, expected] of [
    [{ rows: "notes[$not(isDraft = true)][]" }, [2, 3]],
    [{ rows: "notes.([$, { 'id': id + 10 }])", total: "count" }, [1, 11, 2, 12, 3, 13]],
  ]) {
    const rig = await openRig(t, append({ get: "/notes?page={page}", next: "page", ...more }));
    const pages = [];
    rig.app.intercept = (url, response) =>
      url !== "/me" && reply(response, { notes: pages[url.at(-1) - 1] ?? [], count: pages.length });
    await rig.sweep();
    pages.push([note(1, { isDraft: true })], [note(2)], [note(3)]);
    await rig.sweep();
    assert.deepEqual(await idsOf(rig), expected);
  }
});

test("a reader whom the app refuses is named as the fault, and piles up no failed logins", async (t) => {
  const rig = await openRig(t, append());
  const { users } = rig.app;
  const reader = users["token-of-reader"];
  let tries = 0;
  delete users["token-of-reader"];
  rig.app.intercept = (_, response) => reply(response, {}, 401);
  for (let round = 0; round < 60; round++) {
    rig.clock.jump(10_000);
    tries += (await rig.sweep()).length;
  }
  assert.match(await rig.admin.text(), /does not accept api.readerToken/);
  assert.ok(tries < 10, `${tries} tries in ten minutes`);

  users["token-of-reader"] = reader;
  rig.app.intercept = () => undefined;
  rig.app.notes.push(note(1));
  await rig.clock.advance(11 * MINUTE).then(rig.sweep);
  assert.deepEqual(await idsOf(rig), [1]);
});
