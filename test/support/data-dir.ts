import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openStore, STORE_FILE } from "../../src/store/open.ts";
import { memoryFolder } from "./folder.ts";

let emptyStore: Buffer | undefined;

/** A data folder with an empty store. The migrations run once in each process, since they cost more than many tests. */
export function newDataDir(): string {
  const folder = memoryFolder();
  const path = join(folder, STORE_FILE);
  if (emptyStore) writeFileSync(path, emptyStore, { mode: 0o600 });
  else {
    openStore(folder).close();
    emptyStore = readFileSync(path);
  }
  return folder;
}
