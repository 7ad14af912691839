export const up = `
  ALTER TABLE misfits RENAME TO rejectedRows;
  DROP INDEX misfitsByTime;
  DROP INDEX misfitsByName;
  CREATE INDEX rejectedRowsByTime ON rejectedRows (foundAt);
  CREATE INDEX rejectedRowsByName ON rejectedRows (name, foundAt);
`;
