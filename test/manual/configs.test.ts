import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "jsonc-parser";
import { loadConfig } from "../../src/config/load.ts";
import { publishedSchema } from "../../src/config/schema.ts";
import { tempFolder } from "../support/folder.ts";

const pages = [
  ...readdirSync(".").filter((name) => name === "README.md"),
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];

/** Loads a sample, which also builds its source and catalog, with a stand-in for each variable and .sql file that it names. */
function load(sample) {
  const folder = tempFolder();
  for (const [, name] of sample.matchAll(/\$\{(\w+)(?:%\/)?\}/g)) process.env[name] = standIn(name, sample);
  const whole = "source" in parse(sample);
  const text = whole
    ? sample
    : sample.replace(/^\s*\{/m, '{ "source": { "type": "sqlite", "path": "app.db" },');
  writeFileSync(join(folder, "query.sql"), "SELECT 1 AS id");
  writeFileSync(join(folder, "config.json"), text.replace(/"[^"\s]+\.sql"/g, '"query.sql"'));
  return loadConfig(join(folder, "config.json"));
}

function standIn(variable, sample) {
  if (variable === "DATABASE_URL") return `${parse(sample).source.type}://127.0.0.1/unused`;
  if (variable.endsWith("URL")) return "https://app.example";
  if (variable.endsWith("_DB")) return "app.db";
  return variable.endsWith("PORT") ? "8787" : "a-stand-in-long-enough-to-be-a-secret";
}

for (const page of pages) {
  const text = readFileSync(page, "utf8");
  for (const { 1: block, index } of text.matchAll(/^ *```jsonc\r?\n(.*?)^ *```/gms)) {
    test(`the sample at ${page}:${text.slice(0, index).split("\n").length} loads`, () => {
      // A fragment may leave out its outer braces.
      assert.doesNotThrow(() => load(/^(\s*\/\/.*\n)*\s*\{/.test(block) ? block : `{\n${block}}`));
    });
  }
}

test("the reference names every key outside auth", () => {
  const reference = ["configuration", "api", "no-database"]
    .map((page) => readFileSync(`docs/${page}.md`, "utf8"))
    .join();
  const { auth: _, ...properties } = publishedSchema().properties;
  const keys = new Set();
  JSON.stringify({ properties }, (key, value) => {
    if (key === "properties") for (const name of Object.keys(value)) keys.add(name);
    return value;
  });
  const named = (key) => new RegExp(`[\`."]${key.replace("$", "\\$")}[\`."]`).test(reference);
  assert.deepEqual(
    [...keys].filter((key) => !named(key)),
    [],
  );
});
