import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { configFile } from "../support/config-file.ts";

const example = readFileSync("config.example.json", "utf8");
const source = { type: "sqlite", path: "app.db" };

test("paths are relative to the config file, and defaults are filled in", () => {
  const path = configFile({ $schema: "config.schema.json", source });
  const config = loadConfig(path);
  assert.equal(config.source.path, join(dirname(path), "app.db"));
  assert.equal(config.settings.dataDir, join(dirname(path), "data"));
  assert.deepEqual(config.settings.listen, { host: "127.0.0.1", port: 8787 });
  assert.ok(!("$schema" in config.settings));
});

for (const [form, text] of Object.entries({
  "a byte order mark": `\uFEFF${example}`,
  "Windows line ends": example.replaceAll("\n", "\r\n"),
  "comments and trailing commas": `// ours\n${example.replace('"app.db",', '"app.db", /* here */').replace(/\}\s*$/, ",}")}`,
})) {
  test(`a file with ${form} reads like a clean one`, () => {
    assert.deepEqual(
      loadConfig(configFile(text)).source.events,
      loadConfig("config.example.json").source.events,
    );
  });
}

test("any SQL value may be a .sql file, however it was saved", () => {
  const tool = {
    description: "See notes.sql",
    scope: "everyone",
    query: "sql\\tool.SQL",
    offeredIf: "sql/a.sql",
  };
  const inline = "SELECT 1 AS id -- as in scope.sql";
  const loaded = loadConfig(
    configFile(
      { source: { ...source, member: "sql/a.sql", scopes: { team: inline }, tools: { tool } } },
      { "sql/a.sql": "\uFEFFSELECT 1\r\nFROM users\r\n", "sql/tool.SQL": "SELECT '${NOT_READ}'" },
    ),
  ).source;
  assert.equal(loaded.member, "SELECT 1\nFROM users");
  assert.equal(loaded.scopes.team, inline);
  assert.deepEqual(loaded.tools.tool, {
    ...tool,
    input: {},
    query: "SELECT '${NOT_READ}'",
    offeredIf: loaded.member,
  });
});

test("a variable's value stays text, and is not expanded again", () => {
  process.env.TRICKY = 'a", "b": \\n $& ${HOME}';
  assert.equal(
    loadConfig(configFile({ name: "<${TRICKY}>", source })).settings.name,
    `<${process.env.TRICKY}>`,
  );
});

test("a variable gives a number or a boolean only where the key takes one", () => {
  Object.assign(process.env, { A_PORT: "9000", A_SWITCH: "false" });
  const config = { name: "${A_PORT}", listen: { port: "${A_PORT}" }, auth: { oauth: "${A_SWITCH}" }, source };
  const { settings } = loadConfig(configFile(config));
  assert.deepEqual([settings.name, settings.listen.port, settings.auth.oauth], ["9000", 9000, false]);
});

test("%/ takes the last slash off a variable", () => {
  Object.assign(process.env, { SLASHED: "https://a.example/git/", BARE: "https://a.example" });
  const name = "${SLASHED%/}/x ${BARE%/}/x ${SLASHED}";
  assert.equal(
    loadConfig(configFile({ name, source })).settings.name,
    "https://a.example/git/x https://a.example/x https://a.example/git/",
  );
});

test("an unset variable is reported once, however often it is used", () => {
  const config = { name: "${UNSET_A}", dataDir: "${UNSET_A%/}", source: { ...source, path: "${UNSET_B}" } };
  assert.throws(
    () => loadConfig(configFile(config)),
    ({ message }) => message.match(/variable UNSET_./g).join() === "variable UNSET_A,variable UNSET_B",
  );
});

test("a parameter's variable is read as the parameter's type", () => {
  process.env.A_FLAG = "true";
  const parameters = {
    flag: { type: "boolean", value: "${A_FLAG}" },
    word: { type: "string", value: "${A_FLAG}" },
    count: { type: "number", value: "${UNSET_COUNT:-3}" },
  };
  const loaded = loadConfig(configFile({ source: { ...source, parameters } })).source.parameters;
  assert.deepEqual(
    Object.values(loaded).map(({ value }) => value),
    [true, "true", 3],
  );
});

test("a default stands in for an unset or empty variable, and $$ escapes one", () => {
  process.env.EMPTY = "";
  const name = "${UNSET_NAME:-a} ${EMPTY:-b} [${EMPTY}] $${EMPTY}";
  assert.equal(loadConfig(configFile({ name, source })).settings.name, "a b [] ${EMPTY}");
});
