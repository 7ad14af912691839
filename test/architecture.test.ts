import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { test } from "node:test";

const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true }).filter((file) => file.endsWith(ending));

test("imports point the way that the architecture page says", () => {
  const table = readFileSync("docs/architecture.md", "utf8").split("| In `src/`")[1].split("\n\n")[0];
  const rows = table
    .split("\n")
    .slice(2)
    .map((row) => row.split("|")[1].match(/[\w.]+/g));
  const depthOf = (file) => rows.findIndex((rooms) => rooms.includes(file.split(sep)[0]));

  const upward = filesIn("src", ".ts").flatMap((file) => {
    assert.notEqual(depthOf(file), -1, `${file} is in no room`);
    const imports = readFileSync(join("src", file), "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g);
    return Array.from(imports, ([, path]) => join(dirname(file), path))
      .filter((imported) => depthOf(imported) < depthOf(file))
      .map((imported) => `${file} → ${imported}`);
  });
  assert.deepEqual(upward, []);
});

test("every link in the manual leads to a file", () => {
  const pages = [
    "README.md",
    ...["docs", "examples"].flatMap((folder) => filesIn(folder, ".md").map((file) => join(folder, file))),
  ];
  const dead = pages.flatMap((page) =>
    Array.from(readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)#]+)/g), ([, path]) =>
      join(dirname(page), path),
    )
      .filter((target) => !existsSync(target))
      .map((target) => `${page} → ${target}`),
  );
  assert.deepEqual(dead, []);
});
