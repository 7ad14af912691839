SELECT
  entry.*,
  CASE entry.type WHEN 1 THEN 'reopened' WHEN 2 THEN 'closed' ELSE 'assigned' END AS "change",
  assignee.name AS assignee
FROM gitea_timeline AS entry
LEFT JOIN "user" AS assignee ON assignee.id = entry.assigneeId
WHERE +entry.type IN (1, 2, 9) AND entry.isRemoval IS NOT TRUE AND entry.section = 'issues'
