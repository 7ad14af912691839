SELECT
  item.*,
  concat(issue.due_date) AS dueOn,
  issue.assigned_to_id AS assigneeId,
  nullif(trim(concat(assignee.firstname, ' ', assignee.lastname)), '') AS assignee
FROM redmine_issues AS item
JOIN issues AS issue ON issue.id = item.issueId
JOIN issue_statuses AS status ON status.id = issue.status_id
LEFT JOIN users AS assignee ON assignee.id = issue.assigned_to_id
WHERE NOT status.is_closed
-- Only on sqlite:
  AND issue.due_date < date('now', 'localtime')

-- Only on postgres, mysql:
  AND issue.due_date < CURRENT_DATE
