-- The teams through which :subject has a repository. An all-repository team has a row for each.
-- Modes: 1 read, 2 write, 3 admin, 4 owner.
SELECT team.id, team.org_id, team.authorize AS mode, team_repo.repo_id
FROM team
JOIN team_user ON team_user.team_id = team.id AND team_user.uid = :subject
JOIN team_repo ON team_repo.team_id = team.id
