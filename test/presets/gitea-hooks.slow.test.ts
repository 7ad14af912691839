import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/apps/gitea.ts";
import { complaints, moveTo, serveByHook, servePreset } from "../support/apps/preset.ts";
import { startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

/** As the admin's browser, for what the API cannot do. */
async function postForm({ url }, path, fields) {
  const cookies = new Map();
  for (const [page, form] of [
    ["/user/login", { user_name: ADMIN, password: PASSWORD }],
    ["/"],
    [path, fields],
  ]) {
    const response = await fetch(url + page, {
      redirect: "manual",
      headers: { cookie: Array.from(cookies, (pair) => pair.join("=")).join("; ") },
      ...(form && { method: "POST", body: new URLSearchParams({ ...form, _csrf: cookies.get("_csrf") }) }),
    });
    for (const cookie of response.headers.getSetCookie()) cookies.set(...cookie.split(/[=;]/, 2));
    assert.ok(response.status < 400, await response.text());
  }
}

test("the Gitea preset, by a real Gitea's webhooks", { skip: withoutGitea }, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  const repo = (user, method, path, body = undefined) =>
    gitea.api(user, method, `/repos/admin/app${path}`, body);
  await gitea.api(ADMIN, "POST", "/user/repos", { name: "app", auto_init: true, private: true });
  const ids = {};
  for (const name of ["bob", "cat"]) {
    ids[name] = await gitea.addUser(name);
    await repo(ADMIN, "PUT", `/collaborators/${name}`, { permission: "write" });
  }
  const tokens = await gitea.tokensFor([ADMIN, "bob", "cat"]);
  const receiver = await startReceiver(t);
  const byHook = await serveByHook(t, gitea, tokens, { webhooks: { trustedOrigins: [receiver.origin] } });
  const beside = await servePreset(t, { ...gitea, tokens });

  await t.test(
    "it has the tools and the events that it has beside the database, but for labels",
    async () => {
      const [own, other] = [byHook.clientOf("bob"), beside.clientOf("bob")];
      assert.deepEqual(await own.toolNames(), await other.toolNames());
      const names = (await other.eventNames()).filter((name) => name !== "issue.labeled");
      assert.deepEqual(await own.eventNames(), names);
      assert.deepEqual(await complaints(byHook.folder, "--subject", String(ids.bob)), []);
    },
  );

  await t.test("each event has the same fields", async () => {
    await repo(ADMIN, "POST", "/issues", { title: "Tea 🍵", assignees: ["cat"] });
    await repo(ADMIN, "PATCH", "/issues/1", { assignees: ["cat", "bob"] });
    await repo("cat", "POST", "/issues/1/comments", { body: "Milk?" });
    await repo(ADMIN, "PATCH", "/issues/1", { state: "closed" });
    await repo(ADMIN, "POST", "/contents/a.txt", { content: btoa("a\n"), new_branch: "change" });
    await repo(ADMIN, "POST", "/pulls", { title: "Add a", head: "change", base: "main" });
    await repo(ADMIN, "POST", "/pulls/2/requested_reviewers", { reviewers: ["bob"] });
    await repo(ADMIN, "POST", "/contents/b.txt", { content: btoa("b\n"), branch: "change" });
    await beside.waitFor("bob", "pull_request.updated", 1, { change: "pushed" });
    await gitea.merge("cat", "/repos/admin/app/pulls/2");
    await repo(ADMIN, "POST", "/releases", { tag_name: "v1" });

    const counts = {
      "issue.opened": 1,
      "issue.updated": 3,
      "issue.commented": 1,
      "attention.requested": 2,
      "pull_request.opened": 1,
      "pull_request.updated": 1,
      "pull_request.merged": 1,
      "release.published": 1,
    };
    for (const [event, count] of Object.entries(counts)) {
      const [own, other] = [
        await byHook.waitFor("bob", event, count),
        await beside.waitFor("bob", event, count),
      ];
      const isAlike = (data, its) => Object.keys(data).every((field) => data[field] === its[field]);
      // Hooks come in any order, and where Gitea is asked late, they leave out what its answer does not show.
      for (const data of own)
        assert.ok(
          other.some((its) => isAlike(data, its)),
          JSON.stringify([data, other]),
        );
      for (const data of own) {
        assert.ok(data.repositoryId && (data.issueId || !event.startsWith("issue.")), JSON.stringify(data));
        await byHook.readDetail("bob", data);
      }
    }
    assert.deepEqual(await byHook.replay(ADMIN, "attention.requested"), []);
  });

  const linesOf = async (name, event, number) =>
    (await byHook.replay(name, event, { number })).map(({ reason, kind }) => reason ?? kind);

  await t.test("each assignee of a new pull request is told, once", async () => {
    await repo(ADMIN, "POST", "/contents/c.txt", { content: btoa("c\n"), new_branch: "third" });
    await repo(ADMIN, "POST", "/pulls", {
      title: "Add c",
      head: "third",
      base: "main",
      assignees: ["cat", "bob"],
    });
    await repo("cat", "PATCH", "/pulls/3", { assignees: ["cat", "bob", ADMIN] });
    for (const name of ["cat", "bob", ADMIN])
      await byHook.waitFor(name, "attention.requested", 1, { number: 3 });
    await gitea.hooksSent();
    for (const name of ["cat", "bob", ADMIN])
      assert.deepEqual(await linesOf(name, "attention.requested", 3), ["assigned"]);
  });

  await t.test("a reply on a line, which Gitea sends as a plain comment, holds up no other", async () => {
    const comments = [{ path: "c.txt", body: "Why?", new_position: 1 }];
    const review = await repo("bob", "POST", "/pulls/3/reviews", { event: "COMMENT", body: "Hm", comments });
    const reply = { origin: "timeline", side: "proposed", line: 1, path: "c.txt", single_review: true };
    await postForm(gitea, "/admin/app/pulls/3/files/reviews/comments", {
      ...reply,
      reply: review.id,
      content: "So",
    });
    await beside.waitFor("bob", "issue.commented", 2, { kind: "line" });
    await gitea.hooksSent();
    await repo("cat", "POST", "/issues/3/comments", { body: "Fine" });
    await byHook.waitFor("bob", "issue.commented", 1, { number: 3 });
    assert.deepEqual(await linesOf("bob", "issue.commented", 3), ["comment"]);
  });

  await t.test("an event outlives its title", async () => {
    await repo(ADMIN, "PATCH", "/issues/1", { title: "Coffee" });
    assert.equal((await byHook.replay("bob", "issue.opened")).length, 1);
  });

  await t.test(
    "a config that moves to the database and back keeps its people and subscriptions",
    async () => {
      await byHook.clientOf("bob").subscribe("issue.opened", receiver.delivery());
      const numbers = [];
      for (const [round, { config }] of [beside, byHook, beside, byHook].entries()) {
        await moveTo(byHook, config.source);
        const baselines = () => byHook.server.log().match(/"issue.opened".*baseline recorded/g)?.length;
        await until(() => baselines() > Math.floor(round / 2));
        numbers.push((await repo(ADMIN, "POST", "/issues", { title: "Another" })).number);
        await receiver.waitForEvents(numbers.length);
        // Gitea sends its hooks a little later, and this one is not for the next config.
        await gitea.hooksSent();
      }
      const numbersOf = (events) => events.map(({ number }) => number);
      assert.deepEqual(numbersOf(await byHook.replay("cat", "issue.opened")), [1, ...numbers]);
    },
  );
});
