-- Gitea records whom an issue has ever mentioned, but not where. So each text that may name one of those is a row,
-- and get_request's "found" reads it as Gitea does.
-- Types: -1 the description, 0 a comment, 9 an assignment, 21 a line comment, 22 a review, 27 a request for one.
SELECT * FROM (
  SELECT
    step.issue_id AS ofIssue,
    step.id AS entryId,
    step.created_unix AS madeAt,
    item.*,
    coalesce(named.id, step.recipient_id) AS recipientId,
    CASE step.type WHEN 9 THEN 'assigned' WHEN 27 THEN 'review_requested' ELSE 'mentioned' END AS reason,
    CASE step.type WHEN 0 THEN 'comment' WHEN 21 THEN 'line' WHEN 22 THEN 'review' END AS kind,
    CASE WHEN step.type IN (0, 21, 22) THEN step.id END AS commentId,
    review.id AS reviewId,
    CASE step.type WHEN 22 THEN review.created_unix ELSE step.created_unix END AS writtenAt,
    CASE WHEN lower(step.content) LIKE concat('%@', named.lower_name, '%') THEN named.lower_name END AS handle,
    CASE WHEN named.id IS NOT NULL THEN (
-- Only on sqlite, mysql:
      SELECT group_concat(lower(concat(item.owner, '/', team.name)))

-- Only on postgres:
      SELECT string_agg(lower(concat(item.owner, '/', team.name)), ',')

      FROM team_user AS member
      JOIN team ON team.id = member.team_id
      JOIN repository AS home ON home.id = item.repositoryId AND home.owner_id = team.org_id
      WHERE member.org_id = home.owner_id AND member.uid = named.id
        AND lower(step.content) LIKE lower(concat('%@', item.owner, '/', team.name, '%'))
    ) END AS teamHandles,
    step.poster_id AS actorId,
    actor.name AS requestedBy
  FROM gitea_steps AS step
  JOIN gitea_issues AS item ON item.issueId = step.issue_id
  LEFT JOIN review ON review.id = CASE WHEN step.type IN (21, 22) THEN step.review_id END
  LEFT JOIN issue_user AS mention ON mention.issue_id = CASE WHEN step.content LIKE '%@%' THEN step.issue_id END
    AND mention.is_mentioned AND mention.uid <> step.poster_id
    -- A review of type 0 is pending, and what came before its last summary was a draft.
    AND (step.type IN (-1, 0) OR step.type = 21 AND review.type <> 0 OR step.type = 22 AND review.type <> 0 AND NOT EXISTS (
      SELECT 1 FROM comment AS later WHERE later.review_id = review.id AND +later.type = 22 AND later.id > step.id
    ))
  LEFT JOIN "user" AS named ON named.id = mention.uid
  LEFT JOIN "user" AS actor ON actor.id = step.poster_id
  WHERE step.created_unix >= item.newsFrom AND (step.type IN (9, 27) AND step.recipient_id <> 0 OR named.id IS NOT NULL)
) AS request
WHERE reason <> 'mentioned' OR handle IS NOT NULL OR teamHandles IS NOT NULL
