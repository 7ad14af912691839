import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { callTool, textOf } from "../support/app-api.ts";
import { MODES } from "../support/follow.ts";
import { COMMENTED, openForum } from "../support/forum.ts";
import { until } from "../support/wait.ts";

const WAITS = /^Error: Waiting for approval: nothing was done yet\. Agents have been answering each other/;
const isStopped = (agents) =>
  agents.some(({ results }) => results.some((result) => result && WAITS.test(textOf(result))));

for (const [kind, mode] of [
  ...MODES.map((mode) => ["request", mode]),
  ["code", "stream"],
  ["upstream", "poll"],
]) {
  test(`by ${mode}, two agents with a ${kind} tool write at most 8 comments, and answer the next person at once`, async (t) => {
    const forum = await openForum(t, { kind });
    const agents = [await forum.agent(1, { mode }), await forum.agent(2, { mode })];
    for (let round = 0; round < 2; round++) {
      const id = forum.comment(6, 1, "A question");
      await forum.rest(agents);
      const answers = forum.comments().filter((comment) => comment.id > id);
      assert.ok(answers.length >= 4 && answers.length <= 8, `${answers.length} answers`);
      assert.deepEqual(
        answers
          .filter(({ text }) => text === `On ${id}`)
          .map(({ author }) => author)
          .sort(),
        [1, 2],
      );
    }
    assert.ok(isStopped(agents));
    assert.ok(
      forum.logged.some(({ message, item }) => /a loop was stopped/.test(message) && item === "Topic 1"),
    );
  });
}

test("five agents come to rest, and each has had every event", async (t) => {
  const forum = await openForum(t);
  const agents = await Promise.all(
    [1, 2, 3, 4, 5].map((user, i) => forum.agent(user, { mode: MODES[i % 4] })),
  );
  forum.comment(6, 1, "A question");
  await forum.rest(agents);
  t.diagnostic(`${forum.comments().length - 1} answers`);
  assert.ok(isStopped(agents) && forum.comments().length - 1 <= 5 * 4);
});

test("a loop ends also where events have no actor and answers no id, so that nobody knows whose an event is", async (t) => {
  const forum = await openForum(t, { edit: ({ events }) => delete events[COMMENTED].actor });
  forum.answer = () => ({});
  const agents = [await forum.agent(1), await forum.agent(2)];
  forum.comment(6, 1, "A question");
  await until(() => agents.every((agent) => isStopped([agent])));
  await forum.rest(agents);
  assert.ok(forum.comments().length <= 1 + 2 + 4 + 8 + 16);
});

test("a loop ends where the app makes a write's row after it has answered", async (t) => {
  const forum = await openForum(t);
  forum.before = (response) => response.writeHead(202).end();
  async function act(_, agent) {
    const result = await agent.say(1, "Queued");
    await sleep(5).then(forum.wakeline.sweep);
    if (!result.isError) forum.comment(1, 1, "From the queue");
    return result;
  }
  const ada = await forum.agent(1, { act });
  forum.comment(6, 1, "A question");
  await until(() => isStopped([ada]));
  assert.equal(forum.comments().length, 1 + 4);
});

test("agents that answer each new topic with another come to rest", async (t) => {
  const forum = await openForum(t);
  const act = ({ topicId }, agent) => callTool(agent, "open_topic", { text: `On ${topicId}` });
  const agents = [
    await forum.agent(1, { name: "topic.opened", act }),
    await forum.agent(2, { name: "topic.opened", act }),
  ];
  forum.db.exec("INSERT INTO topics (author) VALUES (6)");
  const byOthers = (user) =>
    forum.db.prepare("SELECT 1 FROM topics WHERE id > 3 AND author <> ?").all(user).length;
  await until(() => agents.every(({ user, handled }) => handled.length === byOthers(user)));
  assert.ok(isStopped(agents) && byOthers(6) <= 8);
});

test("agents that open topics stop although people are busy elsewhere, and although nothing says whose a topic is", async (t) => {
  const forum = await openForum(t, { edit: ({ events }) => delete events["topic.opened"].actor });
  forum.before = (response) =>
    forum.db.exec("INSERT INTO topics (author) VALUES (1)") && response.writeHead(204).end();
  const ada = forum.connect(1);
  const next = async (name, { cursor }) => {
    const page = await ada.poll(name, cursor);
    return page.events.length > 0 && page;
  };
  let [topics, comments] = [await ada.poll("topic.opened"), await ada.poll(COMMENTED)];
  forum.db.exec("INSERT INTO topics (author) VALUES (6)");
  const results = [];
  while (results.length < 5) {
    topics = await until(() => next("topic.opened", topics));
    forum.comment(6, 3, "Unrelated");
    comments = await until(() => next(COMMENTED, comments));
    results.push(await callTool(ada, "open_topic", { text: "Another" }));
  }
  assert.deepEqual(
    results.map((result) => WAITS.test(textOf(result))),
    [false, false, false, false, true],
  );
});

test("agents that copy comments between two topics, on both of which a person has written, come to rest", async (t) => {
  const forum = await openForum(t);
  const copy = (from, to) => ({
    act: ({ topicId, commentId }, agent) => topicId === from && agent.say(to, `Copy of ${commentId}`),
  });
  const agents = [await forum.agent(1, copy(1, 2)), await forum.agent(2, copy(2, 1))];
  forum.db.transaction(() => [1, 2].map((topic) => forum.comment(6, topic, "Hello")))();
  await forum.rest(agents);
  assert.ok(isStopped(agents));
});

test("a restart forgets no turn, and a stopped loop holds up no other item and no other connection", async (t) => {
  const forum = await openForum(t, { limits: { agentTurns: 2 } });
  const [ada, ben] = [forum.connect(1), forum.connect(2)];
  const { cursor } = await ada.poll(COMMENTED);
  await ben.poll(COMMENTED);
  const readUntil = (client, id) =>
    until(async () =>
      (await client.poll(COMMENTED, cursor)).events.some(({ data }) => data.commentId === id),
    );
  forum.comment(6, 2, "Another topic");
  await readUntil(ada, forum.comment(6, 1, "A question"));
  await ada.say(1, "Turn 1");
  await forum.restart();
  await readUntil(ben, 103);
  await ben.say(1, "Turn 2");
  await readUntil(ada, 104);
  await forum.restart();
  assert.match(textOf(await ada.say(1, "Turn 3")), WAITS);

  for (let n = 0; n < 20; n++) assert.equal((await ada.say(2, `Part ${n}`)).isError, undefined);
  assert.equal((await forum.connect(1).say(1, "Asked for in a chat")).isError, undefined);
});
