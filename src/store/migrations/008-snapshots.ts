// Every row that was seen starts out in no range, and the first comparison places it. An append's rows were kept
// under their cursor and key, and are now under their key, followed by the cursor unless the key has it.
export const up = `
  ALTER TABLE checkpoints RENAME TO releasedCheckpoints;
  ALTER TABLE seenRows RENAME TO releasedRows;
  DROP INDEX seenRowsByKey;

  CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    mode TEXT NOT NULL,
    state TEXT NOT NULL
  ) STRICT;
  INSERT INTO checkpoints (name, mode, state) SELECT name, mode, state FROM releasedCheckpoints;

  CREATE TABLE seenRows (
    id INTEGER PRIMARY KEY,
    typeId INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    rangeId INTEGER NOT NULL,
    leftAt INTEGER
  ) STRICT;
  INSERT INTO seenRows (typeId, key, value, rangeId)
    SELECT
      c.id,
      CASE
        WHEN c.mode <> 'append' OR r.key LIKE '!%' THEN r.key
        WHEN c.state ->> '$.definition.cursor' IN (SELECT k.value FROM json_each(c.state, '$.definition.key') AS k)
          THEN json_remove(r.key, '$[0]')
        ELSE json_insert(json_remove(r.key, '$[0]'), '$[#]', r.key -> '$[0]')
      END,
      iif(c.mode = 'append', '', r.value),
      0
    FROM releasedRows AS r JOIN checkpoints AS c USING (name);
  DROP TABLE releasedRows;
  DROP TABLE releasedCheckpoints;
  CREATE UNIQUE INDEX seenRowsByKey ON seenRows (typeId, key);
  CREATE INDEX seenRowsByRange ON seenRows (typeId, rangeId);
  CREATE INDEX seenRowsByDeparture ON seenRows (leftAt) WHERE leftAt IS NOT NULL;

  CREATE TABLE keyRanges (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    typeId INTEGER NOT NULL,
    position INTEGER NOT NULL,
    start TEXT,
    digest TEXT,
    rows INTEGER NOT NULL,
    isBaseline INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX keyRangesInOrder ON keyRanges (typeId, position);

  CREATE TABLE restingRows (
    typeId INTEGER NOT NULL,
    key TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (typeId, key)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE heldBatches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    finder TEXT NOT NULL,
    reason TEXT NOT NULL,
    since INTEGER NOT NULL,
    count INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX heldBatchesByState ON heldBatches (state, name);

  CREATE TABLE heldEvents (
    id INTEGER PRIMARY KEY,
    batchId INTEGER NOT NULL,
    event TEXT NOT NULL,
    foldBy TEXT NOT NULL
  ) STRICT;
  CREATE INDEX heldEventsByBatch ON heldEvents (batchId);

  CREATE TABLE arrivals (
    name TEXT NOT NULL,
    second INTEGER NOT NULL,
    count REAL NOT NULL,
    PRIMARY KEY (name, second)
  ) STRICT, WITHOUT ROWID;
`;
