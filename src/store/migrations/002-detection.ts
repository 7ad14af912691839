export const up = `
  CREATE TABLE sweeps (
    name TEXT PRIMARY KEY,
    attemptedAt INTEGER NOT NULL,
    succeededAt INTEGER,
    error TEXT
  ) STRICT;

  CREATE TABLE checkpoints (
    name TEXT PRIMARY KEY,
    mode TEXT NOT NULL,
    state TEXT NOT NULL
  ) STRICT;

  CREATE TABLE seenRows (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL
  ) STRICT;
  CREATE UNIQUE INDEX seenRowsByKey ON seenRows (name, key);
`;
