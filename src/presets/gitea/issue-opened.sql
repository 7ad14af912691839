SELECT
  issue.id AS issueId,
  issue.created_unix AS madeAt,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  issue.poster_id AS actorId,
  author.name AS author
FROM issue
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN "user" AS author ON author.id = issue.poster_id
WHERE NOT issue.is_pull
  -- History that came with a migrated repository is not news.
  AND (coalesce(repo.original_url, '') = '' OR issue.created_unix >= repo.created_unix)
