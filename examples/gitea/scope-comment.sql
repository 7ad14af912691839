-- The comments that :subject may read. One on a line of code (type 21) needs the code too, and one in a
-- pending review (type 0) is for nobody yet.
SELECT comment.id
FROM comment
JOIN issue ON issue.id = comment.issue_id
LEFT JOIN review ON review.id = comment.review_id
WHERE review.type IS NOT 0
  AND EXISTS (SELECT 1 FROM readable WHERE repo_id = issue.repo_id AND unit = 2 + issue.is_pull)
  AND (
    comment.type <> 21
    OR EXISTS (SELECT 1 FROM readable WHERE repo_id = issue.repo_id AND unit = 1)
    OR EXISTS (SELECT 1 FROM administered WHERE repo_id = issue.repo_id)
  )
