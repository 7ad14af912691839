export const up = `
  CREATE TABLE accounts (
    subject TEXT PRIMARY KEY,
    name TEXT,
    sealed BLOB NOT NULL,
    linkedAt INTEGER NOT NULL,
    refusedAt INTEGER,
    since TEXT,
    suspendedAt INTEGER
  ) STRICT;

  ALTER TABLE connections ADD COLUMN acts TEXT NOT NULL DEFAULT '[]';

  ALTER TABLE toolCalls ADD COLUMN writes INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE toolCalls ADD COLUMN detail TEXT;
`;
