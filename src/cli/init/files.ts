import { lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { UsageError } from "../../runtime/errors.ts";

/** Path → content. */
export type Files = Map<string, string | Buffer>;

/** Writes all of the files, or none if any is already there. */
export function writeNewFiles(files: Files): void {
  const taken = [...files.keys()].find((path) => lstatSync(path, { throwIfNoEntry: false }));
  if (taken) {
    throw new UsageError(
      `${taken} already exists, and init never overwrites. Move it away, or name another folder with --config new/config.json`,
    );
  }
  for (const [path, content] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { flag: "wx" });
  }
}
