-- Gitea writes each change into the issue's timeline, which says who made it, and keeps it when it is undone.
SELECT
  entry.id AS entryId,
  entry.created_unix AS madeAt,
  CASE entry.type WHEN 1 THEN 'reopened' WHEN 2 THEN 'closed' ELSE 'assigned' END AS "change",
  issue.id AS issueId,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  assignee.name AS assignee,
  entry.poster_id AS actorId,
  actor.name AS changedBy
FROM comment AS entry
JOIN issue ON issue.id = entry.issue_id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN "user" AS assignee ON assignee.id = entry.assignee_id
LEFT JOIN "user" AS actor ON actor.id = entry.poster_id
-- The + keeps SQLite off the index on type, which would have it sort every change ever made.
WHERE +entry.type IN (1, 2, 9)
  AND entry.removed_assignee IS NOT TRUE
  AND NOT issue.is_pull
  -- History that came with a migrated repository is not news.
  AND (coalesce(repo.original_url, '') = '' OR entry.created_unix >= repo.created_unix)
