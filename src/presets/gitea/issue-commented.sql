-- A review's comments are written while it is pending, and become public when it is submitted. Submitting
-- adds an entry of type 22 to the timeline, so that entry's id says when they were published.
-- Types: 0 a plain comment, 21 a comment on a line of code, 22 a review's summary.
-- The + keeps SQLite off the index on type, which would have it sort every comment ever made.
SELECT
  entry.id AS entryId,
  entry.created_unix AS madeAt,
  comment.id AS commentId,
  CASE comment.type WHEN 0 THEN 'comment' WHEN 21 THEN 'line' ELSE 'review' END AS kind,
  review.id AS reviewId,
  issue.id AS issueId,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  CASE WHEN issue.is_pull THEN 'pull_request' ELSE 'issue' END AS "on",
  CASE WHEN issue.is_pull THEN 'pulls' ELSE 'issues' END AS section,
  comment.poster_id AS actorId,
  author.name AS author
FROM comment AS entry
LEFT JOIN comment AS part ON part.review_id = CASE entry.type WHEN 22 THEN nullif(entry.review_id, 0) END
  AND part.id <= entry.id AND (+part.type = 21 OR part.id = entry.id)
JOIN comment ON comment.id = coalesce(part.id, entry.id)
JOIN issue ON issue.id = entry.issue_id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN review ON review.id = entry.review_id
LEFT JOIN "user" AS author ON author.id = comment.poster_id
WHERE +entry.type IN (0, 21, 22)
  AND (comment.type <> 22 OR comment.content <> '')
  -- A review of type 0 is pending.
  AND (entry.type = 0 OR review.type <> 0)
  -- What came before a review's last summary was a draft, and is published by that summary.
  AND NOT EXISTS (
    SELECT 1 FROM comment AS later
    WHERE later.review_id = review.id AND +later.type = 22 AND later.id > entry.id
  )
  -- History that came with a migrated repository is not news.
  AND (coalesce(repo.original_url, '') = '' OR entry.created_unix >= repo.created_unix)
