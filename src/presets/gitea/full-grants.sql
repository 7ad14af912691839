-- Gitea takes a grant with none of its API's scopes for one with all of them.
SELECT person.name
FROM oauth2_grant AS given
JOIN oauth2_application AS app ON app.id = given.application_id
JOIN "user" AS person ON person.id = given.user_id
WHERE app.redirect_uris LIKE '%/sign-in/callback%' AND given.scope NOT LIKE '%:%'
ORDER BY person.name
