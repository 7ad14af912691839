import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, UsageError } from "../../runtime/errors.ts";

export function refuseTaken(paths: string[]): void {
  const taken = paths.find((path) => existsSync(path));
  if (taken) {
    throw new UsageError(
      `${taken} already exists, and init never overwrites. Move it away, or name another folder with --config new/config.json`,
    );
  }
}

/** Writes each content to its path, or nothing if any of the paths is taken. */
export function writeNewFiles(files: Record<string, string | Buffer>): void {
  refuseTaken(Object.keys(files));
  for (const [path, content] of Object.entries(files)) {
    try {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content, { flag: "wx" });
    } catch (error) {
      throw new UsageError(`Cannot write ${path}: ${messageOf(error)}`);
    }
  }
}
