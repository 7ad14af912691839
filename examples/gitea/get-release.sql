SELECT
  release.id AS releaseId,
  repo.owner_name || '/' || repo.name AS repository,
  release.tag_name AS tag,
  coalesce(nullif(release.title, ''), release.tag_name) AS title,
  release.note AS body,
  CASE WHEN release.is_prerelease THEN 'prerelease' ELSE 'stable' END AS stage,
  coalesce(nullif(release.original_author, ''), author.name) AS author,
  strftime('%Y-%m-%dT%H:%M:%SZ', release.created_unix, 'unixepoch') AS createdAt
FROM release
JOIN repository AS repo ON repo.id = release.repo_id
LEFT JOIN user AS author ON author.id = release.publisher_id
WHERE release.id = :releaseId AND NOT release.is_draft AND NOT release.is_tag
