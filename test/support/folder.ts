import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

let root: string | undefined;

/** A new empty folder, removed when the test process ends. */
export function tempFolder(): string {
  if (!root) {
    const made = mkdtempSync(join(tmpdir(), "wakeline-test-"));
    process.on("exit", () => rmSync(made, { recursive: true, force: true }));
    root = made;
  }
  return mkdtempSync(join(root, "t-"));
}
