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
