import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_FOLDER = /^.*node_modules\/(@[^/]+\/)?[^/]+/;

/** The name, version and licence text of each package that one of `files` belongs to. */
export function licencesOf(files: string[]): string {
  // JSONata is embedded as text, so it is not among the files.
  const folders = new Set(
    [...files, "node_modules/jsonata"].flatMap((file) => PACKAGE_FOLDER.exec(file)?.[0] ?? []),
  );
  const notices = [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    const texts = readdirSync(folder)
      .filter((file) => /licen[sc]e|^notice|^copying/i.test(file))
      .map((file) => readFileSync(join(folder, file), "utf8").trim());
    return [`${name} ${version} (${license ?? "see below"})`, ...texts].join("\n\n");
  });
  const preface = "wakeline.cjs holds the packages below, and SQLite, which is in the public domain.";
  return `${[preface, ...notices].join(`\n\n${"-".repeat(80)}\n\n`)}\n`;
}
