import type { Generated } from "kysely";

export const up = `
  ALTER TABLE misfits RENAME TO rejectedRows;
  DROP INDEX misfitsByTime;
  DROP INDEX misfitsByName;
  CREATE INDEX rejectedRowsByTime ON rejectedRows (foundAt);
  CREATE INDEX rejectedRowsByName ON rejectedRows (name, foundAt);
`;

export interface Tables {
  /** Rows that could not become events. */
  rejectedRows: { id: Generated<number>; name: string; foundAt: number; reason: string; row: string };
}
