export const up = `
  CREATE TABLE adminSignIns (
    tokenHash TEXT PRIMARY KEY,
    connectionId TEXT NOT NULL,
    expiresAt INTEGER NOT NULL
  ) STRICT;

  CREATE INDEX misfitsByName ON misfits (name, foundAt);
`;
