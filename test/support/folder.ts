import { mkdtempSync, rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const MEMORY = "/dev/shm";
const SPARE_BYTES = 2 * 1024 ** 3;

const roots = new Map<string, string>();

function folderIn(parent: string): string {
  if (!roots.has(parent)) {
    const made = mkdtempSync(join(parent, "wakeline-test-"));
    process.on("exit", () => rmSync(made, { recursive: true, force: true }));
    roots.set(parent, made);
  }
  return mkdtempSync(join(roots.get(parent), "t-"));
}

/** A new empty folder, removed when the test process ends. */
export const tempFolder = (): string => folderIn(tmpdir());

/** The same in memory, where there is plenty, so that a commit need not wait for the disk. */
export function memoryFolder(): string {
  try {
    const { bavail, bsize } = statfsSync(MEMORY);
    if (Math.min(bavail * bsize, process.availableMemory()) > SPARE_BYTES) return folderIn(MEMORY);
  } catch {
    // The system has no such place, or it is not ours to write.
  }
  return tempFolder();
}
