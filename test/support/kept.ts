import { join } from "node:path";
import Database from "better-sqlite3";
import { STORE_FILE } from "../../src/store/open.ts";

/**
 * What a backup of the data folder would hold at this moment: a line for each record that has all of these texts.
 * It knows no table or column, so it also finds what is kept in an unexpected place.
 */
export function keptIn(dataDir: string, ...texts: (string | RegExp)[]): string[] {
  const db = new Database(join(dataDir, STORE_FILE), { readonly: true });
  try {
    db.exec("BEGIN");
    const tables = db.prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'",
    );
    return tables
      .all()
      .flatMap(({ name }) => db.prepare(`SELECT * FROM "${name}"`).raw().all())
      .map((values) => values.join(" "))
      .filter((line) =>
        texts.every((text) => (typeof text === "string" ? line.includes(text) : text.test(line))),
      );
  } finally {
    db.close();
  }
}
