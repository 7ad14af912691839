import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { loadConfig } from "../../src/config/load.ts";
import { openCore } from "../../src/operator/open-core.ts";
import { openStore } from "../../src/store/open.ts";
import { eventually } from "../support/apps/app-process.ts";
import { ADMIN, PASSWORD, startGitea, withoutGitea } from "../support/apps/gitea.ts";
import { complaints, servePreset } from "../support/apps/preset.ts";
import { assertUpgrade } from "../support/apps/upgrade.ts";
import { openPage, withoutBrowser } from "../support/browser.ts";
import { mcpClient } from "../support/client.ts";
import { eachDatabase } from "../support/databases.ts";
import { follow } from "../support/example.ts";
import { tempFolder } from "../support/folder.ts";
import { isSignedBy, startReceiver } from "../support/receiver.ts";
import { BIN, startServer } from "../support/server.ts";
import { testTeamEvents, testTeamTools } from "./gitea-team.ts";

const APP = "/repos/ada/app";

eachDatabase(({ type, create }) => {
  test("the Gitea preset, beside a real Gitea", { skip: withoutGitea }, async (t) => {
    const gitea = await startGitea(await create(t, "SELECT 1"));
    t.after(gitea.stop);
    const scene = await setScene(t, gitea);
    await testEvents(t, scene);
    await testTeamEvents(t, scene);
    await testRelease(t, scene);
    // The rest is the same on every database, or is about Gitea's own file.
    if (type !== "sqlite") return;
    await testActing(t, scene);
    await testTeamTools(t, scene);
    await testUpgrade(t, scene);
    await testSignIn(t, scene);
    await testLargeFile(t, scene);
  });
});

/** Ada has two private repositories, and Ben may write to one. Cy is an outsider. */
async function setScene(t, gitea) {
  const [ada, ben, cy] = ["ada", "ben", "cy"].map((name) => gitea.api.bind(null, name));
  const ids = {};
  for (const name of ["ada", "ben", "cy"]) ids[name] = String(await gitea.addUser(name));
  await ada("POST", "/user/repos", { name: "app", private: true, auto_init: true });
  await ada("POST", "/user/repos", { name: "other", private: true });
  await ada("PUT", `${APP}/collaborators/ben`, { permission: "write" });
  await ada("POST", `${APP}/issues`, { title: "From before Wakeline" });

  const receiver = await startReceiver(t);
  const settings = { webhooks: { trustedOrigins: [receiver.origin] } };
  const tokens = await gitea.tokensFor(Object.keys(ids));
  const wakeline = await servePreset(t, { ...gitea, tokens, settings });
  return { gitea, ada, ben, cy, ids, tokens, receiver, wakeline };
}

async function testEvents(t, { gitea, ada, ben, cy, ids, receiver, wakeline }) {
  const { folder, refusal } = wakeline;
  const [owner, outsider] = ["ada", "cy"].map(wakeline.clientOf);
  const read = (data) => wakeline.readDetail("ada", data);
  const bodyOf = async (data) => (await read(data)).body;

  /** Starts a watch. The function that it returns waits for events, and gives all that have come since. */
  async function watch(name, { arguments: args = {} } = {}) {
    const seen = await follow(owner, name, args);
    return (count) =>
      eventually(async () => {
        const all = await seen();
        return all.length >= count && all;
      }, `${count} of ${name}`);
  }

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
    assert.equal((await read(data)).body, "Every time.");
    await refusal("cy", "get_issue", { repository: "ada/app", number: 2 });

    await cy("POST", "/user/repos", { name: "own" });
    await cy("POST", "/repos/cy/own/issues", { title: "Cy's own" });
    assert.equal((await receiver.waitForEvents(1, "/cy"))[0].data.title, "Cy's own");
  });

  await t.test(
    "each change to an issue arrives, even one that was undone while we were stopped",
    async () => {
      const updates = await watch("issue.updated");
      await wakeline.server.stop();
      for (const fields of [
        { state: "closed" },
        { state: "open" },
        { assignees: ["ada"] },
        { assignees: ["ben"] },
      ]) {
        await ben("PATCH", `${APP}/issues/1`, fields);
      }
      wakeline.server = await startServer(t, folder, { port: wakeline.server.port });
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

      await ben("POST", review, { event: "REQUEST_CHANGES", body: "the summary" });
      await ada("POST", `${APP}/issues/${number}/comments`, { body: "last" });
      const all = await comments(5);
      const details = await Promise.all(all.map(read));
      assert.deepEqual(
        details.map(({ body, author, line, review }) => [body, author, line ?? review]).sort(),
        [
          ["last", "ada", undefined],
          ["line 1", "ben", 1],
          ["line 2", "ben", 2],
          ["newer", "ada", undefined],
          ["the summary", "ben", "REQUEST_CHANGES"],
        ],
      );
      assert.equal(all[0].url, `${html_url}#issuecomment-${newer.id}`);
    },
  );

  await t.test("a pull request that is closed was not merged", async () => {
    const [opened, merged] = [
      await watch("pull_request.opened", { arguments: { author: "ben" } }),
      await watch("pull_request.merged"),
    ];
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
    const { state, head, base, mergedBy } = await read((await merged(1))[0]);
    assert.deepEqual([state, head, base, mergedBy], ["merged", "notes", "main", "ben"]);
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
      assert.equal((await read((await releases(1))[0])).stage, "prerelease");

      const published = await ada("PATCH", `${APP}/releases/${draft.id}`, { draft: false });
      assert.equal((await releases(2))[1].url, published.html_url);
      await ada("PATCH", `${APP}/releases/${draft.id}`, { name: "Edited" });
      await ada("POST", `${APP}/releases`, { tag_name: "v2", name: "Tagged" });
      assert.deepEqual(
        (await releases(3)).map(({ tag }) => tag),
        ["v3", "v1", "v2"],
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
    for (const seen of watches) await seen(1);
    for (const path of [
      `issues/${issue.number}`,
      `issues/comments/${comment.id}`,
      `releases/${release.id}`,
    ]) {
      await ada("DELETE", `${APP}/${path}`);
    }
    for (const seen of watches) await eventually(async () => (await seen(0)).length === 0, "it is gone");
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
    await eventually(
      () => Date.now() > Date.parse(newest.created_at) + 1000,
      "Gitea's clock, in seconds, moves on",
    );

    const watches = {};
    for (const name of await owner.eventNames())
      watches[name] = await watch(name, { arguments: { repository: "ada/copy" } });
    const sha1 = await gitea.tokenFor("ada", ["all"]);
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
    for (const name of Object.keys(watches).filter(
      (name) => !/^(release.published|issue.opened)$/.test(name),
    )) {
      assert.deepEqual(await titles(name, 0), []);
    }
  });

  await t.test("check finds nothing amiss", async () => {
    assert.deepEqual(await complaints(folder, "--subject", ids.ada), []);
  });
}

async function testActing(t, { gitea, ada, wakeline }) {
  const { succeed, refusal } = wakeline;
  await t.test("an agent acts as its person, and is told when Gitea does not let it", async () => {
    await gitea.api("ada", "PUT", `${APP}/collaborators/cy`, { permission: "read" });
    await ada("POST", `${APP}/labels`, { name: "needs info", color: "#ff0000" });
    const { number } = await gitea.api("cy", "POST", `${APP}/issues`, { title: "Cy's question" });
    const issue = { repository: "ada/app", number };
    const text = 'A "quoted" {number}\nand a second line';

    const { commentId } = await succeed("ben", "comment_on_issue", { ...issue, text });
    const { body, author } = await succeed("ada", "get_comment", { repository: "ada/app", commentId });
    assert.deepEqual([body, author], [text, "ben"]);
    assert.equal((await succeed("ben", "close_issue", issue)).state, "closed");
    assert.equal((await succeed("ben", "reopen_issue", issue)).state, "open");
    assert.deepEqual((await succeed("ben", "assign_issue", { ...issue, assignee: "Ada" })).assignees, [
      "ada",
    ]);
    assert.deepEqual((await succeed("ben", "label_issue", { ...issue, label: "needs info" })).labels, [
      "needs info",
    ]);

    assert.match(
      await refusal("ben", "comment_on_issue", { repository: "ada/other", number: 1, text }),
      /404/,
    );
    assert.match(await refusal("cy", "close_issue", { ...issue, number: 1 }), /403/);
    for (const assignee of ["nobody", "admin"])
      assert.match(await refusal("ben", "assign_issue", { ...issue, assignee }), /no user of that name/);
    // Gitea answers these two with success.
    assert.match(
      await refusal("cy", "assign_issue", { ...issue, assignee: "ben" }),
      /the change is not there/,
    );
    assert.match(
      await refusal("ben", "label_issue", { ...issue, label: "unknown" }),
      /no label of that name/,
    );
    assert.deepEqual((await succeed("ada", "get_issue", issue)).assignees, ["ada"]);
    assert.deepEqual(await ada("GET", "/repos/ada/other/issues/1/comments"), []);
    await ada("DELETE", `${APP}/collaborators/cy`);
  });

  await t.test("a token with which its owner would hear nothing is not linked", async () => {
    const { core, close } = await openCore(loadConfig(join(wakeline.folder, "config.json")), openStore);
    const identify = async (...scopes) =>
      core.accounts.identify(await gitea.tokenFor("cy", ["read:user", ...scopes]));
    const names = [];
    for (const scopes of [["read:issue"], ["read:repository"], ["read:issue", "read:repository"]])
      names.push((await identify(...scopes))?.name);
    await close();
    assert.deepEqual(names, [undefined, undefined, "cy"]);
  });
}

async function testRelease(t, { ada, ben, tokens, wakeline: { config } }) {
  async function round(title) {
    const { number } = await ben("POST", `${APP}/issues`, { title });
    await ben("POST", `${APP}/issues/${number}/comments`, { body: "A comment" });
    await ada("PATCH", `${APP}/issues/${number}`, { state: "closed" });
    await ada("POST", `${APP}/releases`, { tag_name: title });
    await ada("POST", `${APP}/contents/${title}`, { content: btoa("text"), new_branch: `for-${title}` });
    await ada("POST", `${APP}/pulls`, { title, head: `for-${title}`, base: "main" });
    const names = [
      "issue.opened",
      "issue.commented",
      "issue.updated",
      "release.published",
      "pull_request.opened",
    ];
    return names.map((name) => `${name} ${title}`);
  }
  const steps = ["before", "between", "after"].map((title) => () => round(title));
  await t.test("the upgrade loses, repeats and invents no event", (t) =>
    assertUpgrade(t, { config, token: tokens.ada, steps }),
  );
}

async function testUpgrade(t, { gitea, ada, ids, tokens }) {
  await t.test(
    "a config that 0.1.0 wrote still works, and its subscribers move to the preset with no gap",
    async (t) => {
      const folder = tempFolder();
      const files = JSON.parse(gunzipSync(readFileSync("test/fixtures/gitea-config-0.1.0.json.gz")));
      for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
      const env = { GITEA_DB: gitea.database, GITEA_URL: `${gitea.url}/` };
      const server = await startServer(t, folder, { env });
      const clientOf = async (name) => mcpClient(server.endpoint, await server.key("--subject", ids[name]));
      const [owner, outsider] = await Promise.all(["ada", "cy"].map(clientOf));
      const [opened, commented, hidden] = await Promise.all([
        follow(owner, "issue.opened"),
        follow(owner, "issue.commented"),
        follow(outsider, "issue.opened"),
      ]);
      const { id } = await ada("POST", `${APP}/issues`, { title: "Before", body: "As ever" });
      await eventually(async () => (await opened()).length > 0);
      assert.equal((await owner.rows("get_issue", { issueId: id }))[0].body, "As ever");
      assert.deepEqual(await hidden(), []);

      await server.stop();
      await ada("POST", `${APP}/issues`, { title: "Between" });
      const comment = await ada("POST", `${APP}/issues/1/comments`, { body: "Between" });
      rmSync(join(folder, "config.json"));
      await server.cli("init", "--preset", "gitea");
      const link = spawnSync(process.execPath, [BIN, "accounts", "link"], {
        cwd: folder,
        env,
        input: tokens.ada,
      });
      assert.equal(link.status, 0, String(link.stderr));
      await startServer(t, folder, { env, port: server.port });
      await eventually(async () => (await opened()).length > 1 && (await commented()).length > 0);
      assert.deepEqual(
        (await opened()).map(({ title }) => title),
        ["Before", "Between"],
      );
      assert.deepEqual(
        (await commented()).map(({ commentId }) => commentId),
        [comment.id],
      );
    },
  );
}

async function testSignIn(t, { gitea, ada, wakeline: { folder, server } }) {
  await t.test(
    "signing in through Gitea gives an agent that person's events, with no token to paste",
    { skip: withoutBrowser },
    async (t) => {
      await gitea.addUser("eve");
      await ada("PUT", `${APP}/collaborators/eve`, { permission: "read" });
      const callback = {
        name: "Wakeline",
        confidential_client: true,
        redirect_uris: [`${server.url}/sign-in/callback`],
      };
      const app = await gitea.api(ADMIN, "POST", "/user/applications/oauth2", callback);
      const env = { GITEA_CLIENT_ID: app.client_id, GITEA_CLIENT_SECRET: app.client_secret };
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
      await page.fill("#user_name", "eve");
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
      await ada("POST", "/repos/ada/other/issues", { title: "Not for Eve" });
      await ada("POST", `${APP}/issues`, { title: "For Eve" });
      const first = await eventually(async () => (await client.poll("issue.opened", cursor)).events[0]);
      assert.equal(first.data.title, "For Eve");

      const db = new Database(gitea.database);
      t.after(() => db.close());
      const scope = db.prepare("SELECT scope FROM oauth2_grant").pluck().get();
      assert.equal(scope, "openid read:user read:organization read:repository write:issue");
      db.exec("UPDATE oauth2_grant SET scope = 'openid'");
      assert.match((await complaints(folder)).join(), /granted all of their rights: eve\. Have each revoke/);
    },
  );
}

async function testLargeFile(t, { gitea, ben, tokens, wakeline: { server } }) {
  await t.test("Gitea's writes all succeed while we take in a large instance", async (t) => {
    await server.stop();
    // Filling the file holds its lock for longer than Gitea waits.
    await gitea.stop();
    const db = new Database(gitea.database);
    assert.equal(db.pragma("journal_mode", { simple: true }), "delete");
    const many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)";
    db.exec(`
      ${many} INSERT INTO comment (type, poster_id, issue_id, content) SELECT i % 3, 1, 3, 'old' FROM n;
      ${many} INSERT INTO release (repo_id, tag_name, is_tag) SELECT 2, 'old-' || i, i % 10 > 0 FROM n;
    `);
    db.close();
    await gitea.restart("[database]\nSQLITE_TIMEOUT = 500");

    let isWriting = true;
    const comment = (body) => ben("POST", `${APP}/issues/1/comments`, { body });
    const writing = (async () => {
      while (isWriting) await comment("meanwhile");
    })();
    const client = (await servePreset(t, { ...gitea, tokens: { ada: tokens.ada } })).clientOf("ada");
    isWriting = false;
    await writing;

    let page = await client.poll("issue.commented");
    for (let count = 0; count < 50; count++) await comment("after");
    const { id } = await comment("last");
    await eventually(async () => {
      page = await client.poll("issue.commented", page.cursor);
      return page.events.at(-1)?.data.commentId === id;
    });
    assert.doesNotMatch(gitea.log(), /database is locked/);
  });
}
