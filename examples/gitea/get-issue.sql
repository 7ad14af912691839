SELECT
  issue.id AS issueId,
  repo.owner_name || '/' || repo.name AS repository,
  issue."index" AS number,
  issue.name AS title,
  issue.content AS body,
  CASE WHEN issue.is_closed THEN 'closed' ELSE 'open' END AS state,
  coalesce(nullif(issue.original_author, ''), author.name) AS author,
  (
    SELECT group_concat(user.name, ', ') FROM issue_assignees JOIN user ON user.id = assignee_id
    WHERE issue_id = issue.id
  ) AS assignees,
  (
    SELECT group_concat(label.name, ', ') FROM issue_label JOIN label ON label.id = label_id
    WHERE issue_id = issue.id
  ) AS labels,
  strftime('%Y-%m-%dT%H:%M:%SZ', issue.created_unix, 'unixepoch') AS createdAt
FROM issue
JOIN repository AS repo ON repo.id = issue.repo_id
LEFT JOIN user AS author ON author.id = issue.poster_id
WHERE issue.id = :issueId AND NOT issue.is_pull
