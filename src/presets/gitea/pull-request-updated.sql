-- Types: 1 reopened, 2 closed, 25 given another target branch, 29 pushed.
SELECT entry.*, CASE entry.type WHEN 1 THEN 'reopened' WHEN 2 THEN 'closed' ELSE 'pushed' END AS "change"
FROM gitea_pull_timeline AS entry
JOIN comment ON comment.id = entry.entryId
WHERE +entry.type IN (1, 2, 29) AND (
  entry.type <> 29
  OR comment.content LIKE '%force_push_:true%'
  -- The first entry of type 29 only lists the commits. It is written on opening, and anew on a forced push or a new target.
  OR EXISTS (
    SELECT 1 FROM comment AS earlier
    WHERE earlier.issue_id = entry.issueId AND +earlier.type = 29 AND earlier.id < entry.entryId
  )
  -- A pull request that was migrated, or opened with no commit, has no such list.
  OR entry.madeAt > entry.openedAt + 30 AND NOT EXISTS (
    SELECT 1 FROM comment AS cause
    WHERE cause.issue_id = entry.issueId
      AND (+cause.type = 25 OR +cause.type = 29 AND cause.content LIKE '%force_push_:true%')
  )
)
-- Gitea records a push a moment late, so one from just before the opening repeats the list's last commit.
AND NOT (entry.type = 29 AND comment.content LIKE '%force_push_:false%' AND length(comment.content) > 80 AND EXISTS (
  SELECT 1 FROM comment AS listed
  WHERE listed.issue_id = entry.issueId AND +listed.type = 29 AND listed.id < entry.entryId
    AND listed.content LIKE concat('%force_push_:false%', substr(comment.content, length(comment.content) - 42, 40), '%')
))
