-- Whom a request can be for to be :subject's: themselves, or a team of theirs, whose id is negated.
SELECT id FROM "user" WHERE id = :subject
UNION ALL
SELECT -team_id FROM team_user WHERE uid = :subject
