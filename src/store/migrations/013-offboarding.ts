export const up = `
  CREATE TABLE offboardings (subject TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (subject, at)) STRICT;
`;

export interface Tables {
  /** When a person was last offboarded. Kept for good, since an outside issuer's token may last any time. */
  offboardings: { subject: string; at: number };
}
