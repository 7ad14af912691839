export const up = `
  CREATE TABLE hookCalls (
    hook TEXT NOT NULL,
    outcome TEXT NOT NULL,
    count INTEGER NOT NULL,
    lastAt INTEGER NOT NULL,
    PRIMARY KEY (hook, outcome)
  ) STRICT, WITHOUT ROWID;
`;

type Taken = "recorded" | "repeated" | "unmatched" | "rejected";
type Refused = "unsigned" | "wrong_signature" | "stale" | "unreadable" | "over_limit";

export interface Tables {
  /** How many calls of each hook have come to each end. Nothing else is kept of a refused one. */
  hookCalls: { hook: string; outcome: Taken | Refused; count: number; lastAt: number };
}
