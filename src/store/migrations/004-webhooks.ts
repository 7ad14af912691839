import type { Generated } from "kysely";
import type { EndReason, Failure, MessageKind, Outcome } from "../delivery-states.ts";

// The types below are those of today, with the columns that later migrations add and drop.
export const up = `
  CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY,
    connectionId TEXT NOT NULL,
    subject TEXT,
    name TEXT NOT NULL,
    arguments TEXT NOT NULL,
    url TEXT NOT NULL,
    client TEXT NOT NULL,
    secret TEXT NOT NULL,
    oldSecret TEXT,
    rotatedAt INTEGER,
    createdAt INTEGER NOT NULL,
    expiresAt INTEGER NOT NULL,
    liveAfter INTEGER NOT NULL,
    replayAfter INTEGER,
    lastDeliveryAt INTEGER,
    lastError TEXT,
    failedSince INTEGER,
    missedAt INTEGER,
    endedAt INTEGER,
    endReason TEXT
  ) STRICT;
  CREATE INDEX subscriptionsByConnection ON subscriptions (connectionId, url);
  CREATE INDEX subscriptionsBySubject ON subscriptions (subject);

  CREATE TABLE fanOut (throughSeq INTEGER NOT NULL) STRICT;
  INSERT INTO fanOut VALUES (0);

  CREATE TABLE outbox (
    subscriptionId TEXT NOT NULL,
    kind TEXT NOT NULL,
    seq INTEGER NOT NULL,
    messageId TEXT,
    body TEXT,
    attempts INTEGER NOT NULL,
    dueAt INTEGER NOT NULL,
    PRIMARY KEY (subscriptionId, kind, seq)
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX outboxByDue ON outbox (subscriptionId, dueAt, seq);

  CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    subscriptionId TEXT NOT NULL,
    kind TEXT NOT NULL,
    seq INTEGER NOT NULL,
    number INTEGER NOT NULL,
    at INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    status INTEGER,
    error TEXT
  ) STRICT;
  CREATE INDEX attemptsBySubscription ON attempts (subscriptionId);

  CREATE TABLE failedVerifications (
    connectionId TEXT NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    reason TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (connectionId, name)
  ) STRICT;

  CREATE TABLE eventSchemas (name TEXT PRIMARY KEY, payloadSchema TEXT NOT NULL) STRICT;
`;

export interface Tables {
  subscriptions: {
    id: string;
    connectionId: string;
    subject: string | null;
    name: string;
    /** Canonical JSON. */
    arguments: string;
    url: string;
    client: "declaring" | "other" | "chatgpt";
    secret: string;
    oldSecret: string | null;
    rotatedAt: number | null;
    createdAt: number;
    expiresAt: number;
    /** Events after this one join its backlog as they are recorded. */
    liveAfter: number;
    /** The events that have had no attempt yet, as JSON: ranges of the log, in order. */
    backlog: string;
    /** Makes the `webhook-id` of its events, for clients that want those random. */
    messageKey: string;
    /** The last pause that its receiver asked for. */
    throttledAt: number | null;
    throttledUntil: number | null;
    lastDeliveryAt: number | null;
    lastError: Failure | null;
    failedSince: number | null;
    /** Set while the client has yet to be told that it missed an event. */
    missedAt: number | null;
    endedAt: number | null;
    endReason: EndReason | null;
  };
  /** One row: the last event that has been offered to every subscription that wants it. */
  fanOut: { throughSeq: number };
  /** Retries, redeliveries and control bodies. Only an "event" has a `seq`; only the others have a `body`. */
  outbox: {
    subscriptionId: string;
    kind: MessageKind;
    seq: number;
    /** The `webhook-id`, where that is not the event's own id. */
    messageId: string | null;
    body: string | null;
    attempts: number;
    /** 0 for "at once". */
    dueAt: number;
    /** 1 once it has had its early retry. */
    wasEarly: Generated<number>;
  };
  /** The delivery log. */
  attempts: {
    id: Generated<number>;
    subscriptionId: string;
    kind: MessageKind;
    seq: number;
    number: number;
    at: number;
    outcome: Outcome;
    status: number | null;
    error: Failure | null;
  };
  /** A connection's last failed attempt to subscribe to an event, until one succeeds. */
  failedVerifications: { connectionId: string; name: string; origin: string; reason: string; at: number };
  /** What each event type looked like at the last start, to tell an additive change from a breaking one. */
  eventSchemas: { name: string; payloadSchema: string };
}
