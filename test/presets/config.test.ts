import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";
import Database from "better-sqlite3";
import { loadConfig } from "../../src/config/load.ts";
import { knownApp, PRESET_NAMES, presetConfig } from "../../src/config/preset.ts";
import { publishedSchema } from "../../src/config/schema.ts";
import { openHost } from "../../src/source/sql/host.ts";
import { configFile } from "../support/config-file.ts";
import { tempFolder } from "../support/folder.ts";
import { runCli } from "../support/server.ts";

const api = { url: "https://app.example/" };
const addressOf = (type) =>
  type === "sqlite" ? { type, path: "app.db" } : { type, url: `${type}://127.0.0.1/unused` };
const redmine = (source = {}, more = {}) => ({
  preset: "redmine",
  source: { ...addressOf("postgres"), api, ...source },
  ...more,
});
const load = (config, beside = {}) => loadConfig(configFile(config, beside));

for (const preset of PRESET_NAMES) {
  const { databases, tables, tablePrefix = "" } = knownApp(preset);

  test(`${preset} loads for each of its databases, and leaves who may see an event to the app`, () => {
    for (const type of databases) {
      const { source } = load({ preset, source: { ...addressOf(type), api } });
      assert.match(source.member, /AS since/);
      for (const { tool, detect, link, holdOver } of Object.values(source.events)) {
        assert.ok(source.tools[tool].get && source.tools[tool].found && detect.since && holdOver);
        assert.match(link, /^https:\/\/app\.example\/[^/]/);
      }
    }
  });

  test(`${preset} lists every column that its queries read`, async (t) => {
    const path = join(tempFolder(), "app.db");
    const db = new Database(path);
    for (const [name, columns] of Object.entries(tables))
      db.exec(`CREATE TABLE "${tablePrefix}${name}" (${columns.map((column) => `"${column}"`)})`);
    db.close();
    const { source } = presetConfig(knownApp(preset), "sqlite", api.url);
    const host = openHost({ ...source, type: "sqlite", path });
    t.after(() => host.close());
    const queries = Object.values(source.events).map(({ detect }) => detect.query);
    for (const query of [source.member, ...Object.values(source.scopes ?? {}), ...queries])
      assert.deepEqual(await host.query(query, { subject: "1" }), []);
  });
}

test("the user's keys are laid over the preset, and null removes one", () => {
  const reopened = {
    description: "Reopened",
    tool: "get_issue",
    detect: {
      mode: "diff",
      query: "mine.sql",
      key: "issueId",
      changes: { reopened: { field: "closed", to: null } },
    },
    payload: { issueId: "integer" },
  };
  const events = {
    "issue.noted": null,
    "issue.created": {
      holdOver: "${UNSET_LIMIT:-50}",
      filters: ["title"],
      detect: { query: "mine.sql" },
      link: null,
    },
    reopened,
  };
  const config = redmine({ events }, { name: "Tracker", presetOptions: { appUrl: "https://example.com/" } });
  const { settings, source } = load(config, { "mine.sql": "SELECT 1 AS issueId" });
  assert.equal(settings.name, "Tracker");
  assert.deepEqual(Object.keys(source.events), [
    "issue.created",
    "issue.status_changed",
    "issue.assigned",
    "issue.overdue",
    "attention.requested",
    "reopened",
  ]);
  const { holdOver, filters, detect, link, actor } = source.events["issue.created"];
  assert.deepEqual(
    [holdOver, filters, detect.query, detect.cursor, link, actor],
    [50, ["title"], "SELECT 1 AS issueId", "issueId", undefined, "actorId"],
  );
  assert.equal(source.events.reopened.detect.changes.reopened.to, null);
  assert.equal(source.events["issue.assigned"].link, "https://example.com/issues/{issueId}");
  assert.equal(source.api.url, "https://app.example");
});

test("a mistake beside a preset is named by its line and key", () => {
  for (const [config, expected] of [
    [
      redmine({}, { preset: "redmin" }),
      /config.json:2: preset: must be "gitea", "mediawiki", "redmine" or "wordpress"/,
    ],
    [redmine({ api: undefined }), /config.json:3: source.api: is missing.*address/],
    [redmine({ api: { url: "tracker.example" } }), /config.json:7: source.api.url: must be an http[^\n]*$/],
    [redmine({ type: "module" }), /source.type: must be "sqlite", "postgres", "mysql" or "api"/],
    [redmine({}, { preset: "wordpress" }), /source.type: the wordpress preset is for mysql/],
    [
      redmine({}, { presetOptions: { tablePrefix: "x_" } }),
      /presetOptions.tablePrefix: the redmine preset takes none/,
    ],
    [redmine({}, { presetOptions: { tablePrefix: "x; --" } }), /tablePrefix: can hold only/],
    [redmine({}, { preset: undefined, presetOptions: {} }), /presetOptions: needs a "preset"/],
    [
      redmine({ events: { "issue.note": null } }),
      /config.json:10: source.events.issue.note: .*"issue.noted"/,
    ],
    [redmine({ events: { "issue.noted": { holdover: 1 } } }), /config.json:11: .*Did you mean "holdOver"/],
    [redmine({ tools: { get_note: null } }), /source.events.issue.noted.tool: /],
  ])
    assert.throws(() => load(config), expected);
});

test("the editor's schema takes a partial config only beside a preset", () => {
  const validate = new AjvJsonSchemaValidator().getValidator(JSON.parse(JSON.stringify(publishedSchema())));
  const config = redmine(
    { events: { "issue.noted": null, "issue.created": { detect: { query: "mine.sql" } } } },
    { auth: { openid: { clientId: "abc" } } },
  );
  assert.equal(validate(config).errorMessage, undefined);
  const { preset: _, ...alone } = config;
  assert.ok(!validate(alone).valid);
  assert.ok(!validate(redmine({ events: { "issue.noted": { holdover: 1 } } })).valid);
});

test("what `config` prints loads to the same config, and names variables without their values", async () => {
  const env = { GITEA_CLIENT_SECRET: "hunter2", PRINTED_URL: "mysql://ada:hunter2@127.0.0.1/unused" };
  const file = configFile({ preset: "gitea", source: { type: "mysql", url: "${PRINTED_URL}", api } });
  const { stdout } = await runCli(["config"], { cwd: dirname(file), env });
  assert.doesNotMatch(stdout, /hunter2|"preset"/);
  Object.assign(process.env, env);
  const [printed, original] = [load(stdout), loadConfig(file)];
  assert.deepEqual([printed.source, printed.settings.auth], [original.source, original.settings.auth]);
});

test("`config` hides each secret that is written out", async () => {
  const config = redmine(
    {
      url: "postgres://ada:hunter2@127.0.0.1/unused",
      api: {
        ...api,
        headers: { "X-Gate": "hunter2", Cookie: "${UNSET_COOKIE:-hunter2}", "X-Both": "hunter2:{subject}" },
      },
      upstream: { url: "http://127.0.0.1:9/mcp", headers: { Authorization: "Bearer hunter2" } },
      parameters: {
        salt: { type: "string", value: "hunter2" },
        up: { type: "probe", url: "http://127.0.0.1:9/?a=1&api_key=hunter2" },
      },
      tools: {
        ping: {
          description: "Ping",
          post: "/ping?key=hunter2",
          body: { auth: { value: "hunter2" }, author: "ada" },
        },
      },
    },
    {
      webhooks: { proxy: "http://ada:hunter2@127.0.0.1:9" },
      auth: {
        openid: { issuer: "https://ada:hunter2@id.example", clientId: "abc", clientSecret: "hunter2" },
      },
    },
  );
  const { stdout, stderr } = await runCli(["config"], { cwd: dirname(configFile(config)) });
  assert.doesNotMatch(stdout + stderr, /hunter2/);
  const { source } = JSON.parse(stdout);
  assert.equal(source.api.headers["X-Redmine-API-Key"], "{token}");
  assert.deepEqual(source.tools.ping.body, { auth: { value: "[hidden]" }, author: "ada" });
});

test("the Compose example's config loads, with its data in the image's volume", () => {
  const { settings } = loadConfig("examples/compose/config.json");
  assert.match(settings.dataDir, /compose.data$/);
  assert.equal(settings.listen.host, "0.0.0.0");
});
