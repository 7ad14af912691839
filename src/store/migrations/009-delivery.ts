// What was queued stays in the outbox, under the `webhook-id` that it has. What was still to be replayed becomes
// the subscription's backlog.
export const up = `
  ALTER TABLE subscriptions ADD COLUMN backlog TEXT NOT NULL DEFAULT '[]';
  ALTER TABLE subscriptions ADD COLUMN messageKey TEXT NOT NULL DEFAULT '';
  ALTER TABLE subscriptions ADD COLUMN throttledAt INTEGER;
  ALTER TABLE subscriptions ADD COLUMN throttledUntil INTEGER;
  UPDATE subscriptions SET messageKey = hex(randomblob(16));
  UPDATE subscriptions
    SET backlog = json_array(json_object('after', replayAfter, 'through', liveAfter, 'count', max(1, (
      SELECT count(*) FROM events WHERE name = subscriptions.name AND seq > replayAfter AND seq <= liveAfter
    ))))
    WHERE replayAfter < liveAfter AND endedAt IS NULL;
  ALTER TABLE subscriptions DROP COLUMN replayAfter;

  ALTER TABLE outbox ADD COLUMN wasEarly INTEGER NOT NULL DEFAULT 0;

  CREATE TABLE pauses (name TEXT PRIMARY KEY, pausedAt INTEGER NOT NULL, keepsFrom INTEGER NOT NULL, releasedAt INTEGER) STRICT;

  CREATE TABLE discards (
    name TEXT PRIMARY KEY,
    throughSeq INTEGER NOT NULL,
    heldDroppedAt INTEGER,
    hadHeld INTEGER NOT NULL,
    isApplied INTEGER NOT NULL
  ) STRICT;
`;
