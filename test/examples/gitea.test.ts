import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import Database from "better-sqlite3";
import { parse } from "jsonc-parser";
import { openPage, withoutBrowser } from "../support/browser.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/gitea.ts";
import { isSignedBy, startReceiver } from "../support/receiver.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";
import { until } from "../support/wait.ts";

const APP = "/repos/ada/app";

test("the Gitea preset, beside a real Gitea", { skip: withoutGitea }, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  const [ada, ben, cy] = ["ada", "ben", "cy"].map((name) => gitea.api.bind(null, name));
  const ids = {};
  for (const name of ["ada", "ben", "cy"]) ids[name] = String(await gitea.addUser(name));
  await ada("POST", "/user/repos", { name: "app", private: true, auto_init: true });
  await ada("POST", "/user/repos", { name: "other", private: true });
  await ada("PUT", `${APP}/collaborators/ben`, { permission: "write" });
  await ada("POST", `${APP}/issues`, { title: "From before Wakeline" });

  const receiver = await startReceiver(t);
  const folder = await writePreset({ webhooks: { trustedOrigins: [receiver.origin] } });
  let server = await startServer(t, folder, { env: gitea.env });
  const clientOf = async (name) => mcpClient(server.endpoint, await server.key("--subject", ids[name]));
  const [owner, outsider] = await Promise.all([clientOf("ada"), clientOf("cy")]);

  /** Starts a watch. The function that it returns waits for events, and gives all that have come since. */
  async function watch(name, more = {}) {
    const { cursor } = await owner.poll(name, null, more);
    const read = async () => (await owner.poll(name, cursor, more)).events.map(({ data }) => data);
    return async (count) => {
      await until(async () => (await read()).length >= count, `${count} of ${name}`);
      return read();
    };
  }
  const bodyOf = async ({ tool, commentId }) => (await owner.rows(tool, { commentId }))[0].body;

  await t.test("a new issue reaches its repository's owner, signed, and nobody else", async () => {
    await owner.subscribe("issue.opened", receiver.delivery("/ada"), {
      arguments: { repository: "ada/app" },
    });
    await owner.subscribe("issue.opened", receiver.delivery("/others"), { arguments: { skipOwn: true } });
    await outsider.subscribe("issue.opened", receiver.delivery("/cy"));
    await ada("POST", "/repos/ada/other/issues", { title: "Elsewhere" });
    const issue = await ben("POST", `${APP}/issues`, { title: "It crashes on “save”", body: "Every time." });

    const [{ data }] = await receiver.waitForEvents(1, "/ada");
    assert.deepEqual(data, {
      issueId: issue.id,
      repository: "ada/app",
      repositoryId: issue.repository.id,
      owner: "ada",
      number: 2,
      title: "It crashes on “save”",
      author: "ben",
      url: issue.html_url,
      tool: "get_issue",
    });
    assert.equal((await receiver.waitForEvents(1, "/others"))[0].data.issueId, issue.id);
    assert.ok(receiver.posts.every((post) => isSignedBy(receiver.secret, post)));
    assert.equal((await owner.rows(data.tool, { issueId: issue.id }))[0].body, "Every time.");
    assert.deepEqual(await outsider.rows(data.tool, { issueId: issue.id }), []);

    await cy("POST", "/user/repos", { name: "own" });
    await cy("POST", "/repos/cy/own/issues", { title: "Cy's own" });
    assert.equal((await receiver.waitForEvents(1, "/cy"))[0].data.title, "Cy's own");
  });

  await t.test(
    "each change to an issue arrives, even one that was undone while we were stopped",
    async () => {
      const updates = await watch("issue.updated");
      await server.stop();
      for (const fields of [
        { state: "closed" },
        { state: "open" },
        { assignees: ["ada"] },
        { assignees: ["ben"] },
      ]) {
        await ben("PATCH", `${APP}/issues/1`, fields);
      }
      server = await startServer(t, folder, { env: gitea.env, port: server.port });
      assert.deepEqual(
        (await updates(4)).map(({ change, changedBy, assignee = "" }) =>
          `${changedBy} ${change} ${assignee}`.trim(),
        ),
        ["ben closed", "ben reopened", "ben assigned ada", "ben assigned ben"],
      );
    },
  );

  await t.test(
    "a pending review stays private, and arrives once when submitted, after newer comments",
    async () => {
      await ada("POST", `${APP}/contents/notes.txt`, { content: btoa("one\ntwo\n"), new_branch: "notes" });
      const { number, html_url } = await ada("POST", `${APP}/pulls`, {
        title: "Notes",
        head: "notes",
        base: "main",
      });
      const comments = await watch("issue.commented");
      const lines = [1, 2].map((line) => ({ path: "notes.txt", new_position: line, body: `line ${line}` }));
      const draft = { event: "PENDING", body: "a draft summary", comments: lines };
      const review = `${APP}/pulls/${number}/reviews/${(await ben("POST", `${APP}/pulls/${number}/reviews`, draft)).id}`;
      const newer = await ada("POST", `${APP}/issues/${number}/comments`, { body: "newer" });

      assert.deepEqual(await Promise.all((await comments(1)).map(bodyOf)), ["newer"]);
      const readable = async () => {
        const ids = Array.from({ length: newer.id }, (_, index) => index + 1);
        const rows = await Promise.all(ids.map((commentId) => owner.rows("get_comment", { commentId })));
        return rows.flat().map(({ body }) => body);
      };
      assert.deepEqual(await readable(), ["newer"]);

      await ben("POST", review, { event: "REQUEST_CHANGES", body: "the summary" });
      await ada("POST", `${APP}/issues/${number}/comments`, { body: "last" });
      const all = await comments(5);
      assert.deepEqual(await Promise.all(all.map(bodyOf)), [
        "newer",
        "line 1",
        "line 2",
        "the summary",
        "last",
      ]);
      assert.deepEqual(await readable(), ["line 1", "line 2", "newer"]);
      assert.equal(all[0].url, `${html_url}#issuecomment-${newer.id}`);
    },
  );

  await t.test("a pull request that is closed was not merged", async () => {
    const [opened, merged] = [await watch("pull_request.opened"), await watch("pull_request.merged")];
    await ben("POST", `${APP}/contents/idea.txt`, { content: btoa("an idea\n"), new_branch: "idea" });
    const pull = await ben("POST", `${APP}/pulls`, { title: "An idea", head: "idea", base: "main" });
    await ada("PATCH", `${APP}/pulls/${pull.number}`, { state: "closed" });
    await gitea.merge("ben", `${APP}/pulls/3`);
    assert.deepEqual(
      (await opened(1)).map(({ title, url }) => [title, url]),
      [["An idea", pull.html_url]],
    );
    assert.deepEqual(
      (await merged(1)).map(({ title, author, mergedBy, base }) => [title, author, mergedBy, base]),
      [["Notes", "ada", "ben", "main"]],
    );
  });

  await t.test(
    "a draft release or a bare tag arrives once when published, after newer releases",
    async () => {
      const releases = await watch("release.published");
      const draft = await ada("POST", `${APP}/releases`, { tag_name: "v1", name: "Drafted", draft: true });
      await ada("POST", `${APP}/tags`, { tag_name: "v2" });
      await ada("POST", `${APP}/releases`, { tag_name: "v3", name: "Newer", prerelease: true });
      assert.deepEqual(
        (await releases(1)).map(({ title, prerelease }) => [title, prerelease]),
        [["Newer", true]],
      );
      assert.deepEqual(await owner.rows("get_release", { releaseId: draft.id }), []);

      const published = await ada("PATCH", `${APP}/releases/${draft.id}`, { draft: false });
      assert.equal((await releases(2))[1].url, published.html_url);
      await ada("PATCH", `${APP}/releases/${draft.id}`, { name: "Edited" });
      await ada("POST", `${APP}/releases`, { tag_name: "v2", name: "Tagged" });
      assert.deepEqual(
        (await releases(3)).map(({ title }) => title),
        ["Newer", "Drafted", "Tagged"],
      );
    },
  );

  await t.test("what has been deleted is not replayed", async () => {
    const watches = await Promise.all(
      ["issue.opened", "issue.commented", "release.published"].map((name) => watch(name)),
    );
    const issue = await ada("POST", `${APP}/issues`, { title: "A mistake" });
    const comment = await ada("POST", `${APP}/issues/1/comments`, { body: "A mistake" });
    const release = await ada("POST", `${APP}/releases`, { tag_name: "mistake" });
    for (const read of watches) await read(1);
    for (const path of [
      `issues/${issue.number}`,
      `issues/comments/${comment.id}`,
      `releases/${release.id}`,
    ]) {
      await ada("DELETE", `${APP}/${path}`);
    }
    for (const read of watches) await until(async () => (await read(0)).length === 0, "it is gone");
  });

  await t.test("a migrated repository's history is not news", async () => {
    // Once its author's account is gone, this release is imported as one from another site would be.
    await gitea.addUser("dee");
    await ada("PUT", `${APP}/collaborators/dee`, { permission: "write" });
    const newest = await gitea.api("dee", "POST", `${APP}/releases`, {
      tag_name: "v4",
      name: "By a stranger",
    });
    await gitea.api(ADMIN, "DELETE", "/admin/users/dee");
    await until(
      () => Date.now() > Date.parse(newest.created_at) + 1000,
      "Gitea's clock, in seconds, moves on",
    );

    const watches = {};
    for (const name of await owner.eventNames())
      watches[name] = await watch(name, { arguments: { repository: "ada/copy" } });
    const { sha1 } = await ada("POST", "/users/ada/tokens", { name: "migration", scopes: ["all"] });
    const from = { service: "gitea", clone_addr: `${gitea.url}/ada/app.git`, auth_token: sha1 };
    await ada("POST", "/repos/migrate", {
      ...from,
      repo_name: "copy",
      issues: true,
      pull_requests: true,
      releases: true,
    });
    assert.equal((await ada("GET", "/repos/ada/copy/issues?state=all")).length, 4);
    assert.equal((await ada("GET", "/repos/ada/copy/releases")).length, 4);

    await ada("POST", "/repos/ada/copy/issues", { title: "News" });
    await ada("POST", "/repos/ada/copy/releases", { tag_name: "v5", name: "News" });
    const titles = async (name, count) => (await watches[name](count)).map(({ title }) => title).sort();
    // Nothing tells an imported release by someone who has an account here from an old tag released today.
    assert.deepEqual(await titles("release.published", 4), ["Edited", "Newer", "News", "Tagged"]);
    assert.deepEqual(await titles("issue.opened", 1), ["News"]);
    for (const name of ["issue.updated", "issue.commented", "pull_request.opened", "pull_request.merged"]) {
      assert.deepEqual(await titles(name, 0), []);
    }
  });

  await t.test(
    "signing in through Gitea gives an agent that person's events",
    { skip: withoutBrowser },
    async (t) => {
      const callback = {
        name: "Wakeline",
        confidential_client: true,
        redirect_uris: [`${server.url}/sign-in/callback`],
      };
      const app = await gitea.api(ADMIN, "POST", "/user/applications/oauth2", callback);
      const env = { ...gitea.env, GITEA_CLIENT_ID: app.client_id, GITEA_CLIENT_SECRET: app.client_secret };
      const stopped = server.stop();
      const page = await openPage(t);
      await stopped;
      const signingIn = await startServer(t, folder, { env, port: server.port });

      const post = async (path, body, headers = {}) =>
        (await fetch(signingIn.url + path, { method: "POST", body, headers })).json();
      const redirect_uri = `${signingIn.url}/healthz`;
      const agent = {
        client_name: "An agent",
        redirect_uris: [redirect_uri],
        token_endpoint_auth_method: "none",
      };
      const { client_id } = await post("/oauth/register", JSON.stringify(agent), {
        "content-type": "application/json",
      });
      const code_verifier = "v".repeat(43);
      const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
      const request = {
        client_id,
        redirect_uri,
        response_type: "code",
        code_challenge,
        code_challenge_method: "S256",
      };

      await page.goto(`${signingIn.url}/oauth/authorize?${new URLSearchParams(request)}`);
      await page.getByRole("button", { name: "Sign in with Gitea" }).click();
      await page.fill("#user_name", "ben");
      await page.fill("#password", PASSWORD);
      await page.press("#password", "Enter");
      await page.click("#authorize-app");
      await page.getByRole("button", { name: "Allow" }).click();
      await page.waitForURL(/code=/);

      const code = new URL(page.url()).searchParams.get("code");
      const grant = { grant_type: "authorization_code", client_id, redirect_uri, code, code_verifier };
      const client = mcpClient(
        signingIn.endpoint,
        (await post("/oauth/token", new URLSearchParams(grant))).access_token,
      );
      const { cursor } = await client.poll("issue.opened");
      await ada("POST", "/repos/ada/other/issues", { title: "Not for Ben" });
      await ada("POST", `${APP}/issues`, { title: "For Ben" });
      const first = await until(async () => (await client.poll("issue.opened", cursor)).events[0]);
      assert.equal(first.data.title, "For Ben");
    },
  );

  await t.test("Gitea's writes all succeed while we take in a large instance", async (t) => {
    await server.stop();
    // Filling the file holds its lock for longer than Gitea waits.
    await gitea.stop();
    const db = new Database(gitea.database);
    assert.equal(db.pragma("journal_mode", { simple: true }), "delete");
    const many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)";
    db.exec(`
      ${many} INSERT INTO comment (type, poster_id, issue_id, content) SELECT i % 3, 1, 3, 'old' FROM n;
      ${many} INSERT INTO release (repo_id, tag_name, is_tag) SELECT 2, 'old-' || i, i % 10 > 0 FROM n;
    `);
    db.close();
    await gitea.restart();

    let isWriting = true;
    const comment = (body) => ben("POST", `${APP}/issues/1/comments`, { body });
    const writing = (async () => {
      while (isWriting) await comment("meanwhile");
    })();
    const fresh = await startServer(t, await writePreset({}), { env: gitea.env });
    const client = mcpClient(fresh.endpoint, await fresh.key("--subject", ids.ada));
    isWriting = false;
    await writing;

    const { cursor } = await client.poll("issue.commented");
    for (let count = 0; count < 50; count++) await comment("after");
    const { id } = await comment("last");
    await until(
      async () => (await client.poll("issue.commented", cursor)).events.at(-1)?.data.commentId === id,
    );
    assert.doesNotMatch(gitea.log(), /database is locked/);
  });
});

async function writePreset(more) {
  const cwd = tempFolder();
  const { code, stderr } = await runCli(["init", "--preset", "gitea"], { cwd });
  assert.equal(code, 0, stderr);
  const config = parse(readFileSync(join(cwd, "config.json"), "utf8"));
  writeConfig(cwd, { ...config, ...more });
  return cwd;
}
