export const up = `
  ALTER TABLE invites ADD COLUMN usedBy TEXT;
  ALTER TABLE signIns ADD COLUMN name TEXT;

  -- Until now, each grant was a connection of its own.
  ALTER TABLE oauthTokens ADD COLUMN grantId TEXT NOT NULL DEFAULT '';
  UPDATE oauthTokens SET grantId = connectionId;
`;

export interface Tables {
  /** A digest of the name of the browser that has used the code. */
  invites: { usedBy: string | null };
  /** What the way of signing in called the person. */
  signIns: { name: string | null };
  /** The consent that a token descends from. Each install of a client has its own, within one connection. */
  oauthTokens: { grantId: string };
}
