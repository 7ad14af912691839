-- Every merge, in Gitea or by hand, adds an entry of type 28 to the pull request's timeline.
SELECT
  entry.id AS entryId,
  entry.created_unix AS madeAt,
  issue.id AS issueId,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  pull.base_branch AS base,
  author.name AS author,
  entry.poster_id AS actorId,
  actor.name AS mergedBy
FROM comment AS entry
JOIN issue ON issue.id = entry.issue_id
JOIN pull_request AS pull ON pull.issue_id = issue.id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN "user" AS author ON author.id = issue.poster_id
LEFT JOIN "user" AS actor ON actor.id = entry.poster_id
WHERE entry.type = 28
  -- History that came with a migrated repository is not news.
  AND (coalesce(repo.original_url, '') = '' OR entry.created_unix >= repo.created_unix)
