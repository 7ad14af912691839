export const up = `
  ALTER TABLE seenRows ADD COLUMN fingerprint INTEGER;
`;

export interface Tables {
  /** The low bits of the database's fingerprint of exactly the row that `value` was made of, if they are known. */
  seenRows: { fingerprint: number | null };
}
