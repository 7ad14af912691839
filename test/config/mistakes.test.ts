import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { loadConfig } from "../../src/config/load.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { UsageError } from "../../src/runtime/errors.ts";
import { configFile } from "../support/config-file.ts";
import { tempFolder } from "../support/folder.ts";

const example = readFileSync("config.example.json", "utf8");

function refusalOf(path) {
  try {
    loadConfig(path);
  } catch (error) {
    assert.ok(error instanceof UsageError, error.stack);
    return error.message.replaceAll(join(dirname(path), "/"), "");
  }
  assert.fail("the config was accepted");
}

// Each case edits the example once. The message must give the edited line.
for (const [before, after, expected] of [
  ['"dataDir"', '"datadir"', 'datadir: unknown key. Did you mean "dataDir"?'],
  ['"dataDir": "data"', '"port": 80', 'port: unknown key. It belongs inside "listen"'],
  ['"cursor"', '"curser"', 'ticket.created.detect.curser: unknown key. Did you mean "cursor"?'],
  ['"to": "closed"', '"too": "closed"', 'changes.closed.too: unknown key. Did you mean "to"?'],
  ['"priority": "string"', '"priority": { "type": "string", "enums": [] }', 'Did you mean "enum"?'],
  ['"cursor"', '"changes"', "the keys here are mode, query, key, since, cursor"],
  ['"mode": "append"', '"mode": "apend"', 'detect.mode: must be "append" or "diff"'],
  [
    '"type": "sqlite"',
    '"type": "postgresql"',
    'source.type: must be "sqlite", "postgres", "mysql", "api" or "module"',
  ],
  ['"priority": "string"', '"priority": "text"', 'payload.priority: must be "string", "integer", '],
  ['"filters": ["teamId"', '"filters": [7', "filters[0]: must be text in double quotes"],
  ['"filters": ["teamId"', '"filters": ["team"', '"team" is not a payload field'],
  ['"tool": "get_ticket"', '"tool": "get_tiket"', '"get_tiket" is not in source.tools'],
  ["user_id = :subject", "user_id = :user", ":user is not a known parameter"],
  ["8787", '"8787"', "listen.port: must be a whole number, without quotes"],
  ["8787", "87870", "listen.port: must be at most 65535"],
  ["8787", "${PORT}", 'a variable goes inside quotes, also for a number: "${PORT}"'],
  ["8787", '"${UNSET_PORT:-http}"', "listen.port: its environment variable must hold a number"],
  ['"app.db"', '"${UNSET_DB}"', "source.path: the environment variable UNSET_DB is not set"],
  ['"app.db"', '"C:\\data\\app.db"', 'Write a Windows path as "C:/data/app.db"'],
  ['"app.db"', '"C:\\temp\\new.db"', "source.path: a backslash in this path was read as an escape"],
  ['"Acme Desk"', "“Acme Desk”", 'curly "smart" quotes'],
  ['"Acme Desk"', '"Acme Desk”', "no closing quote"],
  ['"Acme Desk"', "'Acme Desk'", "Use double quotes"],
  ['  "name"', '\u00a0 "name"', "invisible character here (U+00A0)"],
  ['"dataDir": "data"', '"name": "Again"', '"name" is already set on line 2'],
  [/"member": ".*"/, '"member": "member.sql"', "source.member: member.sql does not exist"],
]) {
  test(`${before} → ${after}`, () => {
    const line = example.split("\n").findIndex((text) => text.replace(before, "") !== text) + 1;
    const message = refusalOf(configFile(example.replace(before, () => after)));
    const told = message.split("\n").find((text) => text.includes(expected));
    assert.ok(told?.startsWith(`config.json:${line}:`), message);
  });
}

test("a missing scope explains itself", () => {
  const config = JSON.parse(example);
  delete config.source.events["ticket.created"].scope;
  delete config.source.tools.get_ticket.scope;
  const lines = refusalOf(configFile(config)).split("\n");
  assert.equal(lines.length, 2);
  for (const line of lines)
    assert.match(line, /^config\.json:\d+: source\..*\.scope: is missing\. Say who.*"everyone"/);
});

for (const [form, content, expected] of [
  ["UTF-16", Buffer.from(`\uFEFF${example}`, "utf16le"), /Save it as UTF-8, not as UTF-16/],
  ["UTF-16 with no mark", Buffer.from(example, "utf16le"), /Save it as UTF-8/],
  ["a Windows code page", Buffer.from(example.replace("Acme", "Café"), "latin1"), /code page/],
  ["nothing", " \n", /is empty/],
  ["a Markdown fence", `\`\`\`json\n${example}\`\`\``, /Markdown fence/],
  ["a list", "[]", /must be an object/],
  ["over 1 MiB", example + " ".repeat(2 ** 20), /larger than 1 MiB/],
  ["endless nesting", "[".repeat(500_000), /nested more than 64/],
]) {
  test(`a file of ${form} is refused by its cause`, () =>
    assert.match(refusalOf(configFile(content)), expected));
}

test("a missing file points to init, and a folder is no file", () => {
  assert.match(refusalOf(join(tempFolder(), "config.json")), /wakeline init/);
  assert.match(refusalOf(tempFolder()), /is not a file/);
});

test("no message quotes a password", () => {
  const url = "postgres://app:hunter2@db/app";
  for (const config of [
    { source: { type: "sqlite", path: url } },
    { source: { type: url, url } },
    { source: { type: "postgres", uri: url }, publicUrl: url, listen: { port: url } },
    `{ "source": { "url": '${url}' } }`,
    `{ "source": { "url": "${url}\\q" } }`,
  ]) {
    assert.doesNotMatch(refusalOf(configFile(config)), /hunter2/);
  }
});

test("the library's settings get the same words", () => {
  assert.throws(() => parseSettings({ sweepSecond: 5, limits: { subscriptions: 0 } }), {
    name: "UsageError",
    message:
      'limits.subscriptions: must be more than 0\nsweepSecond: unknown key. Did you mean "sweepSeconds"?',
  });
});

test("any value in any place is accepted, or refused with its line", () => {
  const places = [...example.matchAll(/(?<=": )"[^"]*"/g)];
  fc.assert(
    fc.property(fc.constantFrom(...places), fc.json({ maxDepth: 2 }), (place, json) => {
      const text = example.slice(0, place.index) + json + example.slice(place.index + place[0].length);
      try {
        loadConfig(configFile(text));
      } catch (error) {
        assert.ok(error instanceof UsageError, error.stack);
        assert.match(error.message, /config\.json:\d+: \w/);
      }
    }),
    { seed: 1, numRuns: 150 },
  );
});
