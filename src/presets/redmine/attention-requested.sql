-- Each step is tried for three reasons: 1 it assigns, 2 it may mention someone, 3 it is a note for the watchers.
-- Redmine keeps no record of mentions, so get_request's "found" reads the text as Redmine does.
-- Nor does it say since when someone watches. So a note is one row, and recipient.sql knows who watches at that time.
SELECT
  step.issue_id AS issueId,
  step.journal_id AS stepId,
  step.made_on AS madeOn,
  item.openedOn, item.projectId, item.project, item.tracker, item.title,
  CASE why.n WHEN 1 THEN 'assigned' WHEN 2 THEN 'mentioned' ELSE 'watched' END AS reason,
  CASE why.n WHEN 1 THEN assignee.id WHEN 2 THEN named.id ELSE -step.issue_id END AS recipientId,
  CASE WHEN why.n > 1 THEN nullif(step.journal_id, 0) END AS noteId,
  lower(named.login) AS handle,
  step.actor_id AS actorId,
  nullif(trim(concat(actor.firstname, ' ', actor.lastname)), '') AS requestedBy
FROM redmine_steps AS step
CROSS JOIN (SELECT 1 AS one, 1 AS n UNION ALL SELECT 1, 2 UNION ALL SELECT 1, 3) AS why
JOIN redmine_issues AS item ON item.issueId = step.issue_id
LEFT JOIN users AS assignee ON assignee.id = CASE why.n WHEN 1 THEN step.assignee_id END
LEFT JOIN users AS named ON named.type = CASE WHEN why.n = 2 AND step.content LIKE '%@%' THEN 'User' END
  AND named.id <> step.actor_id AND named.created_on <= step.made_on
  AND lower(step.content) LIKE concat('%@', lower(named.login), '%')
LEFT JOIN users AS actor ON actor.id = step.actor_id
-- The first condition has MariaDB look the reasons up, where it would join them through a buffer and then sort.
WHERE why.one = sign(step.issue_id)
  AND (assignee.id IS NOT NULL OR named.id IS NOT NULL OR why.n = 3 AND step.journal_id > 0 AND step.content <> '')
