import type { Generated } from "kysely";

export const up = `
  CREATE TABLE heldBatches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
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

export interface Tables {
  /** Events that were found together and are not in the log. `reason` is why they are, or may come to be, held. */
  heldBatches: {
    id: Generated<number>;
    name: string;
    state: "counting" | "held" | "released" | "discarded";
    reason: "burst" | "surfaced";
    since: number;
    count: number;
  };
  /** `event` is a NewEvent as JSON, and `foldBy` the columns that coalescing groups it by. */
  heldEvents: { id: Generated<number>; batchId: number; event: string; foldBy: string };
  /** How many events came in each second of the last minute, for the types that have `holdOver`. */
  arrivals: { name: string; second: number; count: number };
}
