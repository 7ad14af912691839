const bindToPerson = (table: string): string => `
  ALTER TABLE ${table} ADD COLUMN since TEXT DEFAULT '';
  ALTER TABLE ${table} ADD COLUMN suspendedAt INTEGER;`;

export const up = `
  ${["connections", "invites", "signIns"].map(bindToPerson).join("")}
  CREATE TABLE userReloads (startedAt INTEGER NOT NULL) STRICT;

  ALTER TABLE events ADD COLUMN foundAt INTEGER;

  CREATE TABLE readers (
    name TEXT NOT NULL,
    subject TEXT NOT NULL,
    slot INTEGER NOT NULL,
    afterSeq INTEGER NOT NULL,
    readAt INTEGER NOT NULL,
    since TEXT,
    suspendedAt INTEGER,
    PRIMARY KEY (subject, name),
    UNIQUE (name, slot)
  ) STRICT;

  -- Polls left no record until now, so everyone who could have been polling counts as a reader.
  INSERT INTO readers (name, subject, slot, afterSeq, readAt, since)
  SELECT name, subject, row_number() OVER (PARTITION BY name) - 1, 0, unixepoch() * 1000, ''
  FROM eventSchemas, (SELECT DISTINCT subject FROM connections WHERE subject IS NOT NULL AND revokedAt IS NULL);

  CREATE TABLE audiences (seq INTEGER PRIMARY KEY, answers BLOB NOT NULL, isOpen INTEGER NOT NULL) STRICT;
  CREATE INDEX openAudiences ON audiences (seq) WHERE isOpen = 1;

  CREATE TABLE foldedRows (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER NOT NULL,
    name TEXT NOT NULL,
    groupKey TEXT NOT NULL,
    rowKey TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (seq, name, groupKey, rowKey)
  ) STRICT;

  -- An event commits together with the questions about it, and takes their answers along when it expires.
  CREATE TRIGGER openAudience AFTER INSERT ON events
  WHEN EXISTS (SELECT 1 FROM readers WHERE name = new.name)
  BEGIN INSERT INTO audiences VALUES (new.seq, x'', 1); END;
  CREATE TRIGGER forgetEvent AFTER DELETE ON events
  BEGIN DELETE FROM audiences WHERE seq = old.seq; DELETE FROM foldedRows WHERE seq = old.seq; END;
`;
