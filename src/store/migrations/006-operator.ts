export const up = `
  CREATE TABLE adminSignIns (
    tokenHash TEXT PRIMARY KEY,
    connectionId TEXT NOT NULL,
    expiresAt INTEGER NOT NULL
  ) STRICT;

  CREATE INDEX misfitsByName ON misfits (name, foundAt);
`;

export interface Tables {
  /** Browsers that are signed in to /admin, each with the admin key that it used. */
  adminSignIns: { tokenHash: string; connectionId: string; expiresAt: number };
}
