SELECT
  issue.id AS issueId,
  issue.created_on AS madeOn,
  project.id AS projectId,
  project.identifier AS project,
  tracker.name AS tracker,
  issue.subject AS title,
  status.name AS status,
  priority.name AS priority,
  issue.author_id AS actorId,
  nullif(trim(concat(author.firstname, ' ', author.lastname)), '') AS author
FROM issues AS issue
JOIN projects AS project ON project.id = issue.project_id
LEFT JOIN trackers AS tracker ON tracker.id = issue.tracker_id
LEFT JOIN issue_statuses AS status ON status.id = issue.status_id
LEFT JOIN enumerations AS priority ON priority.id = issue.priority_id
LEFT JOIN users AS author ON author.id = issue.author_id
