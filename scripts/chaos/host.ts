import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import type { Dice } from "./dice.ts";
import { factOf, type History, now, type Span, Timeline, timed, type User } from "./history.ts";

export const [CREATED, CHANGED, PUSHED] = ["ticket.created", "ticket.changed", "note.pushed"] as const;
/** Access to a document hangs on its own id, which the host keeps where it keeps teams. */
export const WRITTEN = "document.written";
export const EVENT_NAMES = [CREATED, CHANGED, PUSHED, WRITTEN];
export const TEAMS = ["red", "green", "blue"];
/** The first never changes teams, and the last leaves halfway, when someone else takes their id. */
export const SUBJECTS = ["steady", "ada", "ben", "leaver"];

const DOCUMENT_IDS = Array.from({ length: 10 }, (_, n) => `document${n}`);
/** Most documents stay private for longer than an answer vouches for their title. */
const PRIVATE_MS = 7000;

const documents = "SELECT id, team, title FROM documents";
const tickets = "SELECT id, team, status FROM tickets";
const common = { description: "Under test", tool: "get_ticket", scope: { team: "team" } };
const event = { ...common, payload: { id: "string", team: "string" } };
const changes = { added: "added", closed: { field: "status", to: "closed" } };

export const SOURCE = {
  type: "sqlite",
  path: "host/app.db",
  member: "SELECT since FROM users WHERE id = :subject",
  scopes: { team: "SELECT team AS id FROM memberships WHERE user = :subject" },
  tools: {
    get_ticket: { ...common, tool: undefined, input: { id: "string" }, query: `${tickets} WHERE id = :id` },
  },
  events: {
    [CREATED]: { ...event, detect: { mode: "append", query: tickets, key: "id", cursor: "id" } },
    [CHANGED]: { ...event, detect: { mode: "diff", query: tickets, key: "id", changes } },
    [PUSHED]: event,
    [WRITTEN]: {
      ...event,
      payload: { ...event.payload, title: "string" },
      detect: { mode: "append", query: documents, key: ["team", "id"], cursor: "id" },
    },
  },
};

interface Document {
  id: string;
  title: Timeline<string | null>;
  writtenAt: number;
  isSeen?: boolean;
  isOpen?: boolean;
}

/** The app that Wakeline watches. It writes down everything that it does. */
export class Host {
  readonly #folder: string;
  readonly #teamOf = new Map<string, Timeline<string>>();
  readonly #closable: string[] = [];
  readonly #documents = new Map<string, Document>();
  #written = 0;
  #db: Database.Database;

  constructor(
    folder: string,
    private readonly history: History,
    private readonly dice: Dice,
  ) {
    this.#folder = join(folder, "host");
    mkdirSync(this.#folder);
    this.#db = this.#open().exec(`
      PRAGMA journal_mode = WAL;
      CREATE TABLE users (id TEXT PRIMARY KEY, since TEXT);
      CREATE TABLE documents (id INTEGER PRIMARY KEY, team TEXT UNIQUE, title TEXT);
      CREATE TABLE memberships (user TEXT, team TEXT, PRIMARY KEY (user, team));
      CREATE TABLE tickets (id INTEGER PRIMARY KEY, team TEXT, status TEXT)`);
    for (const subject of SUBJECTS) {
      history.users.set(subject, { isMember: new Timeline(true), teams: new Timeline<string[]>([]) });
      this.#write("INSERT INTO users VALUES (?, 'the start')", subject);
      for (const team of TEAMS.slice(0, 2)) this.#toggle(subject, team);
    }
  }

  /** One write, of a kind that the dice choose. */
  step(): void {
    if (!this.#db.open) return;
    const roll = this.dice.below(13);
    if (roll < 4 || this.#teamOf.size === 0) this.#create();
    else if (roll < 6) this.#close();
    else if (roll < 9) this.#move();
    else if (roll < 12) this.#workOnDocument(this.dice.pick(DOCUMENT_IDS));
    else this.#toggle(this.dice.pick(SUBJECTS.slice(1)), this.dice.pick(TEAMS));
  }

  /** A diff cannot see the closing of a ticket that it never saw open, so only these are closed. */
  noteSeenOpen(id: string): void {
    this.#closable.push(id);
  }

  /** Only a document that has been seen is deleted, so each must become an event. */
  noteSeenDocument({ id, team }: { id: string; team: string }): void {
    const document = this.#documents.get(team);
    if (document?.id === id) document.isSeen = true;
  }

  /** Gives a person's id and teams to someone else in one commit, so that the id is never seen to be absent. */
  replace(subject: string): void {
    const commit = this.#write("UPDATE users SET since = 'halfway' WHERE id = ?", subject);
    this.#user(subject).isMember.change(false, commit);
  }

  /** Stops the app and takes its folder away. Returns what brings it back. */
  vanish(): () => void {
    this.stop();
    renameSync(this.#folder, `${this.#folder}.gone`);
    return () => {
      renameSync(`${this.#folder}.gone`, this.#folder);
      this.#db = this.#open();
    };
  }

  stop(): void {
    this.#db.close();
  }

  #create(): void {
    const id = String(this.#teamOf.size + 1);
    const team = new Timeline(this.dice.pick(TEAMS));
    this.#teamOf.set(id, team);
    this.#happen(CREATED, id);
    this.#happen(CHANGED, id, "added");
    this.#write("INSERT INTO tickets VALUES (?, ?, 'open')", id, team.current);
  }

  #close(): void {
    const id = this.#closable.pop();
    if (!id || this.history.facts.has(factOf({ name: CHANGED, data: { id, change: "closed" } }))) return;
    this.#happen(CHANGED, id, "closed");
    this.#write("UPDATE tickets SET status = 'closed' WHERE id = ?", id);
  }

  // A recent ticket, whose events may still be on their way.
  #move(): void {
    const id = String(Math.max(1, this.#teamOf.size - this.dice.below(12)));
    const team = this.dice.pick(TEAMS);
    this.#teamOf.get(id)?.change(team, this.#write("UPDATE tickets SET team = ? WHERE id = ?", team, id));
  }

  /** A document is written for one person, then retitled and opened to all, then replaced under the same id. */
  #workOnDocument(team: string): void {
    const old = this.#documents.get(team);
    if (old && !old.isOpen) {
      if (now() - old.writtenAt < PRIVATE_MS && this.dice.below(4) > 0) return;
      const title = `public ${old.id}`;
      old.isOpen = true;
      old.title.change(
        title,
        this.#share(team, SUBJECTS, "UPDATE documents SET title = ? WHERE id = ?", title, old.id),
      );
    } else if (!old || old.isSeen) {
      const id = String(++this.#written);
      const document = { id, title: new Timeline<string | null>(null), writtenAt: now() };
      const fact = { name: WRITTEN, at: now(), team: new Timeline(team), title: document.title };
      this.history.facts.set(factOf({ name: WRITTEN, data: { id } }), fact);
      this.#documents.set(team, document);
      const readers = [this.dice.pick(SUBJECTS)];
      const commit = this.#share(
        team,
        readers,
        "REPLACE INTO documents VALUES (?, ?, ?)",
        id,
        team,
        `secret ${id}`,
      );
      document.title.change(`secret ${id}`, commit);
      old?.title.change(null, commit);
    }
  }

  /** Writes a document and who may read it, in one commit. */
  #share(team: string, readers: string[], sql: string, ...values: string[]): Span {
    const commit = timed(
      this.#db.transaction(() => {
        this.#write(sql, ...values);
        this.#write("DELETE FROM memberships WHERE team = ?", team);
        for (const reader of readers) this.#write("INSERT INTO memberships VALUES (?, ?)", reader, team);
      }),
    );
    for (const subject of SUBJECTS) {
      const { teams } = this.#user(subject);
      const others = teams.current.filter((held) => held !== team);
      teams.change(readers.includes(subject) ? [...others, team] : others, commit);
    }
    return commit;
  }

  #toggle(subject: string, team: string): void {
    const { teams } = this.#user(subject);
    const [next, sql] = teams.current.includes(team)
      ? [teams.current.filter((held) => held !== team), "DELETE FROM memberships WHERE user = ? AND team = ?"]
      : [[...teams.current, team], "INSERT INTO memberships VALUES (?, ?)"];
    teams.change(next, this.#write(sql, subject, team));
  }

  #happen(name: string, id: string, change?: string): void {
    const team = this.#teamOf.get(id) as Timeline<string>;
    this.history.facts.set(factOf({ name, data: { id, change } }), { name, at: now(), team });
  }

  #user(subject: string): User {
    return this.history.users.get(subject) as User;
  }

  #write(sql: string, ...values: string[]): Span {
    return timed(() => this.#db.prepare(sql).run(...values));
  }

  #open(): Database.Database {
    return new Database(join(this.#folder, "app.db")).exec("PRAGMA synchronous = OFF");
  }
}
