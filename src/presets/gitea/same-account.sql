SELECT name, created_unix AS created FROM "user" WHERE id = :subject
