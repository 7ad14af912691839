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
