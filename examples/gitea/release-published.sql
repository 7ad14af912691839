-- A draft, or a bare tag, becomes a release in place, so this is compared whole with the last sweep.
SELECT
  release.id AS releaseId,
  repo.id AS repositoryId,
  repo.owner_name || '/' || repo.name AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  release.tag_name AS tag,
  coalesce(nullif(release.title, ''), release.tag_name) AS title,
  release.is_prerelease AS prerelease,
  release.publisher_id AS actorId,
  author.name AS author
FROM release
JOIN repository AS repo ON repo.id = release.repo_id
LEFT JOIN user AS author ON author.id = release.publisher_id
WHERE NOT release.is_draft AND NOT release.is_tag
  -- History that came with a migrated repository is not news. An old tag may still be released today.
  AND (coalesce(release.original_author, '') = '' OR release.created_unix >= repo.created_unix)
