-- An entry for one participant is read only through that participant's seat.
SELECT activity.id AS activityId, activity.room_id AS roomId, kind, author.label AS author,
       for_seat AS participantId, body
FROM activity JOIN seats author ON author.id = by_seat
WHERE activity.room_id = :roomId AND kind <> 'presence'
  AND (for_seat IS NULL OR for_seat IN (SELECT id FROM seats WHERE account_id = :subject AND live))
ORDER BY activity.id DESC
LIMIT 50
