import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, UsageError } from "../../runtime/errors.ts";

/** Path → content. */
export type Files = Map<string, string | Buffer>;

export function refuseTaken(paths: string[]): void {
  const taken = paths.find((path) => existsSync(path));
  if (taken) {
    throw new UsageError(
      `${taken} already exists, and init never overwrites. Move it away, or name another folder with --config new/config.json`,
    );
  }
}

/** Writes all of the files, or none if any is already there. */
export function writeNewFiles(files: Files): void {
  refuseTaken([...files.keys()]);
  for (const [path, content] of files) {
    try {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content, { flag: "wx" });
    } catch (error) {
      throw new UsageError(`Cannot write ${path}: ${messageOf(error)}`);
    }
  }
}
