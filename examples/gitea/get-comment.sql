SELECT
  comment.id AS commentId,
  issue.id AS issueId,
  repo.owner_name || '/' || repo.name AS repository,
  issue."index" AS number,
  issue.name AS title,
  comment.content AS body,
  coalesce(nullif(comment.original_author, ''), author.name) AS author,
  nullif(comment.tree_path, '') AS file,
  -- Gitea counts lines of the old file from -1 down.
  nullif(abs(comment.line), 0) AS line,
  CASE review.type WHEN 1 THEN 'approved' WHEN 2 THEN 'commented' WHEN 3 THEN 'changes requested' END AS review,
  strftime('%Y-%m-%dT%H:%M:%SZ', comment.created_unix, 'unixepoch') AS createdAt
FROM comment
JOIN issue ON issue.id = comment.issue_id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN review ON review.id = comment.review_id
LEFT JOIN user AS author ON author.id = comment.poster_id
WHERE comment.id = :commentId
  AND comment.type IN (0, 21, 22)
  AND review.type IS NOT 0
  -- A review that was saved before it was submitted leaves its draft summaries behind.
  AND NOT (comment.type = 22 AND EXISTS (
    SELECT 1 FROM comment AS later WHERE later.review_id = review.id AND +later.type = 22 AND later.id > comment.id
  ))
