export const up = `
  ALTER TABLE seenRows ADD COLUMN fingerprint INTEGER;
`;
