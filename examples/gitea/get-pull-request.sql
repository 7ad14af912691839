SELECT
  issue.id AS issueId,
  repo.owner_name || '/' || repo.name AS repository,
  issue."index" AS number,
  issue.name AS title,
  issue.content AS body,
  CASE WHEN pull.has_merged THEN 'merged' WHEN issue.is_closed THEN 'closed' ELSE 'open' END AS state,
  coalesce(nullif(issue.original_author, ''), author.name) AS author,
  pull.head_branch AS head,
  pull.base_branch AS base,
  merger.name AS mergedBy,
  strftime('%Y-%m-%dT%H:%M:%SZ', issue.created_unix, 'unixepoch') AS createdAt
FROM issue
JOIN pull_request AS pull ON pull.issue_id = issue.id
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN user AS author ON author.id = issue.poster_id
LEFT JOIN user AS merger ON merger.id = pull.merger_id
WHERE issue.id = :issueId
