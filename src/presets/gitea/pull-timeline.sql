SELECT entry.*, pull.base_branch AS base, author.name AS author
FROM gitea_timeline AS entry
JOIN pull_request AS pull ON pull.issue_id = entry.issueId
LEFT JOIN "user" AS author ON author.id = entry.authorId
