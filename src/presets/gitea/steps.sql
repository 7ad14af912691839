-- An issue's timeline, with its description as an entry of type -1.
-- Only on sqlite, postgres:
-- For an index to serve through a UNION, each column must be of one kind in both halves.
SELECT
  issue_id, 0 + id AS id, created_unix, 0 + type AS type, poster_id, content, 0 + review_id AS review_id,
  CASE WHEN removed_assignee THEN 0 WHEN assignee_team_id > 0 THEN -assignee_team_id ELSE assignee_id END AS recipient_id
FROM comment
UNION ALL
SELECT id, 0 * id, created_unix, -1, poster_id, content, 0 * id, 0 * id FROM issue

-- Only on mysql:
-- MariaDB sorts all of a UNION to find its last row. So each issue is taken twice, once with its timeline.
SELECT
  issue.id AS issue_id, coalesce(entry.id, 0) AS id, coalesce(entry.created_unix, issue.created_unix) AS created_unix,
  coalesce(entry.type, -1) AS type, coalesce(entry.poster_id, issue.poster_id) AS poster_id,
  CASE half.n WHEN 0 THEN issue.content ELSE entry.content END AS content, entry.review_id,
  CASE WHEN entry.removed_assignee THEN 0 WHEN entry.assignee_team_id > 0 THEN -entry.assignee_team_id ELSE entry.assignee_id END
    AS recipient_id
FROM issue
JOIN (SELECT 1 AS one, 0 AS n UNION ALL SELECT 1, 1) AS half ON half.one = sign(issue.id)
LEFT JOIN comment AS entry ON half.n = 1 AND entry.issue_id = issue.id
WHERE half.n = 0 OR entry.id IS NOT NULL
