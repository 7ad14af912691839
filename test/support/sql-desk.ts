import { join } from "node:path";
import Database from "better-sqlite3";
import { createSqlSource, createWakeline } from "../../src/index.ts";
import { adminOf } from "./admin.ts";
import { mcpClient } from "./client.ts";
import { createTestClock } from "./clock.ts";
import { newDataDir } from "./data-dir.ts";
import { tempFolder } from "./folder.ts";
import { startReceiver } from "./receiver.ts";

// No AUTOINCREMENT, so that SQLite uses ids again. A ticket is open to all, or only to its author.
const SCHEMA = `
  CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, joined TEXT);
  CREATE TABLE memberships (user INTEGER, team INTEGER);
  CREATE TABLE tickets (id INTEGER PRIMARY KEY, team INTEGER, author INTEGER, title TEXT, isOpen INTEGER);
  INSERT INTO users VALUES (1, 'Ada', 'Monday'), (2, 'Bob', 'Tuesday');
  INSERT INTO memberships VALUES (1, 1), (2, 2)`;

const event = (scope, detect) => ({
  description: "A ticket",
  tool: "get_ticket",
  detect: { query: "SELECT id, team, title FROM tickets", key: "id", ...detect },
  payload: { id: "integer", title: "string" },
  filters: ["title"],
  scope,
});

export function deskSource(path, member = "SELECT joined AS since, name FROM users WHERE id = :subject") {
  const append = { mode: "append", cursor: "id" };
  return {
    type: "sqlite",
    path,
    member,
    scopes: {
      team: "SELECT team AS id FROM memberships WHERE user = :subject",
      ticket: "SELECT id FROM tickets WHERE isOpen OR author = :subject",
    },
    tools: {
      get_ticket: {
        description: "Read",
        query: "SELECT id, team, title FROM tickets",
        scope: { team: "team" },
      },
    },
    events: { byTeam: event({ team: "team" }, append), byRow: event({ ticket: "id" }, append) },
  };
}

export function createDeskDatabase(folder = tempFolder()) {
  // No test cuts the power, so the app need not wait for the disk.
  return new Database(join(folder, "app.db")).exec(`PRAGMA synchronous = OFF; ${SCHEMA}`);
}

/** Wakeline in this process on a real SQLite host and a test clock. While `isDown`, access questions fail. */
export async function openSqlDesk(
  t,
  { member = undefined, db = createDeskDatabase(), config = deskSource(db.name, member), ...settings } = {},
) {
  const [clock, receiver, dataDir] = [createTestClock(), await startReceiver(t), newDataDir()];
  const logged = [];
  const note = (fields, message) => void logged.push({ ...fields, message });
  const logger = { debug: note, info: note, warn: note, error: note };
  const open = async () => {
    const sql = createSqlSource(config);
    const unlessDown =
      (ask) =>
      (...question) =>
        desk.isDown(...question) ? Promise.reject(new Error("down")) : ask(...question);
    const source = {
      ...sql,
      isMember: unlessDown(sql.isMember),
      holds: unlessDown(sql.holds),
      onChange: undefined,
    };
    const webhooks = { trustedOrigins: [receiver.origin] };
    desk.wakeline = createWakeline({ source, clock, dataDir, webhooks, logger, ...settings });
    await desk.wakeline.start();
  };
  const desk = {
    clock,
    receiver,
    dataDir,
    db,
    logged,
    wakeline: undefined,
    admin: adminOf(() => ({ ...desk, url: settings.publicUrl })),
    isDown: (_subject) => false,
    clientFor: (key) =>
      mcpClient("http://127.0.0.1/mcp", key, { fetch: (request) => desk.wakeline.fetch(request) }),
    as: (subject) => desk.clientFor(desk.wakeline.createKey(subject)),
    /** Changes the host, and has it swept. */
    async run(sql) {
      db.exec(sql);
      await desk.wakeline.sweep();
    },
    async restart(meanwhile = () => {}) {
      await desk.wakeline.stop();
      await meanwhile();
      await open();
    },
    stored(sql) {
      const store = new Database(join(dataDir, "wakeline.db"));
      const rows = store.prepare(sql).all();
      store.close();
      return rows;
    },
  };
  await open();
  t.after(async () => {
    await desk.wakeline.stop();
    db.close();
  });
  return desk;
}

export const titlesOf = ({ events }) => events.map(({ data }) => data.title);
