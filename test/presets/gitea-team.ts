// What a team does in an organisation's repository. It runs in gitea.test.ts, beside that Gitea.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { eventually } from "../support/apps/app-process.ts";
import { assertConfirmsNothing } from "../support/apps/preset.ts";
import { startRecipe } from "../support/apps/recipe.ts";
import { runCli, writeConfig } from "../support/server.ts";

const SHOP = "/repos/acme/shop";
const repository = "acme/shop";
const REVIEWING = ["read:user", "write:repository", "write:issue", "read:organization"];

/** Ada owns the organisation, and Ben is on two of its teams, one of whose names begins the other's. */
export async function testTeamEvents(t, { ada, ben, wakeline }) {
  await ada("POST", "/orgs", { username: "acme" });
  await ada("POST", "/orgs/acme/repos", { name: "shop", private: true, auto_init: true });
  const units_map = { "repo.code": "write", "repo.issues": "write", "repo.pulls": "write" };
  const team = { permission: "write", includes_all_repositories: true, units_map };
  for (const name of ["devs", "dev"])
    await ada("PUT", `/teams/${(await ada("POST", "/orgs/acme/teams", { ...team, name })).id}/members/ben`);
  const events = (name, event, count, args = {}) =>
    wakeline.waitFor(name, event, count, { repository, ...args });
  async function requests(name, count, number) {
    const all = await events(name, "attention.requested", count, { number });
    const textOf = async (data) => `${data.reason}: ${(await wakeline.readDetail(name, data)).body}`;
    return (await Promise.all(all.map(textOf))).sort();
  }

  await t.test(
    "each mention reaches the person who is meant, and nothing that only looks like one",
    async () => {
      const issue = await ada("POST", `${SHOP}/issues`, { title: "Slow", body: "Ideas, @Ben or @cy?" });
      const decoys = [
        "Mail me@ben.example, jo.@ben or josé@ben",
        "`@ben`",
        "```\nping @ben\n```",
        "@benjamin",
        "@ada",
        "@acme/devs2",
      ];
      const afterBacktick = "The ` key is stuck.\n\nAgain, **@ben**. See `keys`.";
      for (const body of [...decoys, "All of @acme/devs", afterBacktick])
        await ada("POST", `${SHOP}/issues/1/comments`, { body });
      await ada("PATCH", `${SHOP}/issues/1`, { assignees: ["ben"] });
      await ada("PATCH", `${SHOP}/issues/1`, { assignees: ["ada"] });
      assert.deepEqual(await requests("ada", 1, 1), [`assigned: ${issue.body}`]);
      assert.deepEqual(await requests("ben", 4, 1), [
        `assigned: ${issue.body}`,
        "mentioned: All of @acme/devs",
        `mentioned: ${issue.body}`,
        `mentioned: ${afterBacktick}`,
      ]);
      assert.deepEqual(await requests("cy", 0, 1), []);
      assert.deepEqual(await events("ben", "attention.requested", 1, { reason: "assigned" }), [
        {
          reason: "assigned",
          issueId: issue.id,
          repository,
          repositoryId: issue.repository.id,
          owner: "acme",
          number: 1,
          title: "Slow",
          on: "issue",
          requestedBy: "ada",
          url: issue.html_url,
          tool: "get_request",
        },
      ]);
    },
  );

  await t.test("a review is asked of a person or a team, and a draft's mention waits for it", async () => {
    await ada("POST", `${SHOP}/contents/src/a b.json`, { content: btoa('{"a": 1}\n'), new_branch: "fast" });
    // Gitea records this push when the pull request is already open.
    await ada("POST", `${SHOP}/contents/tip.txt`, { content: btoa("tip\n"), branch: "fast" });
    await ada("POST", `${SHOP}/pulls`, {
      title: "Fast",
      body: "Look",
      head: "fast",
      base: "main",
      reviewers: ["ben"],
    });
    await ada("POST", `${SHOP}/pulls/2/requested_reviewers`, { team_reviewers: ["devs"] });
    assert.deepEqual(await requests("ben", 2, 2), ["review_requested: Look", "review_requested: Look"]);

    const comments = [{ path: "src/a b.json", new_position: 1, body: "Why, @ada?" }];
    const draft = await ben("POST", `${SHOP}/pulls/2/reviews`, {
      event: "PENDING",
      body: "@ada, a draft",
      comments,
    });
    await ben("POST", `${SHOP}/issues/2/comments`, { body: "Soon, @ada" });
    assert.deepEqual(await requests("ada", 1, 2), ["mentioned: Soon, @ada"]);
    await ben("POST", `${SHOP}/pulls/2/reviews/${draft.id}`, { event: "COMMENT", body: "Done, @ada" });
    assert.deepEqual(await requests("ada", 3, 2), [
      "mentioned: Done, @ada",
      "mentioned: Soon, @ada",
      "mentioned: Why, @ada?",
    ]);
  });

  await t.test("each push is one event, forced or not, and opening or a new target is none", async () => {
    const changes = async (count) =>
      (await events("ben", "pull_request.updated", count)).map(({ change }) => change);
    const { commit } = await ada("POST", `${SHOP}/contents/more.txt`, {
      content: btoa("more\n"),
      branch: "fast",
    });
    const pushesInGitea = async () =>
      (await ada("GET", `${SHOP}/issues/2/timeline`)).filter(({ type }) => type === "pull_push");
    await eventually(async () => (await pushesInGitea()).at(-1).body.includes(commit.sha));
    assert.deepEqual(await changes(1), ["pushed"]);
    await ada("POST", `${SHOP}/contents/base.txt`, { content: btoa("base\n") });
    await ada("POST", `${SHOP}/pulls/2/update?style=rebase`);
    // Gitea has deleted the earlier entries, so a replay may leave out their fields.
    assert.deepEqual((await changes(2)).slice(1), ["pushed"]);
    await ada("POST", `${SHOP}/branches`, { new_branch_name: "stable" });
    for (const fields of [{ base: "stable" }, { state: "closed" }, { state: "open" }])
      await ada("PATCH", `${SHOP}/pulls/2`, fields);
    assert.deepEqual((await changes(4)).slice(2), ["closed", "reopened"]);
  });

  await t.test("a label that is added is an event, and one that is removed is not", async () => {
    const bug = await ada("POST", `${SHOP}/labels`, { name: "bug", color: "#ff0000" });
    await ada("POST", "/orgs/acme/labels", { name: "urgent", color: "#ff0000" });
    await ada("POST", `${SHOP}/issues/1/labels`, { labels: ["bug"] });
    await ada("DELETE", `${SHOP}/issues/1/labels/${bug.id}`);
    await ada("POST", `${SHOP}/issues/2/labels`, { labels: ["urgent"] });
    assert.deepEqual(
      (await events("ben", "issue.labeled", 2)).map(({ on, label, changedBy }) => [on, label, changedBy]),
      [
        ["issue", "bug", "ada"],
        ["pull_request", "urgent", "ada"],
      ],
    );
  });
}

export async function testTeamTools(t, { gitea, ada, ben, ids, wakeline }) {
  const { succeed, refusal, folder } = wakeline;
  const pull = { repository, number: 2 };

  await t.test(
    "an agent reads a diff and a file, and pages through threads, searches and labels",
    async () => {
      assert.match((await succeed("ben", "get_diff", pull)).text, /^diff --git.*\n\+more\n/s);
      const { headCommit: ref } = await succeed("ben", "get_pull_request", pull);
      const file = { repository, path: "src/a b.json" };
      assert.equal((await succeed("ben", "get_file", { ...file, ref })).text, '{"a": 1}\n');
      assert.match(await refusal("ben", "get_file", file), /404/);
      for (const other of ["fast", ref.slice(0, 10)])
        assert.equal((await succeed("ben", "get_file", { ...file, ref: other })).text, '{"a": 1}\n');
      assert.equal((await succeed("ben", "get_file", { repository, path: "base.txt" })).text, "base\n");
      for (const absent of [{ path: "base.txt", ref: "no-such-branch" }, { path: "fast/more.txt" }])
        assert.match(await refusal("ben", "get_file", { repository, ...absent }), /404/);
      for (const [tool, input] of [
        ["get_diff", pull],
        ["list_comments", pull],
        ["get_file", { ...file, ref }],
      ])
        assert.match(await refusal("cy", tool, input), /404/);

      for (let n = 0; n < 30; n++) {
        await ada("POST", `${SHOP}/issues/1/comments`, { body: `Comment ${n}` });
        await ada("POST", `${SHOP}/labels`, { name: `label ${n}`, color: "#ff0000" });
        if (n < 20) await ada("POST", `${SHOP}/issues`, { title: `Filler ${n}` });
      }
      async function pagesOf(tool, input) {
        const pages = [];
        for (let page: number; pages.length === 0 || page; ) {
          const { nextPage, ...rest } = await succeed("ben", tool, { ...input, page });
          pages.push(Object.values(rest)[0]);
          page = nextPage;
        }
        return pages;
      }
      const sizesOf = async (tool, input) => (await pagesOf(tool, input)).map(({ length }) => length);
      const thread = await pagesOf("list_comments", { repository, number: 1 });
      assert.deepEqual([thread[0].length, thread[1].length, thread[1].at(-1).body], [30, 8, "Comment 29"]);
      assert.deepEqual(await sizesOf("list_comments", { repository, number: 3 }), [0]);
      assert.deepEqual(await sizesOf("list_labels", { repository }), [30, 1]);
      assert.deepEqual(await sizesOf("search_issues", { repository, type: "issues" }), [20, 1]);
      assert.deepEqual(await sizesOf("search_issues", { query: "nothing-like-this" }), [0]);
      const found = (name) => succeed(name, "search_issues", { query: "Slow" });
      assert.deepEqual((await eventually(async () => (await found("ben")).issues[0])).assignees, ["ada"]);
      assert.deepEqual(await found("cy"), { issues: [] });
    },
  );

  await t.test("a review names the scope that it lacks, and with it is submitted whole", async () => {
    const comments = [{ path: "more.txt", line: 1, text: "Less?" }];
    const review = { ...pull, text: "Not yet", verdict: "request_changes", comments };
    assert.match(await refusal("ben", "review_pull_request", review), /required=\[write:repository\]/);
    for (const name of ["ada", "ben"])
      await runCli(["accounts", "link"], { cwd: folder, input: await gitea.tokenFor(name, REVIEWING) });
    const { labels } = await succeed("ben", "list_labels", { repository, organization: "acme" });
    assert.deepEqual(labels, [{ name: "urgent", description: "" }]);

    // Sent on, it would leave a draft that blocks the next review.
    assert.match(await refusal("ben", "review_pull_request", { ...review, commit: "deadbeef" }), /404/);
    const { reviewId } = await succeed("ben", "review_pull_request", review);
    const listed = async (input) => (await succeed("ada", "list_comments", { ...pull, ...input })).comments;
    const [{ file, line, body, author }] = await listed({ kind: "line", reviewId });
    assert.deepEqual([file, line, body, author], ["more.txt", 1, "Less?", "ben"]);
    await succeed("ben", "review_pull_request", { ...pull, text: "", verdict: "approve" });

    assert.match(await refusal("ada", "review_pull_request", review), /closed or your own/);
    await ben("POST", `${SHOP}/pulls/2/reviews`, { event: "PENDING", body: "By hand" });
    assert.match(await refusal("ben", "review_pull_request", review), /pending review/);
    assert.deepEqual(
      (await listed({ kind: "review" })).map((one) => one.review),
      ["COMMENT", "REQUEST_CHANGES", "APPROVED"],
    );
  });

  await t.test("an agent opens, labels and closes an issue, and none of that wakes it", async () => {
    const { number } = await succeed("ben", "create_issue", { repository, title: "By an agent", text: "Hi" });
    assert.equal((await ada("GET", `${SHOP}/issues/${number}`)).user.login, "ben");
    await succeed("ben", "label_issue", { repository, number, label: "bug" });
    await succeed("ben", "close_issue", { repository, number });
    await succeed("ben", "close_issue", pull);
    const own = { repository, includeOwn: false };
    for (const [event, args] of [
      ["issue.opened", { text: "agent" }],
      ["issue.labeled", { number }],
      ["issue.updated", { number }],
      ["pull_request.updated", { change: "closed", skipOwn: true }],
    ]) {
      const [{ byAgent }] = await wakeline.waitFor("ada", event, 1, { ...own, ...args });
      assert.equal(byAgent, true, event);
    }
    assert.deepEqual(await wakeline.replay("ben", "issue.labeled", { ...own, number }), []);
  });

  await t.test(
    "the manual's reviewer is asked, reads the diff, reviews, and wakes again on a push",
    async (t) => {
      await startRecipe(t, wakeline, ids.ben);
      const file = `${SHOP}/contents/todo.txt`;
      const { content } = await ada("POST", file, { content: btoa("TODO\n"), new_branch: "todo" });
      const { number } = await ada("POST", `${SHOP}/pulls`, {
        title: "Soon",
        head: "todo",
        base: "main",
        reviewers: ["ben"],
      });
      const review = (state) =>
        eventually(async () =>
          (await ada("GET", `${SHOP}/pulls/${number}/reviews`)).find((one) => one.state === state),
        );
      assert.equal((await review("REQUEST_CHANGES")).user.login, "ben");
      const { commit } = await ada("PUT", file, {
        content: btoa("Done\n"),
        branch: "todo",
        sha: content.sha,
      });
      assert.equal((await review("APPROVED")).commit_id, commit.sha);
    },
  );

  await t.test("with another Gitea's database, check fails and nothing is confirmed", async () => {
    // The same ids and names, made a second earlier.
    const path = join(folder, "other.db");
    await gitea.stop();
    copyFileSync(gitea.database, path);
    await gitea.restart();
    const other = new Database(path);
    for (const table of ["issue", "comment", "review", "release"])
      other.exec(`UPDATE "${table}" SET created_unix = created_unix - 1`);
    other.exec("UPDATE user SET created_unix = created_unix - 1 WHERE name <> 'ada'");
    other.close();
    writeConfig(folder, { ...wakeline.config, source: { ...wakeline.config.source, path } });
    await assertConfirmsNothing(folder, ids.ada, /title/).finally(() => writeConfig(folder, wakeline.config));
  });
}
