SELECT
  journal.id AS noteId,
  journal.created_on AS madeOn,
  item.*,
  journal.private_notes AS isPrivate,
  journal.user_id AS actorId,
  nullif(trim(concat(author.firstname, ' ', author.lastname)), '') AS author
FROM journals AS journal
JOIN redmine_issues AS item ON item.issueId = journal.journalized_id
LEFT JOIN users AS author ON author.id = journal.user_id
WHERE journal.journalized_type = 'Issue' AND journal.notes <> ''
