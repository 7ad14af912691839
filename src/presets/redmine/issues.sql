-- What every event says of its issue.
SELECT
  issue.id AS issueId,
  concat(issue.created_on) AS openedOn,
  project.id AS projectId,
  project.identifier AS project,
  tracker.name AS tracker,
  issue.subject AS title
FROM issues AS issue
JOIN projects AS project ON project.id = issue.project_id
LEFT JOIN trackers AS tracker ON tracker.id = issue.tracker_id
