import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { z } from "zod";
import { MINUTE, systemClock } from "../../src/runtime/clock.ts";
import { callTool, reply } from "../support/app-api.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { follow, MODES } from "../support/follow.ts";
import { COMMENTED, openForum } from "../support/forum.ts";
import { until } from "../support/wait.ts";

/** What a follower has got once a last comment by someone else has reached it, as [comment, byAgent]. */
async function seenBy(forum, follower) {
  const last = forum.comment(6, 3, "Last");
  await until(() => follower.got.some(({ commentId }) => commentId === last));
  return follower.got
    .filter(({ topicId }) => topicId !== 3)
    .map(({ commentId, byAgent }) => [commentId, byAgent === true])
    .sort(([a], [b]) => a - b);
}

const watching = (t, forum, client, args = undefined) => follow(t, forum, client, "poll", COMMENTED, args);
const count = (follower, events) => until(() => follower.got.length >= events);

for (const [kind, mode] of [
  ...MODES.map((mode) => ["request", mode]),
  ["code", "poll"],
  ["upstream", "webhook"],
]) {
  test(`by ${mode}, an agent with a ${kind} tool answers each of its person's comments once, and never itself`, async (t) => {
    const forum = await openForum(t, { kind });
    const ada = await forum.agent(1, { mode });
    const byHand = [];
    for (let n = 1; n <= 6; n++) {
      byHand.push(forum.comment(1, 1, "Please"));
      await until(() => ada.handled.length >= n);
    }
    assert.deepEqual(
      await seenBy(forum, ada.follower),
      byHand.map((id) => [id, false]),
    );
    await until(() => ada.handled.length === 7);
    assert.ok(ada.results.every(({ isError }) => !isError));
  });
}

test("others, the person's other connections and a watch with includeOwn get an own event, marked byAgent", async (t) => {
  const forum = await openForum(t);
  const ada = forum.connect(1);
  const followers = [
    await watching(t, forum, forum.connect(2)),
    await watching(t, forum, forum.connect(1, {})),
    await watching(t, forum, ada, { includeOwn: true }),
  ];
  await ada.say(1, "Mine");
  forum.comment(1, 1, "By hand");
  await count(followers[0], 2);
  for (const follower of followers)
    assert.deepEqual(await seenBy(forum, follower), [
      [101, true],
      [102, false],
    ]);
  const { events } = await ada.call("events/list");
  assert.deepEqual(
    [events[0].inputSchema.properties.includeOwn, events[0].payloadSchema.properties.byAgent],
    [{ type: "boolean" }, { type: "boolean" }],
  );
});

test("an event that is found before its write is answered waits for that, and holds up no other item", async (t) => {
  const forum = await openForum(t);
  const ada = forum.connect(1);
  const [hers, his] = [await watching(t, forum, ada), await watching(t, forum, forum.connect(2))];
  forum.after = async () => {
    forum.comment(2, 1, "After hers");
    forum.comment(2, 2, "Elsewhere");
    await count(his, 1);
  };
  await ada.say(1, "Slow");
  assert.deepEqual(await seenBy(forum, hers), [
    [102, false],
    [103, false],
  ]);
  await count(his, 4);
  assert.deepEqual(
    his.got.slice(0, 3).map(({ commentId }) => commentId),
    [103, 101, 102],
  );
});

test("what the person writes by hand during their agent's write wakes it, whichever is found first", async (t) => {
  for (const [answer, expected] of [
    [(id) => ({ id }), [[101, false]]],
    [(id) => ({ comment: { id } }), [[101, false]]],
    // Nothing tells the two apart.
    [
      () => ({}),
      [
        [101, false],
        [102, false],
      ],
    ],
  ]) {
    const forum = await openForum(t);
    const ada = forum.connect(1);
    const hers = await watching(t, forum, ada);
    forum.answer = answer;
    forum.before = async () => {
      forum.comment(1, 1, "By hand");
      await forum.wakeline.sweep();
    };
    await ada.say(1, "By agent");
    await count(hers, expected.length);
    assert.deepEqual(await seenBy(forum, hers), expected);
  }
});

test("where an answer has no id, twenty writes are twenty own events, and a comment after them is the person's", async (t) => {
  const forum = await openForum(t);
  const ada = forum.connect(1);
  const [hers, his] = [await watching(t, forum, ada), await watching(t, forum, forum.connect(2))];
  forum.answer = () => ({});
  for (let n = 0; n < 20; n++) assert.equal((await ada.say(1, `Part ${n}`)).isError, undefined);
  await count(his, 20);
  forum.comment(1, 1, "By hand");
  assert.deepEqual(await seenBy(forum, hers), [[121, false]]);
});

test("a write that caused nothing, or was refused, takes no comment of its person's for its own", async (t) => {
  const forum = await openForum(t);
  const ada = forum.connect(1);
  const hers = await watching(t, forum, ada);
  await callTool(ada, "like", { topicId: 1 });
  await sleep(5);
  await forum.wakeline.sweep();
  forum.comment(1, 1, "By hand");
  await count(hers, 1);
  forum.before = (response) => forum.comment(1, 2, "By hand") && reply(response, {}, 403);
  await ada.say(2, "Refused");
  await count(hers, 2);
  assert.deepEqual(await seenBy(forum, hers), [
    [101, false],
    [102, false],
  ]);
});

test("a close that is not the write's wakes its agent: by anyone, by hand where the tool causes none, or from before it", async (t) => {
  const close = (forum) => void forum.db.exec("UPDATE topics SET state = 'closed' WHERE id = 1");
  for (const [more, causes, isEarlier] of [
    [{}],
    [{ actor: "author" }, [COMMENTED]],
    [{ actor: "author", settleSeconds: 2 }, undefined, true],
  ]) {
    const forum = await openForum(t, {
      edit({ events, tools }) {
        const changes = { closed: { field: "state", to: "closed" } };
        const detect = {
          mode: "diff",
          query: "SELECT id AS topicId, state, author FROM topics",
          key: "topicId",
          changes,
        };
        events.closed = {
          description: "Closed",
          scope: "everyone",
          tool: "get_topic",
          payload: { topicId: "integer" },
          detect,
          ...more,
        };
        tools.reply.causes = causes;
      },
    });
    const flo = forum.connect(6);
    const hers = await follow(t, forum, flo, "poll", "closed");
    if (isEarlier)
      await Promise.resolve(close(forum))
        .then(forum.wakeline.sweep)
        .then(() => sleep(1000));
    else forum.after = () => close(forum);
    await flo.say(1, "A comment");
    await count(hers, 1);
    assert.deepEqual(hers.got, [{ topicId: 1, change: "closed" }]);
  }
});

test("a write whose event is first seen after a restart is still its own", async (t) => {
  const forum = await openForum(t, {
    edit: ({ events }) => {
      events[COMMENTED].detect.query += " WHERE text <> 'Hidden'";
    },
  });
  const ada = forum.connect(1);
  const hers = await watching(t, forum, ada);
  await ada.say(1, "Hidden");
  await forum.restart(() => {
    forum.db.exec("UPDATE comments SET text = 'Shown'");
  });
  assert.deepEqual(await seenBy(forum, hers), []);
});

test("all the writes of a time without sweeps are their own, also after a restart", async (t) => {
  let ahead = 0;
  const clock = { ...systemClock, now: () => Date.now() + ahead, elapsed: () => performance.now() + ahead };
  const forum = await openForum(t, { clock });
  const ada = forum.connect(1);
  const hers = await watching(t, forum, ada);
  forum.db.exec("ALTER TABLE comments RENAME author TO writer");
  await ada.say(1, "First");
  ahead += MINUTE;
  await ada.say(2, "Second");
  await forum.restart(() => {
    forum.db.exec("ALTER TABLE comments RENAME writer TO author");
  });
  assert.deepEqual(await seenBy(forum, hers), []);
});

test("a write that ends while the store cannot be written is still its own", async (t) => {
  const forum = await openForum(t);
  const ada = forum.connect(1);
  const hers = await watching(t, forum, ada);
  const store = new Database(join(forum.options.dataDir, "wakeline.db"));
  t.after(() => store.close());
  store.exec("CREATE TRIGGER full BEFORE UPDATE ON writes BEGIN SELECT RAISE(ABORT, 'disk full'); END");
  assert.ok(!(await ada.say(1, "Mine")).isError);
  store.exec("DROP TRIGGER full");
  assert.deepEqual(await seenBy(forum, hers), []);
  forum.comment(1, 1, "By hand");
  await until(() => hers.got.some(({ commentId }) => commentId === 103));
  assert.deepEqual(await seenBy(forum, hers), [[103, false]]);
});

test("a tool in code may emit its own event, which then wakes everyone else", async (t) => {
  const desk = await openDesk(t);
  desk.host.source.tools.touch = {
    description: "Touch a ticket",
    scope: "everyone",
    writes: true,
    input: z.object({ id: z.string() }),
    run: ({ id }) => desk.wakeline.emit(OPENED, { id, team: "red" }),
  };
  await desk.restart();
  const [agent, other] = [desk.clientFor(desk.wakeline.createKey("ada", { act: true })), desk.as("ada")];
  const { cursor } = await agent.poll(OPENED);
  await callTool(agent, "touch", { id: "t7" });
  await desk.clock.advance(1500);
  await desk.emit();
  const dataOf = async (client) =>
    (await client.poll(OPENED, cursor)).events.map(({ data }) => [data.id, data.byAgent]);
  assert.deepEqual(await dataOf(agent), [["1", undefined]]);
  assert.deepEqual(await dataOf(other), [
    ["t7", true],
    ["1", undefined],
  ]);
});

test("a person's change is not folded into an agent's, where it would be skipped with it", async (t) => {
  const forum = await openForum(t, {
    edit: ({ events }) => {
      events[COMMENTED].coalesce = { by: ["topicId"], seconds: 0.3 };
    },
  });
  const ada = forum.connect(1);
  const hers = await watching(t, forum, ada);
  forum.comment(1, 1, "First");
  forum.comment(1, 1, "Second");
  await count(hers, 1);
  await ada.say(1, "By agent");
  await count(hers, 2);
  assert.deepEqual(await seenBy(forum, hers), [
    [101, false],
    [102, false],
  ]);
});
