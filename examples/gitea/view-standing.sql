-- Where :subject stands with each repository. Visibility: 0 public, 1 limited, 2 private.
SELECT
  repo.id AS repo_id,
  repo.owner_id,
  me.is_admin OR me.id = repo.owner_id AS owns,
  collaboration.id IS NOT NULL AS collaborates,
  NOT repo.is_private AND NOT me.is_restricted AS is_public_to_me,
  (owner.visibility = 0 AND :openToVisitors)
    OR (owner.visibility < 2 AND NOT me.is_restricted)
    OR EXISTS (SELECT 1 FROM org_user WHERE org_id = repo.owner_id AND uid = me.id) AS sees_owner,
  coalesce(
    access.mode,
    NOT repo.is_private AND (NOT me.is_restricted OR (owner.visibility = 0 AND :openToVisitors))
  ) AS mode,
  (SELECT max(mode) FROM my_team WHERE org_id = repo.owner_id AND repo_id = repo.id) AS team_mode
FROM repository AS repo
JOIN user AS owner ON owner.id = repo.owner_id
JOIN user AS me ON me.id = :subject
LEFT JOIN collaboration ON collaboration.repo_id = repo.id AND collaboration.user_id = me.id
LEFT JOIN access ON access.repo_id = repo.id AND access.user_id = me.id
WHERE :twoFactorAuth = ''
  OR EXISTS (SELECT 1 FROM two_factor WHERE uid = me.id)
  OR EXISTS (SELECT 1 FROM webauthn_credential WHERE user_id = me.id)
