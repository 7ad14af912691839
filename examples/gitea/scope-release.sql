-- The published releases that :subject may read. A repository's admins can even while the unit is off.
SELECT id FROM release
WHERE NOT is_draft AND NOT is_tag AND (
  EXISTS (SELECT 1 FROM readable WHERE repo_id = release.repo_id AND unit = 4)
  OR EXISTS (SELECT 1 FROM administered WHERE repo_id = release.repo_id)
)
