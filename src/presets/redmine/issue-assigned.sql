-- Each assignment in an issue's journal, and the one that the issue was created with. That one is in no journal:
-- it is what the first change replaced, or else what the issue still has.
SELECT
  assignment.issue_id AS issueId,
  assignment.detail_id AS detailId,
  assignment.made_on AS madeOn,
  concat(issue.created_on) AS openedOn,
  project.id AS projectId,
  project.identifier AS project,
  tracker.name AS tracker,
  issue.subject AS title,
  assignee.id AS assigneeId,
  nullif(trim(concat(assignee.firstname, ' ', assignee.lastname)), '') AS assignee,
  assignment.actor_id AS actorId,
  nullif(trim(concat(actor.firstname, ' ', actor.lastname)), '') AS assignedBy
-- For SQLite to use its indexes through a UNION, each column must be of one kind in both halves.
FROM (
  SELECT
    journal.journalized_id AS issue_id, 0 + detail.id AS detail_id, journal.created_on AS made_on,
    journal.user_id AS actor_id, CAST(nullif(detail.value, '') AS DECIMAL) AS assignee_id
  FROM journals AS journal CROSS JOIN journal_details AS detail
  WHERE detail.journal_id = journal.id
    AND journal.journalized_type = 'Issue' AND detail.property = 'attr' AND detail.prop_key = 'assigned_to_id'
    -- Making a note private afterwards also hides the changes that were saved with it.
    AND NOT journal.private_notes
  UNION ALL
  SELECT id, 0, created_on, author_id, CAST(coalesce((
    SELECT coalesce(nullif(detail.old_value, ''), '0')
    FROM journals AS journal
    JOIN journal_details AS detail ON detail.journal_id = journal.id
    WHERE journal.journalized_id = issues.id AND journal.journalized_type = 'Issue'
      AND detail.property = 'attr' AND detail.prop_key = 'assigned_to_id'
    ORDER BY journal.id LIMIT 1
  ), concat(coalesce(assigned_to_id, 0))) AS DECIMAL)
  FROM issues
) AS assignment
JOIN issues AS issue ON issue.id = assignment.issue_id
JOIN projects AS project ON project.id = issue.project_id
LEFT JOIN trackers AS tracker ON tracker.id = issue.tracker_id
JOIN users AS assignee ON assignee.id = assignment.assignee_id
LEFT JOIN users AS actor ON actor.id = assignment.actor_id
