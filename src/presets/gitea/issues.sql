-- Issues and pull requests, with what every event says of them.
SELECT
  issue.id AS issueId,
  issue.created_unix AS openedAt,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  CASE WHEN issue.is_pull THEN 'pull_request' ELSE 'issue' END AS "on",
  CASE WHEN issue.is_pull THEN 'pulls' ELSE 'issues' END AS section,
  issue.poster_id AS authorId,
  -- History that came with a migrated repository is not news.
  CASE WHEN repo.original_url <> '' THEN repo.created_unix ELSE 0 END AS newsFrom
FROM issue
JOIN repository AS repo ON repo.id = issue.repo_id
