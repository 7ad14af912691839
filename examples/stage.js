// Stands in for the app in the retail and rooms examples: it writes to the database, which Wakeline only reads.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";

/** Runs the scenes named on the command line, each as one transaction. A missing database is made first. */
export function play(script, scenes) {
  const folder = fileURLToPath(new URL(".", script));
  const path = process.env.EXAMPLE_DB || join(folder, "app.db");
  const names = process.argv.slice(2);
  if (names.length === 0 || !names.every((name) => Object.hasOwn(scenes, name))) {
    console.log(`Scenes: ${Object.keys(scenes).join(", ")}`);
    if (names.length > 0) process.exit(1);
  }

  const isNew = !existsSync(path);
  const db = new Database(path);
  const run = db.transaction((sql) => db.exec(sql));
  if (isNew) {
    db.pragma("journal_mode = WAL");
    run(["schema.sql", "seed.sql"].map((name) => readFileSync(join(folder, name), "utf8")).join("\n"));
    console.log(`Made ${path}`);
  }
  for (const name of names) run(scenes[name]);
  db.close();
}
