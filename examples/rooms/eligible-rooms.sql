-- The rooms that an account owns, or sits in through a live seat that is linked to it.
SELECT id FROM rooms
WHERE owner_id IS NOT NULL AND NOT archived
  AND (owner_id = :subject OR id IN (SELECT room_id FROM seats WHERE account_id = :subject AND live))
