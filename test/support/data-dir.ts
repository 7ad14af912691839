import { generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openStore, STORE_FILE } from "../../src/store/open.ts";
import { memoryFolder } from "./folder.ts";

let emptyStore: Buffer | undefined;

/** A data folder with an empty store. Its tables and its RSA key cost more than many tests, so a process makes them once. */
export function newDataDir(): string {
  const folder = memoryFolder();
  const path = join(folder, STORE_FILE);
  if (emptyStore) writeFileSync(path, emptyStore, { mode: 0o600 });
  else {
    const store = openStore(folder);
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    store
      .table("oauthKeys")
      .insert({ name: "signing", value: JSON.stringify(privateKey.export({ format: "jwk" })) });
    store.close();
    emptyStore = readFileSync(path);
  }
  return folder;
}
