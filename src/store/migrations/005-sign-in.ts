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
