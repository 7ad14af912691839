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
