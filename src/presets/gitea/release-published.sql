-- A draft, or a bare tag, becomes a release in place, and enters this query then.
SELECT
  rel.id AS releaseId,
  rel.created_unix AS taggedAt,
  -- That time moves with a tag that is pushed again, so it is the tag that tells two holders of an id apart.
  concat(rel.repo_id, ' ', rel.tag_name) AS repositoryTag,
  repo.id AS repositoryId,
  concat(repo.owner_name, '/', repo.name) AS repository,
  repo.owner_name AS owner,
  repo.name AS repositoryName,
  rel.tag_name AS tag,
  coalesce(nullif(rel.title, ''), rel.tag_name) AS title,
  rel.is_prerelease AS prerelease,
  rel.publisher_id AS actorId,
  author.name AS author
FROM "release" AS rel
JOIN repository AS repo ON repo.id = rel.repo_id
LEFT JOIN "user" AS author ON author.id = rel.publisher_id
WHERE NOT rel.is_draft AND NOT rel.is_tag
  -- History that came with a migrated repository is not news. An old tag may still be released today.
  AND (coalesce(rel.original_author, '') = '' OR rel.created_unix >= repo.created_unix)
