export const up = `
  CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    recordedAt INTEGER NOT NULL,
    data TEXT NOT NULL,
    scope TEXT NOT NULL,
    rowKey TEXT,
    addressee TEXT,
    actor TEXT
  ) STRICT;
  CREATE INDEX eventsByName ON events (name, seq);

  CREATE TABLE epochs (id TEXT PRIMARY KEY, cursorKey BLOB NOT NULL, lastSeq INTEGER, endedAt INTEGER) STRICT;

  CREATE TABLE movedRows (
    name TEXT NOT NULL,
    rowKey TEXT NOT NULL,
    scope TEXT NOT NULL,
    seenAt INTEGER NOT NULL,
    PRIMARY KEY (name, rowKey)
  ) STRICT;
  CREATE INDEX movedRowsByTime ON movedRows (seenAt);

  CREATE TABLE pushedIds (
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    pushedAt INTEGER NOT NULL,
    PRIMARY KEY (name, id)
  ) STRICT;
  CREATE INDEX pushedIdsByTime ON pushedIds (pushedAt);

  CREATE TABLE folds (
    name TEXT NOT NULL,
    groupKey TEXT NOT NULL,
    endsAt INTEGER NOT NULL,
    pending TEXT,
    PRIMARY KEY (name, groupKey)
  ) STRICT;
  CREATE INDEX foldsByEnd ON folds (endsAt);

  CREATE TABLE misfits (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    foundAt INTEGER NOT NULL,
    reason TEXT NOT NULL,
    row TEXT NOT NULL
  ) STRICT;
  CREATE INDEX misfitsByTime ON misfits (foundAt);
`;
