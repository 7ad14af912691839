-- Groups and the anonymous user share this table. Status 1 is active.
SELECT created_on AS since, login AS name FROM users WHERE id = :subject AND type = 'User' AND status = 1
