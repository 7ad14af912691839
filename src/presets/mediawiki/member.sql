SELECT registered AS since, CAST(user_name AS TEXT) AS name FROM mediawiki_users WHERE user_id = :subject
