import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool } from "../support/app-api.ts";
import { withoutGitea as skip, startGitea } from "../support/apps/gitea.ts";
import { servePreset } from "../support/apps/preset.ts";
import { actOn, follow, MODES } from "../support/follow.ts";
import { startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

const NAMES = ["ada", "ben", "cy", "di", "ed"];

test("on Gitea under default settings, one, two and five agents that answer every comment come to rest", {
  skip,
}, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  for (const name of [...NAMES, "flo"]) await gitea.addUser(name);
  await gitea.api("flo", "POST", "/user/repos", { name: "app" });
  const receiver = await startReceiver(t);
  const settings = { webhooks: { trustedOrigins: [receiver.origin] } };
  const { clientOf, server } = await servePreset(t, {
    ...gitea,
    tokens: await gitea.tokensFor(NAMES),
    settings,
  });

  /** Has `asker` comment on a new issue that these people's agents watch, each time that they have come to rest. */
  async function answersTo(asker, names, rounds) {
    const { number } = await gitea.api("flo", "POST", "/repos/flo/app/issues", { title: "Talk" });
    const path = `/repos/flo/app/issues/${number}/comments`;
    const agents = [];
    for (const [i, name] of names.entries()) {
      const client = clientOf(name);
      const desk = { receiver, clock: { advance: async () => {} } };
      const follower = await follow(t, desk, client, MODES[i % MODES.length], "issue.commented", { number });
      const answer = ({ repository, commentId }) =>
        callTool(client, "comment_on_issue", { repository, number, text: `On ${commentId}` });
      agents.push({ name, ...actOn(t, follower, answer) });
    }
    const counts = [];
    while (counts.length < rounds) {
      const question = await gitea.api(asker, "POST", path, { body: "A question" });
      const answers = await until(
        async () => {
          const handled = agents.map((agent) => agent.handled.map(({ commentId }) => commentId));
          const comments = await gitea.api("flo", "GET", path);
          const isOwed = ({ id, user, body }, i) =>
            !handled[i].includes(id) && (user.login !== names[i] || body === "A question");
          return (
            !comments.some((one) => names.some((_, i) => isOwed(one, i))) &&
            comments.filter(({ id }) => id > question.id)
          );
        },
        "the agents come to rest",
        240_000,
      );
      counts.push(answers.length);
    }
    t.diagnostic(`${names.length} agents: ${counts.join(", ")} answers`);
    return counts;
  }

  assert.deepEqual(await answersTo("ada", ["ada"], 5), [1, 1, 1, 1, 1]);
  for (const count of await answersTo("flo", ["ada", "ben"], 2))
    assert.ok(count >= 4 && count <= 8, `${count} answers`);
  const [ofFive] = await answersTo("flo", NAMES, 1);
  assert.ok(ofFive <= 5 * 4, `${ofFive} answers`);
  const [first] = JSON.parse((await server.cli("approvals", "list", "--json")).stdout);
  assert.deepEqual(
    [first.item, first.link],
    ["Repository flo/app, number 2", `${gitea.url}/flo/app/issues/2`],
  );
  assert.doesNotMatch(server.log(), /events are held/);
});
