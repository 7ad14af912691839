import type { Generated } from "kysely";

export const up = `
  ALTER TABLE events ADD COLUMN cause TEXT;
  ALTER TABLE connections ADD COLUMN asks TEXT NOT NULL DEFAULT '[]';

  ALTER TABLE toolCalls ADD COLUMN item TEXT;
  ALTER TABLE toolCalls ADD COLUMN link TEXT;
  ALTER TABLE toolCalls ADD COLUMN reason TEXT;
  -- A write's method and path were all that was kept of its item.
  UPDATE toolCalls SET item = detail WHERE writes = 1;

  CREATE TABLE turns (
    connectionId TEXT NOT NULL,
    item TEXT NOT NULL,
    rootSeq INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    givenAt INTEGER NOT NULL,
    isAnswered INTEGER NOT NULL,
    PRIMARY KEY (connectionId, item)
  ) STRICT;
  CREATE INDEX turnsByTime ON turns (givenAt);

  CREATE TABLE writes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    connectionId TEXT NOT NULL,
    subject TEXT NOT NULL,
    tool TEXT NOT NULL,
    item TEXT,
    rootSeq INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    beganAt INTEGER NOT NULL,
    endedAt INTEGER NOT NULL,
    asked TEXT NOT NULL,
    answered TEXT,
    caused TEXT NOT NULL DEFAULT '[]'
  ) STRICT;
  CREATE INDEX writesByEnd ON writes (endedAt);
  CREATE INDEX writesByExchange ON writes (item, rootSeq);

  CREATE TABLE untracedEvents (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    event TEXT NOT NULL,
    foldBy TEXT NOT NULL
  ) STRICT;

  CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    callId INTEGER NOT NULL UNIQUE REFERENCES toolCalls (id) ON DELETE CASCADE,
    digest TEXT NOT NULL,
    title TEXT NOT NULL,
    arguments TEXT NOT NULL,
    why TEXT NOT NULL,
    rootSeq INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    expiresAt INTEGER NOT NULL,
    approvedAt INTEGER,
    result TEXT
  ) STRICT;
  CREATE INDEX waitingCalls ON toolCalls (connectionId) WHERE outcome = 'waiting';
`;

export interface Tables {
  /** A Cause as JSON, where an agent's write has or may have made the event. */
  events: { cause: string | null };
  /** JSON: those of its `acts` that ask first, or "all". */
  connections: { asks: Generated<string> };
  /** For a write's person: what it was aimed at, where to see that, and why it was not done. */
  toolCalls: { item: string | null; link: string | null; reason: string | null };
  /** How deep in an exchange each connection is, per item. `seq` is the last event that counted. */
  turns: {
    connectionId: string;
    item: string;
    rootSeq: number;
    turn: number;
    seq: number;
    givenAt: number;
    isAnswered: 0 | 1;
  };
  /** The writes whose events may still be found. */
  writes: {
    id: Generated<number>;
    connectionId: string;
    subject: string;
    tool: string;
    item: string | null;
    rootSeq: number;
    turn: number;
    beganAt: number;
    /** Far in the future while it is being made. */
    endedAt: number;
    /** The marks of its arguments and of its answer, as JSON. There is no answer unless it is known to be done. */
    asked: string;
    answered: string | null;
    /** JSON: the event types in which its event has been found. */
    caused: Generated<string>;
  };
  /** Events on their way to the log, until it is known whether a write caused them. */
  untracedEvents: { id: Generated<number>; name: string; event: string; foldBy: string };
  /** Writes that had to ask. Whether one still waits is its call's `outcome`. */
  approvals: {
    id: string;
    callId: number;
    /** The same for the same call. */
    digest: string;
    title: string;
    /** JSON, as the agent sent it. */
    arguments: string;
    /** Its tool asks first, or agents have answered each other for too many turns. */
    why: "asks" | "turns";
    rootSeq: number;
    turn: number;
    expiresAt: number;
    approvedAt: number | null;
    /** What the tool told the agent, once it has run. */
    result: string | null;
  };
}
