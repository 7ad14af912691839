import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/server/validators/ajv";
import { parse } from "jsonc-parser";
import { publishedSchema } from "../../src/config/schema.ts";

const published = JSON.parse(readFileSync("docs/config.schema.json", "utf8"));
const validate = new AjvJsonSchemaValidator().getValidator(published);
const examples = readdirSync("examples", { recursive: true }).filter((path) =>
  /^[\w-]+.config\.json$/.test(path),
);

test("the published schema is up to date", () => {
  const { definitions, ...root } = published;
  const inline = (_, part) => (part?.$ref ? definitions[part.$ref.split("/").at(-1)] : part);
  const stale = JSON.stringify(root, inline) !== JSON.stringify(publishedSchema());
  assert.ok(!stale, "docs/config.schema.json is stale. Run: npx tsx scripts/schema.ts");
});

for (const path of ["config.example.json", ...examples.map((path) => `examples/${path}`)]) {
  test(`${path} fits the schema`, () => {
    assert.equal(validate(parse(readFileSync(path, "utf8"))).errorMessage, undefined);
  });
}

test("the schema takes a variable for a number, and refuses other text and unknown keys", () => {
  const source = { type: "sqlite", path: "app.db" };
  assert.ok(validate({ source, listen: { port: "${PORT}" } }).valid);
  assert.ok(!validate({ source, listen: { port: "eighty" } }).valid);
  assert.ok(!validate({ source, lisen: {} }).valid);
});
