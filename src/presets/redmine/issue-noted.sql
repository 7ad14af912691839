SELECT
  journal.id AS noteId,
  journal.created_on AS madeOn,
  issue.id AS issueId,
  project.id AS projectId,
  project.identifier AS project,
  tracker.name AS tracker,
  issue.subject AS title,
  journal.private_notes AS isPrivate,
  journal.user_id AS actorId,
  nullif(trim(concat(author.firstname, ' ', author.lastname)), '') AS author
FROM journals AS journal
JOIN issues AS issue ON issue.id = journal.journalized_id
JOIN projects AS project ON project.id = issue.project_id
LEFT JOIN trackers AS tracker ON tracker.id = issue.tracker_id
LEFT JOIN users AS author ON author.id = journal.user_id
WHERE journal.journalized_type = 'Issue' AND journal.notes <> ''
