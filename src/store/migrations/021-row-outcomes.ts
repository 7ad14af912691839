// The rows that are there already read as the default, so the table is not rewritten.
export const up = `
  ALTER TABLE seenRows ADD COLUMN outcome TEXT DEFAULT 'unknown';
  CREATE INDEX undeliveredAttempts ON attempts (id) WHERE outcome != 'delivered';
`;
