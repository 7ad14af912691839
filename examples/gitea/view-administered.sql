-- The repositories of which :subject is an admin.
SELECT repo_id FROM standing
WHERE owns OR ((sees_owner OR collaborates) AND (mode >= 3 OR team_mode >= 3))
