export const up = `
  CREATE TABLE sweeps (
    name TEXT PRIMARY KEY,
    attemptedAt INTEGER NOT NULL,
    succeededAt INTEGER,
    error TEXT
  ) STRICT;
`;

export interface Tables {
  /** How each event type's last sweep went. `error` is null after a good one. */
  sweeps: { name: string; attemptedAt: number; succeededAt: number | null; error: string | null };
}
