import type { Generated } from "kysely";

export const up = `
  CREATE TABLE connections (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    role TEXT NOT NULL,
    subject TEXT,
    label TEXT,
    clientId TEXT,
    tools TEXT,
    keyHash TEXT UNIQUE,
    createdAt INTEGER NOT NULL,
    lastUsedAt INTEGER,
    revokedAt INTEGER,
    CHECK ((role = 'subject') = (subject IS NOT NULL))
  ) STRICT;
  CREATE INDEX connectionsBySubject ON connections (subject);

  CREATE TABLE toolCalls (
    id INTEGER PRIMARY KEY,
    connectionId TEXT NOT NULL,
    subject TEXT,
    tool TEXT NOT NULL,
    calledAt INTEGER NOT NULL,
    outcome TEXT NOT NULL
  ) STRICT;
  CREATE INDEX toolCallsByConnection ON toolCalls (connectionId, id);
  CREATE INDEX toolCallsByTime ON toolCalls (calledAt);
`;

export interface Tables {
  connections: {
    id: string;
    /** Our key, our OAuth grant, an outside issuer's token, or a caller that an embedding host vouches for. */
    kind: "key" | "grant" | "outside" | "host";
    role: "subject" | "workspace" | "ingest" | "metrics" | "admin";
    subject: string | null;
    /** What people call it: a key's label, or an OAuth client's name. */
    label: string | null;
    clientId: string | null;
    /** A JSON list of tool names, or null for all of them. */
    tools: string | null;
    keyHash: string | null;
    createdAt: number;
    lastUsedAt: number | null;
    revokedAt: number | null;
  };
  toolCalls: {
    id: Generated<number>;
    connectionId: string;
    subject: string | null;
    tool: string;
    calledAt: number;
    outcome: "ok" | "refused" | "invalid" | "failed" | "unknown" | "waiting" | "declined" | "expired";
  };
}
