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

export interface Tables {
  /** Event types that the operator has paused. A row outlives its release by a day, and stops the retention at `keepsFrom`. */
  pauses: { name: string; pausedAt: number; keepsFrom: number; releasedAt: number | null };
  /** Each event type's last discard. Its events up to `throughSeq` go to nobody who has not had them. */
  discards: {
    name: string;
    throughSeq: number;
    /** When a discard last dropped held events, which had no place in the log for a cursor to be behind. */
    heldDroppedAt: number | null;
    /** 1 if held events were dropped that the webhooks have yet to be told of. */
    hadHeld: number;
    /** 1 once the server has dropped those events from every webhook's queue. */
    isApplied: number;
  };
}
