// A watch from before is counted from now on, by those of its arguments that its summary has whole.
export const up = `
  ALTER TABLE watches ADD COLUMN host TEXT;
  ALTER TABLE watches ADD COLUMN arguments TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE watches ADD COLUMN startedAt INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE watches ADD COLUMN startedAfter INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE watches ADD COLUMN sent TEXT NOT NULL DEFAULT '';
  UPDATE watches SET
    host = (SELECT substr(rest, 1, instr(rest || '/', '/') - 1) FROM (
      SELECT replace(substr(url, instr(url, '://') + 3), '?', '/') AS rest FROM subscriptions WHERE id = watches.id
    )),
    arguments = (
      SELECT json_group_array(json_array(value ->> 'field', value -> 'values')) FROM json_each(summary)
      WHERE json_array_length(value -> 'values') = value ->> 'count'
    ),
    startedAt = askedAt,
    startedAfter = coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'events'), 0);

  ALTER TABLE subscriptions ADD COLUMN startedAfter INTEGER NOT NULL DEFAULT 0;
  UPDATE subscriptions SET startedAfter = min(liveAfter, coalesce(backlog ->> '$[0].after', liveAfter));

  ALTER TABLE attempts ADD COLUMN testId TEXT;

  CREATE TABLE withheld (
    connectionId TEXT NOT NULL,
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (connectionId, seq)
  ) STRICT;
`;
