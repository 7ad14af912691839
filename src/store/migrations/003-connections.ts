export const up = `
  CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    subject TEXT,
    label TEXT,
    clientId TEXT,
    tools TEXT,
    keyHash TEXT UNIQUE,
    createdAt INTEGER NOT NULL,
    lastUsedAt INTEGER,
    revokedAt INTEGER,
    CHECK ((role = 'subject') = (subject IS NOT NULL))
  ) STRICT;
  CREATE INDEX connectionsBySubject ON connections (subject);

  CREATE TABLE toolCalls (
    id INTEGER PRIMARY KEY,
    connectionId TEXT NOT NULL,
    subject TEXT,
    tool TEXT NOT NULL,
    calledAt INTEGER NOT NULL,
    outcome TEXT NOT NULL
  ) STRICT;
  CREATE INDEX toolCallsByConnection ON toolCalls (connectionId, id);
  CREATE INDEX toolCallsByTime ON toolCalls (calledAt);
`;
