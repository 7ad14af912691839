import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import type { Dice } from "./dice.ts";
import { factOf, type History, now, type Span, Timeline, timed, type User } from "./history.ts";

export const [CREATED, CHANGED, PUSHED] = ["ticket.created", "ticket.changed", "note.pushed"] as const;
export const EVENT_NAMES = [CREATED, CHANGED, PUSHED];
export const TEAMS = ["red", "green", "blue"];
/** The first never changes teams, and the last leaves halfway. */
export const SUBJECTS = ["steady", "ada", "ben", "leaver"];

const tickets = "SELECT id, team, status FROM tickets";
const common = { description: "Under test", tool: "get_ticket", scope: { team: "team" } };
const event = { ...common, payload: { id: "string", team: "string" } };
const changes = { added: "added", closed: { field: "status", to: "closed" } };

export const SOURCE = {
  type: "sqlite",
  path: "host/app.db",
  member: "SELECT 1 FROM users WHERE id = :subject",
  scopes: { team: "SELECT team AS id FROM memberships WHERE user = :subject" },
  tools: {
    get_ticket: { ...common, tool: undefined, input: { id: "string" }, query: `${tickets} WHERE id = :id` },
  },
  events: {
    [CREATED]: { ...event, detect: { mode: "append", query: tickets, key: "id", cursor: "id" } },
    [CHANGED]: { ...event, detect: { mode: "diff", query: tickets, key: "id", changes } },
    [PUSHED]: event,
  },
};

/** The app that Wakeline watches. It writes down everything that it does. */
export class Host {
  readonly #folder: string;
  readonly #teamOf = new Map<string, Timeline<string>>();
  readonly #closable: string[] = [];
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
      CREATE TABLE users (id TEXT PRIMARY KEY);
      CREATE TABLE memberships (user TEXT, team TEXT, PRIMARY KEY (user, team));
      CREATE TABLE tickets (id INTEGER PRIMARY KEY, team TEXT, status TEXT)`);
    for (const subject of SUBJECTS) {
      history.users.set(subject, { isMember: new Timeline(true), teams: new Timeline<string[]>([]) });
      this.#write("INSERT INTO users VALUES (?)", subject);
      for (const team of TEAMS.slice(0, 2)) this.#toggle(subject, team);
    }
  }

  /** One write, of a kind that the dice choose. */
  step(): void {
    if (!this.#db.open) return;
    const roll = this.dice.below(10);
    if (roll < 4 || this.#teamOf.size === 0) this.#create();
    else if (roll < 6) this.#close();
    else if (roll < 9) this.#move();
    else this.#toggle(this.dice.pick(SUBJECTS.slice(1)), this.dice.pick(TEAMS));
  }

  /** A diff cannot see the closing of a ticket that it never saw open, so only these are closed. */
  noteSeenOpen(id: string): void {
    this.#closable.push(id);
  }

  dismiss(subject: string): void {
    this.#user(subject).isMember.change(false, this.#write("DELETE FROM users WHERE id = ?", subject));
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
