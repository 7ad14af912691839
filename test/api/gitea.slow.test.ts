import assert from "node:assert/strict";
import { test } from "node:test";
import { callTool, textOf } from "../support/app-api.ts";
import { ADMIN, withoutGitea as skip, startGitea } from "../support/apps/gitea.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli, startServer, writeConfig } from "../support/server.ts";

const repository = { type: "string", segments: 2 };
const tools = {
  file: {
    description: "Read a file",
    input: { repository, path: { type: "string", segments: "any" } },
    get: "/api/v1/repos/{repository}/raw/{path}",
  },
  diff: {
    description: "Read a diff",
    input: { repository, number: "integer" },
    get: "/api/v1/repos/{repository}/pulls/{number}.diff",
  },
  // $distinct is evaluated on the thread, which the built file must be able to start.
  authors: {
    description: "List authors",
    input: { repository },
    get: "/api/v1/repos/{repository}/pulls",
    pick: "$distinct([user.login])",
  },
  search: {
    description: "Find issues",
    input: { text: "string" },
    get: "/api/v1/repos/issues/search?q={text}",
    pick: "$.title",
  },
};

test("on Gitea, an agent reads a file and a diff, also under a repository's old name", {
  skip,
}, async (t) => {
  const gitea = await startGitea();
  t.after(gitea.stop);
  const admin = (...call) => gitea.api(ADMIN, ...call);
  const repo = await admin("POST", "/user/repos", { name: "old", auto_init: true, private: true });
  const path = `/repos/${repo.full_name}`;
  await admin("POST", `${path}/contents/docs/a b.md`, { content: btoa("Hello\n") });
  await admin("POST", `${path}/contents/new.txt`, { content: btoa("Added\n"), new_branch: "topic" });
  await admin("POST", `${path}/pulls`, { title: "Add a file", head: "topic", base: repo.default_branch });
  await admin("PATCH", path, { name: "new" });

  const cwd = tempFolder();
  writeConfig(cwd, { preset: "gitea", source: { ...gitea.address, api: { url: gitea.url }, tools } });
  const { stdout: subject } = await runCli(["accounts", "link"], { cwd, input: await gitea.tokenFor(ADMIN) });
  const server = await startServer(t, cwd);
  const agent = mcpClient(server.endpoint, await server.key("--subject", subject.trim()));
  const call = async (name, input) => textOf(await callTool(agent, name, input));

  for (const name of ["new", "old"]) {
    const at = { repository: `${ADMIN}/${name}` };
    assert.equal(await call("file", { ...at, path: "docs/a b.md" }), "Hello\n");
    assert.match(await call("diff", { ...at, number: 1 }), /^diff --git a\/new\.txt.*\n\+Added\n$/s);
    assert.equal(JSON.parse(await call("get_pull_request", { ...at, number: 1 })).repository, `${ADMIN}/new`);
  }
  assert.equal(await call("authors", { repository: `${ADMIN}/new` }), `["${ADMIN}"]`);
  assert.equal(await call("search", { text: "nothing-like-this" }), "[]");
});
