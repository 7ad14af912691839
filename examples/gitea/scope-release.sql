-- Gitea's rule for who may read a unit of a repository. It is the same in every scope-*.sql file.
-- Units: 1 code, 2 issues, 3 pull requests, 4 releases. Modes: 1 read, 2 write, 3 admin, 4 owner.
-- Visibility: 0 public, 1 limited, 2 private.
WITH
  -- Gitea keeps these settings in app.ini, where no query can see them. README.md says how to set them.
  app_ini AS NOT MATERIALIZED (
    SELECT 1 AS require_signin_view, 0 AS two_factor_enforced, 0 AS force_private, '[]' AS disabled_units
  ),
  -- The teams through which this person has a repository. An all-repository team has a row for each.
  my_team AS NOT MATERIALIZED (
    SELECT team.id, team.org_id, team.authorize AS mode, team_repo.repo_id
    FROM team
    JOIN team_user ON team_user.team_id = team.id AND team_user.uid = :subject
    JOIN team_repo ON team_repo.team_id = team.id
  ),
  standing AS NOT MATERIALIZED (
    SELECT
      repo.id AS repo_id,
      repo.owner_id,
      force_private,
      disabled_units,
      me.is_admin OR me.id = repo.owner_id AS owns,
      collaboration.id IS NOT NULL AS collaborates,
      NOT repo.is_private AND NOT me.is_restricted AS is_public_to_me,
      (owner.visibility = 0 AND NOT require_signin_view)
        OR (owner.visibility < 2 AND NOT me.is_restricted)
        OR EXISTS (SELECT 1 FROM org_user WHERE org_id = repo.owner_id AND uid = me.id) AS sees_owner,
      coalesce(
        access.mode,
        NOT repo.is_private
          AND (NOT me.is_restricted OR (owner.visibility = 0 AND NOT require_signin_view))
      ) AS mode,
      (SELECT max(mode) FROM my_team WHERE org_id = repo.owner_id AND repo_id = repo.id) AS team_mode
    FROM repository AS repo
    JOIN user AS owner ON owner.id = repo.owner_id
    JOIN user AS me ON me.id = :subject
    JOIN app_ini
    LEFT JOIN collaboration ON collaboration.repo_id = repo.id AND collaboration.user_id = me.id
    LEFT JOIN access ON access.repo_id = repo.id AND access.user_id = me.id
    WHERE NOT two_factor_enforced
      OR EXISTS (SELECT 1 FROM two_factor WHERE uid = me.id)
      OR EXISTS (SELECT 1 FROM webauthn_credential WHERE user_id = me.id)
  ),
  administered AS NOT MATERIALIZED (
    SELECT repo_id FROM standing
    WHERE owns OR ((sees_owner OR collaborates) AND (mode >= 3 OR team_mode >= 3))
  ),
  -- A unit that is turned off, or replaced by an external tracker, has no row in repo_unit.
  readable AS NOT MATERIALIZED (
    SELECT unit.repo_id, unit.type AS unit
    FROM repo_unit AS unit
    JOIN standing ON standing.repo_id = unit.repo_id
    WHERE unit.type NOT IN (SELECT value FROM json_each(disabled_units)) AND CASE
      WHEN owns THEN 1
      -- For someone on a team, the team's per-unit modes decide, and the unit's public access does not count.
      WHEN team_mode IS NOT NULL AND (sees_owner OR collaborates) THEN
        is_public_to_me OR mode >= 3 OR team_mode >= 3 OR (collaborates AND mode >= 1) OR EXISTS (
          SELECT 1 FROM my_team JOIN team_unit ON team_unit.team_id = my_team.id
          WHERE my_team.org_id = standing.owner_id AND my_team.repo_id = unit.repo_id
            AND team_unit.type = unit.type AND team_unit.access_mode >= 1
        )
      ELSE ((sees_owner OR collaborates) AND mode >= 1)
        OR (NOT force_private AND max(unit.everyone_access_mode, unit.anonymous_access_mode) >= 1)
    END
  )

-- The published releases that :subject may read. A repository's admins can even while the unit is off.
SELECT id FROM release
WHERE NOT is_draft AND NOT is_tag AND (
  EXISTS (SELECT 1 FROM readable WHERE repo_id = release.repo_id AND unit = 4)
  OR EXISTS (SELECT 1 FROM administered WHERE repo_id = release.repo_id)
)
