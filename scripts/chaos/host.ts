import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import type { Dice } from "./dice.ts";
import {
  ADMIN,
  type Event,
  type Field,
  factOf,
  type History,
  now,
  PRIORITIES,
  type Span,
  Timeline,
  TRIAGE,
  timed,
  User,
} from "./history.ts";
import { Replica } from "./replica.ts";

export const [CREATED, CHANGED, PUSHED] = ["ticket.created", "ticket.changed", "note.pushed"] as const;
/** Access to a document hangs on its own id, which the host keeps where it keeps teams. */
export const WRITTEN = "document.written";
/** The one type that the app decides. */
export const OPENED = "issue.opened";
export const EVENT_NAMES = [CREATED, CHANGED, PUSHED, WRITTEN, OPENED];
/** What the agents that answer follow. `answerers.ts` judges it by itself. */
export const COMMENTED = "thread.commented";
export const TEAMS = ["red", "green", "blue"];
/** The first never changes teams, and the last leaves halfway, when someone else takes their id. */
export const SUBJECTS = ["steady", "ada", "ben", "leaver"];
/** Follows only issues, with one rare poll, so nothing else has the app asked as them. */
export const SLEEPER = "sleeper";
export const PEOPLE = [...SUBJECTS, SLEEPER, ADMIN];
export const LINKED_THROUGHOUT = [...SUBJECTS.slice(0, -1), SLEEPER];
/** The team that everyone is always in. */
export const LOBBY = "lobby";

const SCHEMA = `
  CREATE TABLE users (id TEXT PRIMARY KEY, since TEXT);
  CREATE TABLE comments (id INTEGER PRIMARY KEY, thread INTEGER, author TEXT);
  CREATE TABLE documents (id INTEGER PRIMARY KEY, team TEXT UNIQUE, title TEXT, priority TEXT);
  CREATE TABLE issues (id INTEGER PRIMARY KEY, team TEXT, title TEXT, priority TEXT, author TEXT);
  CREATE TABLE memberships (user TEXT, team TEXT, PRIMARY KEY (user, team));
  CREATE TABLE tickets (id INTEGER PRIMARY KEY, team TEXT, status TEXT)`;

const DOCUMENT_IDS = Array.from({ length: 10 }, (_, n) => `document${n}`);
/** Most documents stay private for longer than an answer vouches for their title. */
const PRIVATE_MS = 7000;

const documents = "SELECT id, team, title, priority FROM documents";
const issues = "SELECT id, title, priority, author FROM issues";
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
    get_issue: {
      description: "Under test",
      input: { id: "integer" },
      get: "/issues/{id}",
      found: "id = $id",
    },
    get_thread: {
      description: "Under test",
      scope: "everyone",
      input: { thread: "integer" },
      query: "SELECT id, thread FROM comments WHERE thread = :thread",
    },
    comment: {
      description: "Under test",
      input: { thread: "integer", answers: "integer" },
      post: "/comments",
      body: { thread: "{thread}", answers: "{answers}" },
    },
  },
  events: {
    [CREATED]: { ...event, detect: { mode: "append", query: tickets, key: "id", cursor: "id" } },
    [CHANGED]: { ...event, detect: { mode: "diff", query: tickets, key: "id", changes } },
    [PUSHED]: event,
    [COMMENTED]: {
      description: "Under test",
      tool: "get_thread",
      scope: "everyone",
      payload: { commentId: "integer", thread: "integer" },
      actor: "author",
      detect: {
        mode: "append",
        query: "SELECT id AS commentId, thread, author FROM comments",
        key: "commentId",
        cursor: "commentId",
      },
    },
    [WRITTEN]: {
      ...event,
      payload: { ...event.payload, title: "string", priority: "string" },
      filters: ["priority"],
      detect: { mode: "append", query: documents, key: ["team", "id"], cursor: "id" },
    },
    [OPENED]: {
      description: "Under test",
      tool: "get_issue",
      payload: { id: "string", title: "string", priority: "string" },
      filters: ["priority"],
      actor: "author",
      detect: { mode: "append", query: issues, key: "id", cursor: "id" },
    },
  },
};

interface Document {
  id: string;
  values: Record<Field, Timeline<string | null>>;
  writtenAt: number;
  isSeen?: boolean;
  isOpen?: boolean;
}

/** The app that Wakeline watches. It writes down everything that it does. */
export class Host {
  readonly replica: Replica;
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
    this.#db = this.#open().exec(`PRAGMA journal_mode = WAL; ${SCHEMA}`);
    this.replica = new Replica(SCHEMA, history.appLagMs);
    for (const subject of PEOPLE) {
      history.users.set(subject, new User());
      this.write("INSERT INTO users VALUES (?, 'the start')", subject);
      for (const team of [LOBBY, ...(subject === ADMIN ? [...TEAMS, TRIAGE] : TEAMS.slice(0, 2))])
        this.toggle(subject, team);
    }
  }

  get isUp(): boolean {
    return this.#db.open;
  }

  /** One write, of a kind that the dice choose. */
  step(): void {
    if (!this.isUp) return;
    const roll = this.dice.below(13);
    if (roll < 4 || this.#teamOf.size === 0) this.#create();
    else if (roll < 6) this.#close();
    else if (roll < 9) this.#move();
    else if (roll < 12) this.#workOnDocument(this.dice.pick(DOCUMENT_IDS));
    else this.toggle(this.dice.pick(SUBJECTS.slice(1)), this.dice.pick(TEAMS));
  }

  /** A diff cannot see the closing of a ticket that it never saw open, so only these are closed. */
  noteSeenOpen(id: string): void {
    this.#closable.push(id);
  }

  /** Only a document that has been seen is deleted, so each must become an event. */
  noteSeenDocument({ id, team = "" }: Event["data"]): void {
    const document = this.#documents.get(team);
    if (document?.id === id) document.isSeen = true;
  }

  /** Gives a person's id and teams to someone else in one commit, so that the id is never seen to be absent. */
  replace(subject: string): void {
    const commit = this.write("UPDATE users SET since = 'halfway' WHERE id = ?", subject);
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

  toggle(subject: string, team: string): void {
    const { teams } = this.#user(subject);
    const [next, sql] = teams.current.includes(team)
      ? [teams.current.filter((held) => held !== team), "DELETE FROM memberships WHERE user = ? AND team = ?"]
      : [[...teams.current, team], "INSERT INTO memberships VALUES (?, ?)"];
    teams.change(next, this.write(sql, subject, team));
  }

  write(sql: string, ...values: (string | null)[]): Span {
    return timed(() => {
      this.#db.prepare(sql).run(...values);
      this.replica.repeat(sql, values);
    });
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
    this.write("INSERT INTO tickets VALUES (?, ?, 'open')", id, team.current);
  }

  #close(): void {
    const id = this.#closable.pop();
    if (!id || this.history.facts.has(factOf({ name: CHANGED, data: { id, change: "closed" } }))) return;
    this.#happen(CHANGED, id, "closed");
    this.write("UPDATE tickets SET status = 'closed' WHERE id = ?", id);
  }

  // A recent ticket, whose events may still be on their way.
  #move(): void {
    const id = String(Math.max(1, this.#teamOf.size - this.dice.below(12)));
    const team = this.dice.pick(TEAMS);
    this.#teamOf.get(id)?.change(team, this.write("UPDATE tickets SET team = ? WHERE id = ?", team, id));
  }

  /** A document is written for one person, then retitled and opened to all, then replaced under the same id. */
  #workOnDocument(team: string): void {
    const old = this.#documents.get(team);
    if (old && !old.isOpen) {
      if (now() - old.writtenAt < PRIVATE_MS && this.dice.below(4) > 0) return;
      const [title, priority] = [`public ${old.id}`, this.dice.pick(PRIORITIES)];
      const sql = "UPDATE documents SET title = ?, priority = ? WHERE id = ?";
      const commit = this.#share(team, SUBJECTS, sql, title, priority, old.id);
      old.isOpen = true;
      old.values.title.change(title, commit);
      old.values.priority.change(priority, commit);
    } else if (!old || old.isSeen) {
      const id = String(++this.#written);
      const [title, priority] = [`secret ${id}`, this.dice.pick(PRIORITIES)];
      const at = now();
      const sql = "REPLACE INTO documents VALUES (?, ?, ?, ?)";
      const commit = this.#share(team, [this.dice.pick(SUBJECTS)], sql, id, team, title, priority);
      const values = {
        title: new Timeline<string | null>(title, commit.at),
        priority: new Timeline<string | null>(priority, commit.at),
      };
      const fact = { name: WRITTEN, at, team: new Timeline(team), values };
      this.history.facts.set(factOf({ name: WRITTEN, data: { id } }), fact);
      this.#documents.set(team, { id, values, writtenAt: at });
      for (const value of Object.values(old?.values ?? {})) value.change(null, commit);
    }
  }

  /** Writes a document and who may read it, in one commit. */
  #share(team: string, readers: string[], sql: string, ...values: string[]): Span {
    const commit = timed(
      this.#db.transaction(() => {
        this.write(sql, ...values);
        this.write("DELETE FROM memberships WHERE team = ?", team);
        for (const reader of readers) this.write("INSERT INTO memberships VALUES (?, ?)", reader, team);
      }),
    );
    for (const subject of SUBJECTS) {
      const { teams } = this.#user(subject);
      const others = teams.current.filter((held) => held !== team);
      teams.change(readers.includes(subject) ? [...others, team] : others, commit);
    }
    return commit;
  }

  #happen(name: string, id: string, change?: string): void {
    const team = this.#teamOf.get(id) as Timeline<string>;
    this.history.facts.set(factOf({ name, data: { id, change } }), { name, at: now(), team });
  }

  #user(subject: string): User {
    return this.history.users.get(subject) as User;
  }

  #open(): Database.Database {
    return new Database(join(this.#folder, "app.db")).exec("PRAGMA synchronous = OFF");
  }
}
