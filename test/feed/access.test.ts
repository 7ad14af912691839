import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { HOUR } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";
import { FIRST_RETRY_MS, idsOf, OPENED, openDesk } from "../support/desk.ts";
import { until } from "../support/wait.ts";

const FOUND = "ticket.found";

/** Changes connections as a command would, from outside the server. */
function fromOutside(desk, work) {
  const store = openStore(desk.options.dataDir);
  const result = work(new Connections(store, desk.clock));
  store.close();
  return result;
}

test("each person gets their own scope's events, and a workspace key gets all", async (t) => {
  const desk = await openDesk(t);
  const { key } = fromOutside(desk, (connections) =>
    createKey(connections, { role: "workspace", subject: null }),
  );
  const clients = { ada: desk.as("ada"), ben: desk.as("ben"), all: desk.clientFor(key) };
  const { cursor } = await clients.ada.poll(FOUND);
  for (const [path, client] of Object.entries(clients))
    await desk.subscribe(client, { name: FOUND, path: `/${path}` });
  for (const team of [null, "red", "blue", "Red"]) await desk.detect(team);

  await desk.outcomes(5);
  for (const [name, expected] of Object.entries({ ada: ["2"], ben: ["3"], all: ["2", "3", "4"] })) {
    assert.deepEqual(idsOf(desk.receiver.events(`/${name}`)).sort(), expected);
    assert.deepEqual(idsOf((await clients[name].poll(FOUND, cursor)).events), expected);
    assert.deepEqual(
      (await clients[name].rows("list_tickets")).map(({ id }) => id),
      expected,
    );
  }
});

test("a connection is offered only events whose tool it may call and whose offeredIf holds", async (t) => {
  const desk = await openDesk(t);
  const narrow = desk.as("ada", { tools: ["get_ticket"] });
  assert.deepEqual(await narrow.eventNames(), [OPENED]);
  await assert.rejects(narrow.poll(FOUND), { code: -32023, data: { kind: "event" } });
  await assert.rejects(narrow.rows("list_tickets"), { code: -32602 });

  let offered = true;
  await desk.restart(() => Object.assign(desk.host.source.tools.get_ticket, { offeredIf: () => offered }));
  desk.receiver.respond = () => 500;
  await desk.subscribe(narrow);
  await desk.emit();
  await desk.outcomes(1);
  offered = false;
  assert.deepEqual([await narrow.eventNames(), await narrow.toolNames()], [[], []]);
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual(await desk.outcomes(2), ["failed", "refused"]);
});

test("naming a scope id that is not held is refused at the start, and only narrows later", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const both = { arguments: { team: ["red", "blue"] } };
  await assert.rejects(ada.poll(OPENED, null, both), { code: -32024, data: { field: "arguments.team" } });
  await assert.rejects(desk.subscribe(ada, both), { code: -32024 });

  desk.host.holdings.add("ada/team/blue");
  const { cursor } = await desk.subscribe(ada, both);
  desk.host.holdings.delete("ada/team/blue");
  await desk.subscribe(ada, both);
  await desk.emit("blue");
  await desk.emit("red");
  assert.deepEqual(idsOf((await ada.poll(OPENED, cursor, both)).events), ["2"]);
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(1)), ["2"]);
});

test("gaining a scope brings no history, to a webhook or to a cursor", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await desk.subscribe(ada);
  await desk.emit("blue");
  await desk.fannedOut();
  desk.host.holdings.add("ada/team/blue");
  await desk.restart();
  await desk.subscribe(ada, { cursor });
  await desk.emit("blue");
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(1)), ["2"]);
  assert.deepEqual(idsOf((await ada.poll(OPENED, cursor)).events), ["2"]);
});

test("losing a scope stops new events at once, and retries too", async (t) => {
  const desk = await openDesk(t);
  desk.receiver.respond = () => 500;
  await desk.subscribe(desk.as("ada"));
  await desk.emit();
  await desk.outcomes(1);
  desk.host.holdings.delete("ada/team/red");
  await desk.emit();
  await desk.fannedOut();
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual(await desk.outcomes(2), ["failed", "refused"]);
  assert.equal(desk.receiver.events().length, 1);
});

test("a record that moves needs both scopes, and keeps its last one when it is gone", async (t) => {
  const desk = await openDesk(t);
  const [ada, ben] = [desk.as("ada"), desk.as("ben")];
  desk.receiver.respond = () => 500;
  const { cursor } = await desk.subscribe(ada, { name: FOUND });
  const replay = async (client) => idsOf((await client.poll(FOUND, cursor)).events);
  const [moved, deleted] = [await desk.detect(), await desk.detect()];
  await desk.outcomes(2);

  moved.team = "blue";
  desk.host.tickets.delete(deleted.id);
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual((await desk.outcomes(4)).slice(2).sort(), ["failed", "refused"]);
  assert.deepEqual([await replay(ada), await replay(ben)], [[deleted.id], []]);

  desk.host.tickets.delete(moved.id);
  assert.deepEqual(await replay(ada), [deleted.id]);
  desk.host.holdings.add("ada/team/blue");
  assert.deepEqual(await replay(ada), [moved.id, deleted.id]);
});

test("stored events follow today's config: undeclared fields stay in, and a new scope shuts everyone out", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const type = desk.host.source.events[OPENED];
  const { cursor } = await ada.poll(OPENED);
  await desk.emit("red", { title: "Too much" });
  await desk.restart(() => Object.assign(type, { payload: type.payload.omit({ title: true }) }));
  assert.deepEqual((await ada.poll(OPENED, cursor)).events[0].data, {
    id: "1",
    team: "red",
    tool: "get_ticket",
  });
  desk.host.holdings.add("ada/site/red");
  await desk.restart(() => Object.assign(type, { scope: { team: "team", site: "site" } }));
  assert.deepEqual((await ada.poll(OPENED, cursor)).events, []);
});

test("leaving ends every subscription, even with no event to show it", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.subscribe(ada, { path: "/a" });
  await desk.subscribe(desk.as("ada"), { path: "/b" });
  await desk.subscribe(desk.as("ben"), { path: "/c" });
  desk.host.members.delete("ada");
  await desk.clock.advance(30_000);
  await until(() => desk.receiver.controls("terminated").length === 2);
  assert.equal(desk.receiver.controls("terminated", "/a")[0].error.code, -32024);
  assert.match(desk.receiver.posts.at(-1).headers["webhook-id"], /^msg_terminated_/);
  for (const call of [
    ada.poll(OPENED),
    ada.eventNames(),
    ada.toolNames(),
    ada.rows("list_tickets"),
    desk.subscribe(ada),
  ].map((p) => assert.rejects(p, { code: -32024 }))) {
    await call;
  }
  assert.deepEqual(
    (await desk.admin.subscriptions({ state: "live" })).map(({ subject }) => subject),
    ["ben"],
  );
});

test("a key revoked by another process ends its subscriptions and no others", async (t) => {
  const desk = await openDesk(t);
  const { key, connection } = fromOutside(desk, (connections) =>
    createKey(connections, { role: "subject", subject: "ada" }),
  );
  await desk.subscribe(desk.clientFor(key), { path: "/revoked" });
  await desk.subscribe(desk.as("ada"), { path: "/kept" });
  fromOutside(desk, (connections) => connections.revoke(connection.id));
  await desk.emit();
  await desk.receiver.waitForEvents(1, "/kept");
  await until(() => desk.receiver.controls("terminated", "/revoked").length);
  assert.deepEqual(desk.receiver.events("/revoked"), []);
  await assert.rejects(desk.clientFor(key).poll(OPENED), { status: 401 });
});

test("while the host cannot answer, nothing is sent, used up or ended", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  await desk.subscribe(ada);
  desk.host.isDown = true;
  await desk.emit("red");
  await desk.emit("blue");
  await desk.fannedOut();
  for (let hour = 0; hour < 12; hour++) await desk.clock.advance(HOUR);

  const { cursor, deliveryStatus } = await desk.subscribe(ada);
  assert.equal(deliveryStatus.lastError, null);
  const calls = [
    () => ada.poll(OPENED, cursor),
    ada.eventNames,
    ada.toolNames,
    () => ada.rows("list_tickets"),
    () => desk.subscribe(ada, { path: "/new" }),
  ];
  for (const call of calls) {
    await assert.rejects(
      call,
      (error) => error.code === -32603 && error.data.retryable && !/SELECT/.test(error.message),
    );
  }
  assert.deepEqual([desk.receiver.events(), await desk.admin.deliveries()], [[], []]);

  desk.host.isDown = false;
  await desk.clock.advance(1000);
  assert.deepEqual(await desk.outcomes(1), ["delivered"]);
  assert.deepEqual(idsOf((await ada.poll(OPENED, cursor)).events), ["1"]);
});

test("an adapter's malformed answer is neither a yes nor a no", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(OPENED);
  await desk.emit("1");
  for (const answer of ["12", { error: "no" }, [{ id: "1" }], undefined]) {
    desk.host.source.holds = () => answer;
    await assert.rejects(ada.poll(OPENED, cursor), { code: -32603 });
  }
  for (const answer of [[], undefined]) {
    desk.host.source.isMember = () => answer;
    await assert.rejects(ada.eventNames(), { code: -32603 });
  }
});

test("a scope lost while the host was slow to find the row counts", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(FOUND);
  const row = await desk.detect();
  desk.host.source.events[FOUND].detect.locate = async () => {
    desk.host.holdings.clear();
    await desk.clock.advance(15_000);
    return [row];
  };
  assert.deepEqual((await ada.poll(FOUND, cursor)).events, []);
});

test("a question that hangs for one subject holds up neither others' deliveries nor their own refresh", async (t) => {
  const desk = await openDesk(t);
  const ben = desk.as("ben");
  await desk.subscribe(desk.as("ada"));
  await desk.subscribe(ben);
  desk.host.source.isMember = (subject) => subject === "ada" || new Promise(() => {});
  await desk.emit();
  await desk.receiver.waitForEvents(1);
  assert.ok((await desk.subscribe(ben)).deliveryStatus);
  assert.ok(
    !desk.logged.some(({ error }) => /in time/.test(error)),
    "nothing waited for the host's deadline",
  );
});

test("a replay is not judged by a no from just before it was asked for", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const { cursor } = await desk.subscribe(ada);
  await desk.emit();
  await desk.receiver.waitForEvents(1);
  desk.host.holdings.delete("ada/team/red");
  await desk.emit();
  await desk.wakeline.sweep();
  desk.host.holdings.add("ada/team/red");
  await desk.subscribe(ada, { path: "/replay", cursor });
  assert.deepEqual(idsOf(await desk.receiver.waitForEvents(1, "/replay")), ["1"]);
});

test("a link that is taken out of the config leaves no longer, and nor do its columns", async (t) => {
  const desk = await openDesk(t);
  const ada = desk.as("ada");
  const type = desk.host.source.events[OPENED];
  const { cursor } = await ada.poll(OPENED);
  const first = async () => (await ada.poll(OPENED, cursor)).events[0].data;
  await desk.restart(() => Object.assign(type, { link: "https://app.example/{id}?t={token}" }));
  await desk.emit("red", { token: "a b" });
  assert.deepEqual(await first(), {
    id: "1",
    team: "red",
    url: "https://app.example/1?t=a%20b",
    tool: "get_ticket",
  });
  await desk.restart(() => Object.assign(type, { link: "https://app.example/{id}" }));
  assert.equal((await first()).url, "https://app.example/1");
});

test("a new row's event does not reopen to its old team when the row moves and is then deleted", async (t) => {
  const rows = new Map();
  const shared = {
    key: "id",
    read: () => [...rows.values()].map((row) => ({ ...row })),
    locate: (keys) => keys.map(([id]) => rows.get(id)),
  };
  const type = {
    description: "A ticket",
    tool: "get_ticket",
    scope: { team: "team" },
    payload: z.object({ id: z.string() }),
  };
  const events = {
    created: { ...type, detect: { ...shared, mode: "append", cursor: "n" } },
    deleted: { ...type, detect: { ...shared, mode: "diff", changes: { deleted: "removed" } } },
  };
  const desk = await openDesk(t, { events });
  const ada = desk.as("ada");
  const { cursor } = await ada.poll("created");
  for (const n of [1, 2]) rows.set(String(n), { id: String(n), n, team: "red" });
  await desk.wakeline.sweep();
  rows.get("1").team = "blue";
  await desk.wakeline.sweep();
  rows.clear();
  assert.deepEqual(idsOf((await ada.poll("created", cursor)).events), ["2"]);
});

test("an addressed row goes only to those who name its participant and hold that seat", async (t) => {
  const nudge = {
    description: "Activity",
    tool: "get_ticket",
    scope: { team: "team" },
    payload: z.object({ id: z.string(), seat: z.string().optional() }),
    addressee: { field: "seat", scope: "seat" },
    actor: "by",
  };
  const desk = await openDesk(t, { events: { nudge } });
  const ada = desk.as("ada");
  desk.host.holdings.add("ada/seat/7");
  const { cursor } = await ada.poll("nudge");
  await desk.wakeline.emit("nudge", { id: "all", team: "red", by: "ben" });
  await desk.wakeline.emit("nudge", { id: "mine", team: "red", seat: "7" });
  await desk.wakeline.emit("nudge", { id: "theirs", team: "red", seat: "8" });
  await desk.wakeline.emit("nudge", { id: "own", team: "red", by: "ada" });
  const seen = async (args) => idsOf((await ada.poll("nudge", cursor, { arguments: args })).events);

  assert.deepEqual(await seen({}), ["all", "own"]);
  assert.deepEqual(await seen({ seat: [7, 8], skipOwn: true }), ["all", "mine"]);
  await assert.rejects(ada.poll("nudge", null, { arguments: { seat: "8" } }), { code: -32024 });
});

test("a row that the host gives after its deadline does not undo a move that was seen meanwhile", async (t) => {
  const desk = await openDesk(t);
  const { tickets } = desk.host;
  const ada = desk.as("ada");
  const { cursor } = await ada.poll(FOUND);
  const row = await desk.detect("red");
  let answerLate: (() => void) | undefined;
  desk.host.source.events[FOUND].detect.locate = (keys) => {
    const rows = keys.map(([id]) => structuredClone(tickets.get(id)));
    if (answerLate) return rows;
    return new Promise((resolve) => {
      answerLate = () => resolve(rows);
    });
  };
  await desk.restart();
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const hanging = ada.poll(FOUND, cursor);
  while (!answerLate) await nextTurn();
  t.mock.timers.tick(20_000);
  t.mock.timers.reset();
  await assert.rejects(hanging, { code: -32603 });

  row.team = "blue";
  assert.deepEqual((await ada.poll(FOUND, cursor)).events, []);
  await until(() => desk.query("SELECT 1 FROM movedRows WHERE scope LIKE '%blue%'").length);
  tickets.clear();
  answerLate();
  await sleep(50);
  assert.deepEqual((await ada.poll(FOUND, cursor)).events, []);
});
