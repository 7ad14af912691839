-- Whom a request can be for to be :subject's: themselves, a group of theirs, or the watchers of an issue, whose id is negated.
SELECT id FROM redmine_selves
UNION ALL
SELECT -watchable_id FROM watchers WHERE watchable_type = 'Issue' AND user_id IN (SELECT id FROM redmine_selves)
