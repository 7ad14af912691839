-- An issue's journal, with its creation as a step whose id is 0. Each step has its text, and any assignee that it set.
-- The first assignee is in no journal: it is what the first change replaced, or else what the issue still has.
-- Making a note private afterwards also hides the changes that were saved with it.
-- Only on sqlite, postgres:
-- For an index to serve through a UNION, each column must be of one kind in both halves.
SELECT
  journal.journalized_id AS issue_id, 0 + journal.id AS journal_id, coalesce(detail.id, 0) AS detail_id,
  journal.created_on AS made_on, journal.user_id AS actor_id, journal.notes AS content,
  CAST(nullif(detail.value, '') AS DECIMAL) AS assignee_id
FROM journals AS journal
LEFT JOIN journal_details AS detail ON detail.journal_id = journal.id
  AND detail.property = 'attr' AND detail.prop_key = 'assigned_to_id' AND NOT journal.private_notes
WHERE journal.journalized_type = 'Issue'
UNION ALL
SELECT id, 0, 0, created_on, author_id, description,

-- Only on mysql:
-- MariaDB sorts all of a UNION to find its last row. So each issue is taken twice, once with its journal.
SELECT
  issue.id AS issue_id, coalesce(journal.id, 0) AS journal_id, coalesce(detail.id, 0) AS detail_id,
  coalesce(journal.created_on, issue.created_on) AS made_on, coalesce(journal.user_id, issue.author_id) AS actor_id,
  CASE half.n WHEN 0 THEN issue.description ELSE journal.notes END AS content,
  CASE half.n WHEN 1 THEN CAST(nullif(detail.value, '') AS DECIMAL) ELSE

  CAST(coalesce((
    SELECT coalesce(nullif(first_change.old_value, ''), '0')
    FROM journals AS earliest
    JOIN journal_details AS first_change ON first_change.journal_id = earliest.id
    WHERE earliest.journalized_id = issue.id AND earliest.journalized_type = 'Issue'
      AND first_change.property = 'attr' AND first_change.prop_key = 'assigned_to_id'
    ORDER BY earliest.id LIMIT 1
  ), concat(coalesce(issue.assigned_to_id, 0))) AS DECIMAL)

-- Only on sqlite, postgres:
FROM issues AS issue

-- Only on mysql:
  END AS assignee_id
FROM issues AS issue
JOIN (SELECT 1 AS one, 0 AS n UNION ALL SELECT 1, 1) AS half ON half.one = sign(issue.id)
LEFT JOIN journals AS journal ON half.n = 1 AND journal.journalized_id = issue.id AND journal.journalized_type = 'Issue'
LEFT JOIN journal_details AS detail ON detail.journal_id = journal.id
  AND detail.property = 'attr' AND detail.prop_key = 'assigned_to_id' AND NOT journal.private_notes
WHERE half.n = 0 OR journal.id IS NOT NULL
