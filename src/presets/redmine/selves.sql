-- The ids under which something can be :subject's: their own and their groups'. Whether they may see it is for Redmine to say.
SELECT id FROM users WHERE id = :subject
UNION ALL
SELECT group_id FROM groups_users WHERE user_id = :subject
