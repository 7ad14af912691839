-- The database has only a namespace's number. These names work on every wiki, whatever its language.
-- Any other is written as wikitext does. The API refuses such a title, where the bare one would name another page.
SELECT 0 AS number, '' AS prefix
UNION ALL SELECT 1, 'Talk:'
UNION ALL SELECT 2, 'User:'
UNION ALL SELECT 3, 'User talk:'
UNION ALL SELECT 4, 'Project:'
UNION ALL SELECT 5, 'Project talk:'
UNION ALL SELECT 6, 'File:'
UNION ALL SELECT 7, 'File talk:'
UNION ALL SELECT 8, 'MediaWiki:'
UNION ALL SELECT 9, 'MediaWiki talk:'
UNION ALL SELECT 10, 'Template:'
UNION ALL SELECT 11, 'Template talk:'
UNION ALL SELECT 12, 'Help:'
UNION ALL SELECT 13, 'Help talk:'
UNION ALL SELECT 14, 'Category:'
UNION ALL SELECT 15, 'Category talk:'
