-- Recent changes, since imported and restored revisions are not among them. A move has a revision too.
SELECT
  rc_this_oldid AS revisionId,
  CAST(rc_source AS TEXT) AS source,
  CAST(rc_log_type AS TEXT) AS log,
-- Only on postgres:
  to_char(rev_timestamp AT TIME ZONE 'UTC', 'YYYYMMDDHH24MISS') AS saved,

-- Only on sqlite, mysql:
  CAST(rev_timestamp AS TEXT) AS saved,

  rev_len AS size,
  page_id AS pageId,
  page_namespace AS namespace,
  replace(CAST(page_title AS TEXT), '_', ' ') AS name,
  concat(
    coalesce((SELECT prefix FROM mediawiki_namespaces WHERE number = page_namespace), concat('{{ns:', page_namespace, '}}:')),
    replace(CAST(page_title AS TEXT), '_', ' ')
  ) AS title,
  rc_minor AS isMinor,
  rc_bot AS isBot,
  actor_user AS actorId,
  CAST(actor_name AS TEXT) AS author,
  -- An argument of get_revision, which spares the wiki a diff for each question about an event.
  'text' AS content,
  rc_id AS entry
FROM {{tablePrefix}}recentchanges
JOIN {{tablePrefix}}revision ON rev_id = rc_this_oldid
JOIN {{tablePrefix}}page ON page_id = rev_page
LEFT JOIN {{tablePrefix}}actor ON actor_id = rc_actor
