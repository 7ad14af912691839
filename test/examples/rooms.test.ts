import assert from "node:assert/strict";
import { test } from "node:test";
import Database from "better-sqlite3";
import { follow, playExample } from "../support/example.ts";
import { until } from "../support/wait.ts";

const FORBIDDEN = { code: -32024 };

test("the rooms example", async (t) => {
  const { play, database, server, receiver, connect } = await playExample(t, "rooms", { FOLD_SECONDS: "1" });
  const [ada, ben, cleo, workspace] = await Promise.all([
    ...["1", "2", "3"].map((subject) => connect("--subject", subject)),
    connect("--workspace"),
  ]);
  const column = (rows, name) => rows.map((row) => row[name]);

  await t.test("an account sees the rooms that it owns or has a live seat in, at /mcp/account", async () => {
    assert.equal(new URL(server.endpoint).pathname, "/mcp/account");
    for (const [client, room, seat] of [
      [ada, 1, 1],
      [ben, 1, 2],
      [cleo, 2, 4],
    ]) {
      assert.deepEqual(column(await client.rows("list_rooms"), "roomId"), [room]);
      assert.deepEqual(column(await client.rows("list_watch_participants"), "participantId"), [seat]);
    }
    for (const roomId of [2, 3, 4])
      await assert.rejects(follow(ada, "decision.opened", { roomId }), FORBIDDEN);
  });

  await t.test("a decision reaches its room alone, as identifiers", async () => {
    await ben.subscribe("decision.opened", receiver.delivery("/decisions"), { arguments: { roomId: [1] } });
    const [all, ofAda, ofBen, ofCleo] = await Promise.all(
      [workspace, ada, ben, cleo].map((client) => follow(client, "decision.opened")),
    );
    const ofOthers = await follow(ada, "decision.opened", { skipOwn: true });
    play("decide", "decide-elsewhere");
    await until(async () => (await all()).length === 4);
    assert.deepEqual(column(await ofAda(), "roomId"), [1]);
    assert.deepEqual(column(await ofBen(), "roomId"), [1]);
    assert.deepEqual(column(await ofCleo(), "roomId"), [2]);
    assert.deepEqual(await ofOthers(), []);

    const [{ data }] = await receiver.waitForEvents(1, "/decisions");
    assert.deepEqual(data, { roomId: 1, decisionId: 2, tool: "read_decision" });
    assert.equal((await ben.rows(data.tool, { decisionId: 2 }))[0].question, "Which day do we announce?");
    assert.deepEqual(await cleo.rows(data.tool, { decisionId: 2 }), []);
  });

  await t.test("a burst of activity makes one event at once, and one for the rest", async () => {
    const seen = await follow(ben, "room.activity");
    play("chat");
    await until(async () => column(await seen(), "activityId").includes(4));
    assert.deepEqual(column(await seen(), "activityId"), [2, 4]);
  });

  await t.test(
    "attention goes to a watch that names the seat, and owning the room is not enough",
    async () => {
      await assert.rejects(follow(ada, "room.activity", { participantId: 2 }), FORBIDDEN);
      const ofOwner = await follow(ada, "room.activity", { participantId: 1 });
      const unnamed = await follow(ben, "room.activity");
      await ben.subscribe("room.activity", receiver.delivery("/seat"), { arguments: { participantId: 2 } });
      play("ask-ben");
      const [{ data }] = await receiver.waitForEvents(1, "/seat");
      assert.deepEqual(data, { roomId: 1, activityId: 6, participantId: 2, tool: "read_activity" });
      assert.deepEqual([await ofOwner(), await unnamed()], [[], []]);
      assert.deepEqual(column(await ben.rows(data.tool, { roomId: 1 }), "activityId"), [6, 4, 3, 2, 1]);
      assert.deepEqual(column(await ada.rows(data.tool, { roomId: 1 }), "activityId"), [4, 3, 2, 1]);
    },
  );

  await t.test("leaving the seat closes the room", async () => {
    play("ben-leaves");
    await until(async () => (await ben.rows("read_activity", { roomId: 1 })).length === 0);
    await assert.rejects(follow(ben, "room.activity", { roomId: 1 }), FORBIDDEN);
  });

  await t.test("an account has at most 8 subscriptions and 100 rooms", async () => {
    const subscribe = (client, n) => client.subscribe("decision.opened", receiver.delivery(`/${n}`));
    const overLimit = (max) => (error) => error.code === -32025 && error.data.max === max;
    for (let n = 1; n <= 8; n++) await subscribe(ada, n);
    await assert.rejects(subscribe(ada, 9), overLimit(8));

    const db = new Database(database);
    t.after(() => db.close());
    const addRoom = db.prepare("INSERT INTO rooms (title, owner_id) VALUES ('Another', 3)");
    for (let rooms = 1; rooms < 100; rooms++) addRoom.run();
    await subscribe(cleo, 1);
    addRoom.run();
    await assert.rejects(subscribe(cleo, 2), overLimit(100));
  });
});
