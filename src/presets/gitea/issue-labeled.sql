-- An entry of type 7 holds "1" where the label was added.
SELECT entry.*, label.name AS label
FROM gitea_timeline AS entry
JOIN comment ON comment.id = entry.entryId
JOIN label ON label.id = entry.labelId
WHERE entry.type = 7 AND comment.content = '1'
