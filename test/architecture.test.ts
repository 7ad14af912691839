import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { test } from "node:test";

const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true }).filter((file) => file.endsWith(ending));

const importsOf = (file) =>
  Array.from(
    readFileSync(join("src", file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g),
    ([, path]) => join(dirname(file), path),
  );

test("imports point the way that CONTRIBUTING.md says", () => {
  const table = readFileSync("CONTRIBUTING.md", "utf8").split("| In `src/`")[1].split("\n\n")[0];
  const rows = table
    .split("\n")
    .slice(2)
    .map((row) => row.split("|")[1].match(/[\w.]+/g));
  const depthOf = (file) => rows.findIndex((layer) => layer.includes(file.split(sep)[0]));

  const upward = filesIn("src", ".ts").flatMap((file) => {
    assert.notEqual(depthOf(file), -1, `${file} is in no layer`);
    return importsOf(file)
      .filter((imported) => depthOf(imported) < depthOf(file))
      .map((imported) => `${file} → ${imported}`);
  });
  assert.deepEqual(upward, []);
});

test("of a source, only its SQL part knows of SQL", () => {
  const isSql = (file) => file.startsWith(join("source", "sql"));
  const others = filesIn("src", ".ts").filter((file) => file.startsWith("source") && !isSql(file));
  assert.deepEqual(
    others.filter((file) => importsOf(file).some(isSql)),
    [],
  );
});

test("no two files import each other", () => {
  const files = filesIn("src", ".ts");
  const imports = new Map(files.map((file) => [file, importsOf(file)]));
  const mutual = files.flatMap((file) =>
    imports
      .get(file)
      .filter((other) => file < other && imports.get(other)?.includes(file))
      .map((other) => `${file} ⇄ ${other}`),
  );
  assert.deepEqual(mutual, []);
});

test("every name that the library exports has a doc comment", () => {
  const exports = readFileSync("src/index.ts", "utf8").matchAll(
    /export (?:type )?\{([^}]+)\} from "([^"]+)"/g,
  );
  const bare = Array.from(exports).flatMap(([, names, path]) => {
    const source = readFileSync(join("src", path), "utf8");
    const isExplained = (name) => new RegExp(`\\*/\\nexport \\w+ ${name}\\b`).test(source);
    return names.match(/\w+/g).filter((name) => name !== "type" && !isExplained(name));
  });
  assert.deepEqual(bare, []);
});
