-- Gitea's rule for which units of a repository :subject may read.
-- A unit that is turned off, or replaced by an external tracker, has no row in repo_unit.
SELECT unit.repo_id, unit.type AS unit
FROM repo_unit AS unit
JOIN standing ON standing.repo_id = unit.repo_id
WHERE NOT instr(lower(:disabledRepoUnits), CASE unit.type
  WHEN 1 THEN 'repo.code' WHEN 2 THEN 'repo.issues' WHEN 3 THEN 'repo.pulls' WHEN 4 THEN 'repo.releases'
END) AND CASE
  WHEN owns THEN 1
  -- For someone on a team, the team's per-unit modes decide, and the unit's public access does not count.
  WHEN team_mode IS NOT NULL AND (sees_owner OR collaborates) THEN
    is_public_to_me OR mode >= 3 OR team_mode >= 3 OR (collaborates AND mode >= 1) OR EXISTS (
      SELECT 1 FROM my_team JOIN team_unit ON team_unit.team_id = my_team.id
      WHERE my_team.org_id = standing.owner_id AND my_team.repo_id = unit.repo_id
        AND team_unit.type = unit.type AND team_unit.access_mode >= 1
    )
  ELSE ((sees_owner OR collaborates) AND mode >= 1)
    OR (NOT :forcePrivate AND max(unit.everyone_access_mode, unit.anonymous_access_mode) >= 1)
END
