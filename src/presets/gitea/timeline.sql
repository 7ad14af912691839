-- Gitea writes each comment and change into the issue's timeline, which says who made it, and keeps it when it is undone.
-- A query that asks for several types writes +type. That keeps SQLite off their index, by which it would sort them all.
SELECT
  entry.id AS entryId,
  entry.created_unix AS madeAt,
  entry.type,
  entry.review_id AS ofReview,
  entry.label_id AS labelId,
  entry.assignee_id AS assigneeId,
  entry.removed_assignee AS isRemoval,
  entry.poster_id AS actorId,
  actor.name AS changedBy,
  item.*
FROM comment AS entry
JOIN gitea_issues AS item ON item.issueId = entry.issue_id
LEFT JOIN "user" AS actor ON actor.id = entry.poster_id
WHERE entry.created_unix >= item.newsFrom
