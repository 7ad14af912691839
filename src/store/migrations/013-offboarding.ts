export const up = `
  CREATE TABLE offboardings (subject TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (subject, at)) STRICT;
`;
