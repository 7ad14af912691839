/** What the two bits per reader of format 14 stood for. A no kept no reason then. */
const EARLIER = [
  { answer: "open", reason: "unasked" },
  { answer: "no", reason: "unknown" },
  { answer: "yes" },
  { answer: "yes", isLate: true },
];

export const up = `
  CREATE TABLE verdicts (
    seq INTEGER PRIMARY KEY,
    list TEXT NOT NULL,
    bySlot TEXT NOT NULL,
    isOpen INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX openVerdicts ON verdicts (seq) WHERE isOpen = 1;

  CREATE TEMP TABLE slotsOfByte (hex TEXT PRIMARY KEY, slots TEXT NOT NULL);
  WITH RECURSIVE bytes (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM bytes WHERE n < 255)
  INSERT INTO slotsOfByte SELECT printf('%02X', n), printf('%d%d%d%d', n & 3, n >> 2 & 3, n >> 4 & 3, n >> 6) FROM bytes;
  INSERT INTO verdicts
  SELECT seq, '${JSON.stringify(EARLIER)}', (
    WITH RECURSIVE unpacked (rest, done) AS (
      SELECT hex(answers), ''
      UNION ALL SELECT substr(rest, 3), done || slots FROM unpacked JOIN slotsOfByte ON hex = substr(rest, 1, 2)
    ) SELECT done FROM unpacked WHERE rest = ''
  ), isOpen FROM audiences;
  DROP TABLE slotsOfByte;

  DROP TRIGGER openAudience;
  DROP TRIGGER forgetEvent;
  DROP TABLE audiences;
  -- An event commits together with the questions about it, and takes their verdicts along when it expires.
  CREATE TRIGGER openQuestions AFTER INSERT ON events
  WHEN EXISTS (SELECT 1 FROM readers WHERE name = new.name)
  BEGIN INSERT INTO verdicts VALUES (new.seq, '${JSON.stringify(EARLIER.slice(0, 1))}', '', 1); END;
  CREATE TRIGGER forgetEvent AFTER DELETE ON events
  BEGIN DELETE FROM verdicts WHERE seq = old.seq; DELETE FROM foldedRows WHERE seq = old.seq; END;

  CREATE TABLE readerFilters (
    subject TEXT NOT NULL,
    name TEXT NOT NULL,
    filters TEXT NOT NULL,
    readAt INTEGER NOT NULL,
    PRIMARY KEY (subject, name, filters)
  ) STRICT;
  -- What they filter by was not kept, so they are asked about everything until their cursors have run out.
  INSERT INTO readerFilters SELECT subject, name, '[]', unixepoch() * 1000 FROM readers;

  ALTER TABLE accounts ADD COLUMN url TEXT;
`;
