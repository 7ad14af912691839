import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { tempFolder } from "./folder.ts";

/** Writes a config (text, bytes or an object) and the files beside it into a new folder, and returns its path. */
export function configFile(config, beside = {}) {
  const folder = tempFolder();
  const content =
    typeof config === "string" || Buffer.isBuffer(config) ? config : JSON.stringify(config, null, 2);
  for (const [name, text] of Object.entries({ "config.json": content, ...beside })) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return join(folder, "config.json");
}
