SELECT
  pull.id AS pullId,
  item.*,
  item.openedAt AS madeAt,
  pull.base_branch AS base,
  item.authorId AS actorId,
  author.name AS author
FROM pull_request AS pull
JOIN gitea_issues AS item ON item.issueId = pull.issue_id
LEFT JOIN "user" AS author ON author.id = item.authorId
WHERE item.openedAt >= item.newsFrom
