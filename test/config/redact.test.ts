import assert from "node:assert/strict";
import { test } from "node:test";
import { configFile } from "../support/config-file.ts";
import { recipe } from "../support/recipes.ts";
import { runCli } from "../support/server.ts";

test("a secret that is written into any request is not shown", async () => {
  const config = recipe("Sessions");
  const { api, tools } = config.source;
  api.login.signedIn.form.client_secret = "hunter2";
  for (const request of [api.login.loginToken, api.whoami, tools.add_to_page, tools.add_to_page.before.csrf])
    request.headers = { "X-Gate": "hunter2" };
  const env = { WIKI_DB: "wiki.db", WIKI_URL: "https://wiki.example" };
  const { stdout } = await runCli(["config", "--config", configFile(config)], { env });
  assert.match(stdout, /"lgpassword": "\{password\}"/);
  assert.equal(stdout.match(/\[hidden\]/g).length, 5);
  assert.doesNotMatch(stdout, /hunter2/);
});
