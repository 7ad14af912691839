-- The newest whom a visitor may see, since a copy of this Gitea has the older ones too.
SELECT name, created_unix AS created FROM "user" WHERE type = 0 AND visibility = 0 ORDER BY id DESC LIMIT 1
