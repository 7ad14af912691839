// The rows that are there already read as the default, so the table is not rewritten.
export const up = `
  ALTER TABLE seenRows ADD COLUMN outcome TEXT DEFAULT 'unknown';
  CREATE INDEX undeliveredAttempts ON attempts (id) WHERE outcome != 'delivered';
`;

export interface Tables {
  /**
   * What came of the app's latest change of a row. It is null, and takes one byte, for a row that a baseline or an edit
   * of the query brought in. An earlier release did not record it, so its rows have "unknown".
   */
  seenRows: { outcome: "event" | "unmatched" | "unknown" | null };
}
