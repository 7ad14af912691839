-- The issues and pull requests that :subject may read. Gitea keeps both in one table.
SELECT id FROM issue
WHERE EXISTS (SELECT 1 FROM readable WHERE repo_id = issue.repo_id AND unit = 2 + issue.is_pull)
