-- An edit by somebody else of a person's talk page. The title at the time counts, or a page that is moved there
-- would bring all of its edits along. The + keeps SQLite off the index on namespaces, by which it would sort them all.
SELECT edit.*, 'talk_page' AS reason, owner.user_id AS recipientId
FROM mediawiki_changes AS edit
JOIN {{tablePrefix}}recentchanges ON rc_id = edit.entry
JOIN mediawiki_users AS owner ON owner.user_name = replace(rc_title, '_', ' ')
WHERE edit.source IN ('mw.new', 'mw.edit') AND +rc_namespace = 3 AND owner.user_id <> coalesce(edit.actorId, 0)
