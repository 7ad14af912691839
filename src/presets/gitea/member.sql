-- Those whom Gitea's API answers. Organisations share this table: type 0 is a person, and 4 a bot.
SELECT created_unix AS since, name FROM "user"
WHERE id = :subject AND type IN (0, 4) AND is_active AND NOT prohibit_login AND NOT must_change_password
