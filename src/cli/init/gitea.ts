import { dirname, join } from "node:path";
import { type Files, writeNewFiles } from "./files.ts";

const SQL_FILE = /"([\w-]+)\.sql"/g;

/** Writes the files of examples/gitea. The build puts every file that these imports can name into the bundle. */
export async function writeGiteaPreset(configPath: string): Promise<void> {
  const config = await readJson("config");
  const files: Files = new Map([[configPath, config]]);
  for (const [, name] of config.matchAll(SQL_FILE)) {
    const sql = await import(`../../../examples/gitea/${name}.sql`, { with: { type: "text" } });
    files.set(join(dirname(configPath), `${name}.sql`), sql.default);
  }
  writeNewFiles(files);
}

// TypeScript would take an import with a fixed name for parsed JSON, whatever its attributes say.
async function readJson(name: string): Promise<string> {
  return (await import(`../../../examples/gitea/${name}.json`, { with: { type: "text" } })).default;
}
