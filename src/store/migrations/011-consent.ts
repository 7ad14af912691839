export const up = `
  ALTER TABLE invites ADD COLUMN usedBy TEXT;
  ALTER TABLE signIns ADD COLUMN name TEXT;

  -- Until now, each grant was a connection of its own.
  ALTER TABLE oauthTokens ADD COLUMN grantId TEXT NOT NULL DEFAULT '';
  UPDATE oauthTokens SET grantId = connectionId;

  CREATE TABLE watches (
    id TEXT PRIMARY KEY,
    connectionId TEXT NOT NULL,
    name TEXT NOT NULL,
    summary TEXT NOT NULL,
    mode TEXT NOT NULL,
    askedAt INTEGER NOT NULL,
    stoppedAt INTEGER
  ) STRICT;
  CREATE INDEX watchesByConnection ON watches (connectionId, askedAt);

  ALTER TABLE subscriptions ADD COLUMN outageAt INTEGER;
  ALTER TABLE subscriptions ADD COLUMN resumeCursor TEXT;
`;

export interface Tables {
  /** A digest of the name of the browser that has used the code. */
  invites: { usedBy: string | null };
  /** What the way of signing in called the person. */
  signIns: { name: string | null };
  /** The consent that a token descends from. Each install of a client has its own, within one connection. */
  oauthTokens: { grantId: string };
  /** Polls, streams and waits, and webhooks that their person has stopped. `summary` is a WatchSummary, as JSON. */
  watches: {
    id: string;
    connectionId: string;
    name: string;
    summary: string;
    mode: "poll" | "stream" | "wait" | "webhook";
    askedAt: number;
    stoppedAt: number | null;
  };
  subscriptions: {
    /** When, since its last refresh, the host could not say who was calling. */
    outageAt: number | null;
    /** Where it stood if it then lapsed. */
    resumeCursor: string | null;
  };
}
