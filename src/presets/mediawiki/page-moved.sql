SELECT
  moved.*,
  -- Not from a namespace that the wiki has added, which may be closed to the page's present readers.
  CASE WHEN rc_deleted = 0 AND (rc_namespace < 16 OR rc_namespace = moved.namespace) THEN concat(
    coalesce((SELECT prefix FROM mediawiki_namespaces WHERE number = rc_namespace), concat('{{ns:', rc_namespace, '}}:')),
    replace(CAST(rc_title AS TEXT), '_', ' ')
  ) END AS previousTitle,
  rc_deleted AS hidden
FROM mediawiki_changes AS moved
JOIN {{tablePrefix}}recentchanges ON rc_id = moved.entry
WHERE moved.log = 'move'
