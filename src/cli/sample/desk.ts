import { existsSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import sampleConfig from "../../../config.example.json" with { type: "json" };
import { UsageError } from "../../runtime/errors.ts";
import { addonPath } from "../../store/addon.ts";
import { writeNewFiles } from "../init/files.ts";

// "Desk" in ASCII. It tells the sample from a real app's file, to which Wakeline never writes.
const SAMPLE_APPLICATION_ID = 0x4465736b;

const HELP_DESK = `
  PRAGMA application_id = ${SAMPLE_APPLICATION_ID};

  CREATE TABLE users (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    active INTEGER NOT NULL DEFAULT 1,
    token TEXT NOT NULL DEFAULT ('desk_' || lower(hex(randomblob(12)))),
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
  );
  CREATE TABLE memberships (
    user_id INTEGER NOT NULL REFERENCES users,
    team_id INTEGER NOT NULL,
    PRIMARY KEY (user_id, team_id)
  );
  CREATE TABLE tickets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    team_id INTEGER NOT NULL,
    title TEXT NOT NULL,
    body TEXT NOT NULL DEFAULT '',
    priority TEXT NOT NULL DEFAULT 'normal',
    status TEXT NOT NULL DEFAULT 'open',
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
  );
  CREATE TABLE replies (
    id INTEGER PRIMARY KEY,
    ticket_id INTEGER NOT NULL,
    user_id INTEGER NOT NULL,
    text TEXT NOT NULL,
    created_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))
  );

  INSERT INTO users (id, name) VALUES (1, 'Ada'), (2, 'Ben');
  INSERT INTO memberships VALUES (1, 1), (2, 2);
  INSERT INTO tickets (team_id, title, body, priority, status) VALUES
    (1, 'Password reset mail is slow', 'It takes ten minutes to arrive.', 'normal', 'open'),
    (1, 'Export leaves out the last row', 'Seen in CSV exports of any size.', 'high', 'closed'),
    (2, 'Invoice shows the old address', 'The customer moved in March.', 'low', 'open');
`;

/** Writes a small help desk as app.db, and a config for it. User 1 is in team 1, and user 2 in team 2. */
export function writeSample(folder: string, configName = "config.json", config: object = sampleConfig): void {
  const db = new Database(":memory:", { nativeBinding: addonPath() });
  const image = db.exec(HELP_DESK).serialize();
  db.close();
  writeNewFiles({
    [join(folder, configName)]: `${JSON.stringify(config, null, 2)}\n`,
    [join(folder, sampleConfig.source.path)]: image,
  });
}

/** The sample's database, for playing the app. */
export function openSample(folder: string): Database.Database {
  const path = join(folder, sampleConfig.source.path);
  if (!existsSync(path))
    throw new UsageError(`${path} does not exist. Write the sample with "wakeline init"`);
  const db = new Database(path, { nativeBinding: addonPath() });
  if (db.pragma("application_id", { simple: true }) === SAMPLE_APPLICATION_ID) return db;
  db.close();
  throw new UsageError(`${path} is not the sample help desk, and Wakeline never writes to a real app`);
}

/** Plays the sample app: opens a ticket, and returns its id. */
export function openSampleTicket(folder: string, title: string, { team = 1, body = "" } = {}): number {
  const db = openSample(folder);
  try {
    const insert = db.prepare("INSERT INTO tickets (team_id, title, body) VALUES (?, ?, ?)");
    return Number(insert.run(team, title, body).lastInsertRowid);
  } finally {
    db.close();
  }
}
