SELECT item.*, item.openedAt AS madeAt, item.authorId AS actorId, author.name AS author
FROM gitea_issues AS item
LEFT JOIN "user" AS author ON author.id = item.authorId
WHERE item.section = 'issues' AND item.openedAt >= item.newsFrom
