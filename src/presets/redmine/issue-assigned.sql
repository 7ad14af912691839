SELECT
  step.issue_id AS issueId,
  step.detail_id AS detailId,
  step.made_on AS madeOn,
  item.openedOn, item.projectId, item.project, item.tracker, item.title,
  assignee.id AS assigneeId,
  nullif(trim(concat(assignee.firstname, ' ', assignee.lastname)), '') AS assignee,
  step.actor_id AS actorId,
  nullif(trim(concat(actor.firstname, ' ', actor.lastname)), '') AS assignedBy
FROM redmine_steps AS step
JOIN users AS assignee ON assignee.id = step.assignee_id
JOIN redmine_issues AS item ON item.issueId = step.issue_id
LEFT JOIN users AS actor ON actor.id = step.actor_id
