SELECT
  pull.id AS pullId,
  issue.created_unix AS madeAt,
  issue.id AS issueId,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  issue."index" AS number,
  issue.name AS title,
  pull.base_branch AS base,
  issue.poster_id AS actorId,
  author.name AS author
FROM pull_request AS pull
JOIN issue ON issue.id = pull.issue_id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN "user" AS author ON author.id = issue.poster_id
-- History that came with a migrated repository is not news.
WHERE coalesce(repo.original_url, '') = '' OR issue.created_unix >= repo.created_unix
