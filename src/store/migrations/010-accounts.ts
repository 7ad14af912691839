import type { Generated } from "kysely";
import type { BindingColumns } from "./007-access.ts";

export const up = `
  CREATE TABLE accounts (
    subject TEXT PRIMARY KEY,
    name TEXT,
    sealed BLOB NOT NULL,
    linkedAt INTEGER NOT NULL,
    refusedAt INTEGER,
    since TEXT,
    suspendedAt INTEGER
  ) STRICT;

  ALTER TABLE connections ADD COLUMN acts TEXT NOT NULL DEFAULT '[]';

  ALTER TABLE toolCalls ADD COLUMN writes INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE toolCalls ADD COLUMN detail TEXT;
`;

export interface Tables {
  /** Each person's own token for the app, encrypted. `refusedAt` is set while the app does not accept it. */
  accounts: BindingColumns & {
    subject: string;
    name: string | null;
    sealed: Buffer;
    linkedAt: number;
    refusedAt: number | null;
  };
  /** JSON: the names of the writing tools that it may call, or "all". */
  connections: { acts: Generated<string> };
  /** `detail` is a write's method and path, and why a call failed. It holds no body. */
  toolCalls: { writes: 0 | 1; detail: string | null };
}
