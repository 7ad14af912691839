import type { Generated } from "kysely";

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

export interface Tables {
  /** The event log. `data` is JSON; `scope` is JSON of scope column → id; `rowKey` is JSON of a RowKey. */
  events: {
    seq: Generated<number>;
    id: string;
    name: string;
    recordedAt: number;
    data: string;
    scope: string;
    rowKey: string | null;
    addressee: string | null;
    actor: string | null;
  };
  /** One row per run of the server. Cursors name theirs, which is how a restored log is recognised. */
  epochs: { id: string; cursorKey: Buffer; lastSeq: number | null; endedAt: number | null };
  /** The scope that a row was last seen in, where that is not the one recorded. It outlives the row. */
  movedRows: { name: string; rowKey: string; scope: string; seenAt: number };
  /** The ids that pushed events came with, so that a repeat is ignored. */
  pushedIds: { name: string; id: string; pushedAt: number };
  /** Open coalescing windows. `pending` is the latest folded event as JSON. */
  folds: { name: string; groupKey: string; endsAt: number; pending: string | null };
}
