SELECT
  item.*,
  issue.created_on AS madeOn,
  status.name AS status,
  priority.name AS priority,
  issue.author_id AS actorId,
  nullif(trim(concat(author.firstname, ' ', author.lastname)), '') AS author
FROM redmine_issues AS item
JOIN issues AS issue ON issue.id = item.issueId
LEFT JOIN issue_statuses AS status ON status.id = issue.status_id
LEFT JOIN enumerations AS priority ON priority.id = issue.priority_id
LEFT JOIN users AS author ON author.id = issue.author_id
