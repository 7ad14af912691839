-- Redmine writes each change into the issue's journal, which says who made it, and keeps it when it is undone.
SELECT
  journal.id AS journalId,
  journal.created_on AS madeOn,
  item.*,
  status.name AS status,
  previous.name AS previousStatus,
  status.is_closed AS isClosed,
  journal.user_id AS actorId,
  nullif(trim(concat(actor.firstname, ' ', actor.lastname)), '') AS changedBy
-- CROSS JOIN keeps SQLite from starting with the details.
FROM journals AS journal
CROSS JOIN journal_details AS detail
JOIN redmine_issues AS item ON item.issueId = journal.journalized_id
-- A detail's values are text, and DECIMAL is the type of number that every database can cast to.
LEFT JOIN issue_statuses AS status ON status.id = CAST(nullif(detail.value, '') AS DECIMAL)
LEFT JOIN issue_statuses AS previous ON previous.id = CAST(nullif(detail.old_value, '') AS DECIMAL)
LEFT JOIN users AS actor ON actor.id = journal.user_id
WHERE detail.journal_id = journal.id
  AND detail.property = 'attr' AND detail.prop_key = 'status_id' AND journal.journalized_type = 'Issue'
  -- Making a note private afterwards also hides the changes that were saved with it.
  AND NOT journal.private_notes
