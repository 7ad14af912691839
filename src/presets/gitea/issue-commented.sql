-- A review's comments are written while it is pending, and become public when it is submitted. Submitting
-- adds an entry of type 22 to the timeline, so that entry's id says when they were published.
-- Types: 0 a plain comment, 21 a comment on a line of code, 22 a review's summary.
SELECT
  entry.*,
  comment.id AS commentId,
  CASE comment.type WHEN 0 THEN 'comment' WHEN 21 THEN 'line' ELSE 'review' END AS kind,
  CASE comment.type WHEN 22 THEN review.created_unix ELSE comment.created_unix END AS writtenAt,
  review.id AS reviewId,
  entry.changedBy AS author
FROM gitea_timeline AS entry
LEFT JOIN comment AS part ON part.review_id = CASE entry.type WHEN 22 THEN nullif(entry.ofReview, 0) END
  AND part.id <= entry.entryId AND (+part.type = 21 OR part.id = entry.entryId)
JOIN comment ON comment.id = coalesce(part.id, entry.entryId)
LEFT JOIN review ON review.id = entry.ofReview
WHERE +entry.type IN (0, 21, 22)
  AND (comment.type <> 22 OR comment.content <> '')
  -- A review of type 0 is pending.
  AND (entry.type = 0 OR review.type <> 0)
  -- What came before a review's last summary was a draft, and is published by that summary.
  AND NOT EXISTS (
    SELECT 1 FROM comment AS later
    WHERE later.review_id = review.id AND +later.type = 22 AND later.id > entry.entryId
  )
