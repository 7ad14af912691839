import assert from "node:assert/strict";
import { test } from "node:test";
import { configFile } from "../support/config-file.ts";
import { recipe } from "../support/recipes.ts";
import { runCli } from "../support/server.ts";

test("a secret that is written into any request is not shown", async () => {
  const api = { ...recipe("Sessions").api, url: "https://wiki.example" };
  const { close_issue } = recipe("Forms").tools;
  const config = { source: { type: "sqlite", path: "wiki.db", api, tools: { close_issue } } };
  api.login.signedIn.form.client_secret = "hunter2";
  for (const request of [api.login.loginToken, api.whoami, close_issue, close_issue.before.csrf])
    request.headers = { "X-Gate": "hunter2" };
  const { stdout } = await runCli(["config", "--config", configFile(config)]);
  assert.match(stdout, /"lgpassword": "\{password\}"/);
  assert.equal(stdout.match(/\[hidden\]/g).length, 5);
  assert.doesNotMatch(stdout, /hunter2/);
});
