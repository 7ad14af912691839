export const up = `
  CREATE TABLE hookCalls (
    hook TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    lastAt INTEGER NOT NULL,
    PRIMARY KEY (hook, outcome)
  ) STRICT, WITHOUT ROWID;
`;
