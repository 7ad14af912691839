export const up = `
  CREATE TABLE invites (codeHash TEXT PRIMARY KEY, subject TEXT NOT NULL, expiresAt INTEGER NOT NULL) STRICT;
`;

export interface Tables {
  /** One-time sign-in codes. */
  invites: { codeHash: string; subject: string; expiresAt: number };
}
