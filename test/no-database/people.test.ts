import assert from "node:assert/strict";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { MINUTE } from "../../src/runtime/clock.ts";
import { callTool, reply } from "../support/app-api.ts";
import { configFile } from "../support/config-file.ts";
import { follow } from "../support/example.ts";
import { until } from "../support/wait.ts";
import { HOME, openRig } from "./rig.ts";

const EVENT = { detect: { mode: "append", get: "/notes", key: "id" } };
const someOf = (events) => until(async () => (await events()).length > 0).then(events);

test("the reader's rows and values reach only those whom the app shows them", async (t) => {
  const payload = { id: "integer", title: "string", salary: "string" };
  const rows = "$.{ 'id': id, 'title': title, 'salary': 'Only in the list' }";
  const rig = await openRig(t, { payload, detect: { ...EVENT.detect, rows } });
  for (const token of ["token-of-ada", "token-of-bob"]) await rig.signIn(token);
  const [ada, bob] = [await follow(rig.as(1), "note"), await follow(rig.as(2), "note")];
  rig.app.notes.push({ id: 1, title: "Ada's own", owner: 1 });
  const reads = await rig.sweep();
  assert.deepEqual(await someOf(ada), [{ id: 1, title: "Ada's own", tool: "get_note" }]);
  assert.deepEqual(await bob(), []);
  // Nor does the reader's token serve a key with the reader's id, or vouch for making one.
  assert.ok((await callTool(rig.asUnlinked(9), "get_note", { id: 1 })).isError);
  assert.throws(() => rig.as(9), /only a linked token shows who "9" is/);
  assert.deepEqual(reads, ["/notes", "/me"]);
});

test("a far row that has rested is read again, so a title that was private does not leave", async (t) => {
  const notes = [9, 8, 7, 6, 5, 4, 2, 1].map((id) => ({ id, title: "Old" }));
  const event = {
    detect: { ...EVENT.detect, total: "$headers.`x-total`" },
    payload: { id: "integer", title: { type: "string", withItem: true } },
    settleSeconds: 30,
  };
  const rig = await openRig(t, event, { notes });
  await rig.signIn("token-of-bob");
  const bob = await follow(rig.as(2), "note");
  await rig.clock.advance(MINUTE).then(rig.sweep);
  notes.splice(6, 0, { id: 3, title: "Layoffs", owner: 1 });
  await rig.sweep().then(rig.sweep);
  notes[6] = { id: 3, title: "Planning" };
  await rig.clock.advance(MINUTE).then(rig.sweep);
  assert.deepEqual(await someOf(bob), [{ id: 3, title: "Planning", tool: "get_note" }]);
  await rig.clock.advance(MINUTE).then(rig.sweep);
  assert.equal((await rig.sweep()).length, 1);
});

test("a key outlives a new token of its person's, under any name, and not an id that passes on", async (t) => {
  const api = { whoami: { get: "/me", subject: "id", name: "name", since: "joined" } };
  const rig = await openRig(t, EVENT, { notes: [{ id: 1, title: "Private", owner: 2 }], api });
  const { users } = rig.app;
  const reads = async (client) => !(await callTool(client, "get_note", { id: 1 })).isError;
  const [used, unused] = [rig.asUnlinked(2), rig.asUnlinked(2)];
  const browser = await rig.signIn("token-of-bob");
  users["second-of-bob"] = { ...users["token-of-bob"], name: "Robert" };
  delete users["token-of-bob"];
  await rig.signIn("second-of-bob");
  assert.ok(await reads(used));

  delete users["second-of-bob"];
  assert.ok(!(await reads(used)));
  users["token-of-carol"] = { id: 2, joined: "Friday" };
  await rig.signIn("token-of-carol");
  for (const client of [used, unused]) await assert.rejects(reads(client), /no longer a member/);
  assert.doesNotMatch((await browser.open(`${HOME}/connections`)).text, /Signed in/);
  assert.ok(await reads(rig.as(2)));
});

const openBySubject = (t) =>
  openRig(t, EVENT, {
    notes: [{ id: 1, title: "Private", owner: 2 }],
    api: { headers: { "X-User": "{subject}" }, readerToken: "9" },
  });

test("where the app is asked by {subject}, an id that passes on takes no key along", async (t) => {
  const rig = await openBySubject(t);
  const bob = rig.as(2);
  const read = () => callTool(bob, "get_note", { id: 1 });
  assert.equal((await read()).structuredContent.title, "Private");
  await assert.rejects(rig.as(7).poll("note"), /member/);
  rig.app.users["token-of-bob"].joined = "Friday";
  rig.clock.jump(2000);
  await assert.rejects(read(), /Try again/);
  await assert.rejects(read(), /no longer a member/);
});

test("by {subject}, someone whom the app no longer names has left", async (t) => {
  const rig = await openBySubject(t);
  const [ada, bob] = [rig.as(1), rig.as(2)];
  for (const client of [ada, bob]) await callTool(client, "get_me", {});
  delete rig.app.users["token-of-bob"];
  rig.clock.jump(2 * MINUTE);
  await assert.rejects(callTool(bob, "get_me", {}), /Try again/);
  await assert.rejects(bob.eventNames(), /no longer a member/);
  assert.deepEqual(await ada.eventNames(), ["note"]);
});

test("by {subject}, nobody has left while the app refuses the operator's own headers", async (t) => {
  const rig = await openBySubject(t);
  const bob = rig.as(2);
  const events = await follow(bob, "note");
  rig.app.intercept = (_, response) => reply(response, {}, 401);
  await rig.restart();
  await assert.rejects(events(), /Try again/);

  rig.app.intercept = () => undefined;
  rig.app.notes.push({ id: 2, title: "Meanwhile" });
  await rig.clock.advance(11 * MINUTE).then(rig.sweep);
  assert.deepEqual(await someOf(events), [{ id: 2, title: "Meanwhile", tool: "get_note" }]);
});

test("a config says in one way what tells two holders of an id apart", () => {
  const api = (whoami) => ({
    url: "https://app.example",
    headers: { "X-Token": "{token}" },
    whoami: { get: "/me", subject: "login", ...whoami },
  });
  const load = (source) => () => loadConfig(configFile({ source }));
  assert.throws(load({ type: "api", api: api({ name: "login" }) }), /whoami\.since: is missing/);
  assert.throws(
    load({ type: "sqlite", path: "app.db", member: "SELECT :subject", api: api({ since: "joined" }) }),
    /whoami\.since: .*source\.member/,
  );
});
