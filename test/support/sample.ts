import { readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { writeSample } from "../../src/cli/sample/desk.ts";
import { tempFolder } from "./folder.ts";
import { startReceiver } from "./receiver.ts";
import { writeConfig } from "./server.ts";

/** What `init` writes, with a pushed event added and a receiver trusted. */
export async function sample(t) {
  const folder = tempFolder();
  writeSample(folder);
  const receiver = await startReceiver(t);
  const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
  config.webhooks = { trustedOrigins: [receiver.origin], retrySeconds: [1] };
  config.source.events.paged = {
    description: "Someone was paged",
    tool: "get_ticket",
    payload: { level: "integer", note: "string" },
    scope: { team: "teamId" },
  };
  writeConfig(folder, config);
  const app = new Database(join(folder, "app.db"));
  t.after(() => app.close());
  const open = (team, title) =>
    app.prepare("INSERT INTO tickets (team_id, title) VALUES (?, ?)").run(team, title);
  return { folder, config, receiver, app, open };
}
