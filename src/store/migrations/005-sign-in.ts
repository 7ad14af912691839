export const up = `
  CREATE TABLE invites (codeHash TEXT PRIMARY KEY, subject TEXT NOT NULL, expiresAt INTEGER NOT NULL) STRICT;

  CREATE TABLE signIns (tokenHash TEXT PRIMARY KEY, subject TEXT NOT NULL, expiresAt INTEGER NOT NULL) STRICT;
  CREATE INDEX signInsBySubject ON signIns (subject, expiresAt);

  CREATE TABLE oauthKeys (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

  CREATE TABLE oauthClients (id TEXT PRIMARY KEY, metadata TEXT NOT NULL, expiresAt INTEGER NOT NULL) STRICT;

  CREATE TABLE oauthTokens (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    connectionId TEXT NOT NULL,
    resource TEXT NOT NULL,
    payload TEXT NOT NULL,
    spentAt INTEGER,
    expiresAt INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX oauthTokensByConnection ON oauthTokens (connectionId, expiresAt);
  CREATE INDEX oauthTokensByExpiry ON oauthTokens (expiresAt);
`;

export type TokenKind = "AuthorizationCode" | "AccessToken" | "RefreshToken";

export interface Tables {
  /** One-time sign-in codes. */
  invites: { codeHash: string; subject: string; expiresAt: number };
  /** Browsers in which a person is signed in. */
  signIns: { tokenHash: string; subject: string; expiresAt: number };
  /** Two rows, made on first use and kept for good. */
  oauthKeys: { name: "signing" | "registration"; value: string };
  /** Registered clients, and the last good metadata document of each client that was given a grant. */
  oauthClients: { id: string; metadata: string; expiresAt: number };
  oauthTokens: {
    hash: string;
    kind: TokenKind;
    /** Its grant. */
    connectionId: string;
    /** The endpoint's URL when it was issued. */
    resource: string;
    /** What oidc-provider needs back, as JSON, without the token itself. */
    payload: string;
    /** When a code or refresh token was first exchanged. */
    spentAt: number | null;
    expiresAt: number;
  };
}
