// What is already there is taken to have the key that its type was last swept with, if it has as many values.
const keyedBy = (name: string, rowKey: string): string => `coalesce((
  SELECT state ->> '$.definition.key' FROM checkpoints
  WHERE checkpoints.name = ${name} AND mode IN ('append', 'diff')
    AND json_array_length(state, '$.definition.key') = json_array_length(${rowKey})), '[]')`;

const withKeyedBy = (event: string): string =>
  `json_set(${event}, '$.keyedBy', ${keyedBy(`${event} ->> 'name'`, `${event} ->> 'rowKey'`)})`;

export const up = `
  ALTER TABLE events ADD COLUMN keyedBy TEXT NOT NULL DEFAULT '[]';
  UPDATE events SET keyedBy = ${keyedBy("events.name", "events.rowKey")} WHERE rowKey IS NOT NULL;
  UPDATE folds SET pending = ${withKeyedBy("pending")} WHERE pending IS NOT NULL;
  UPDATE heldEvents SET event = ${withKeyedBy("event")};

  ALTER TABLE movedRows RENAME TO earlierMoves;
  CREATE TABLE movedRows (
    name TEXT NOT NULL,
    keyedBy TEXT NOT NULL,
    rowKey TEXT NOT NULL,
    scope TEXT NOT NULL,
    seenAt INTEGER NOT NULL,
    PRIMARY KEY (name, keyedBy, rowKey)
  ) STRICT;
  INSERT INTO movedRows
    SELECT name, ${keyedBy("earlierMoves.name", "earlierMoves.rowKey")}, rowKey, scope, seenAt FROM earlierMoves;
  DROP TABLE earlierMoves;
  CREATE INDEX movedRowsByTime ON movedRows (seenAt);
`;
